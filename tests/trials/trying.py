"""A history to try things on, and the operations on trials."""

import json

import pytest

from harness.protocol.client import Refused
from tests.support.home import until


def costs(home, dollars, answer="Fine."):
    """What the stand-in agent reports from now on."""
    result = {"type": "result", "result": answer, "total_cost_usd": dollars, "num_turns": 3}
    home.write("~/stdout", json.dumps(result) + "\n")


async def history(rig, count):
    for _ in range(count):
        number = len(await rig.runs()) + 1
        await rig.ended((await rig.fire({"number": number}))["run_id"])


async def start(rig, **request):
    return (await rig.call("start_trial", name="review", **request))["trial_id"]


async def ended(rig, trial_id=1):
    async def trial():
        view = await rig.call("trial", trial_id=trial_id)
        return view if view["state"] != "running" else None

    return await until(trial)


async def tried(rig, **request):
    return await ended(rig, await start(rig, **request))


async def refusal(rig, **request):
    with pytest.raises(Refused) as refused:
        await start(rig, **request)
    return str(refused.value)


def outcomes(trial):
    return [run.get("reason") or run["outcome"] for run in trial["changed"]]
