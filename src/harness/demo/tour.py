"""The printed demo: a few deliveries, and what each became."""

import json
from collections import Counter
from pathlib import Path
from typing import NamedTuple, TypedDict

import click
import httpx

from harness.agents.stream import Transcript
from harness.daemon.daemon import running
from harness.demo.demo_home import Forge, demo_home
from harness.display import phrases
from harness.model.errors import HarnessError
from harness.protocol.client import Client, connect
from harness.protocol.messages import Record

BURST = 20


class Step(TypedDict):
    sent: str
    status: int
    became: str


class Tour(NamedTuple):
    url: str
    steps: list[Step]
    runs: list[Record]
    log: str
    event: object


async def take_tour() -> Tour:
    with demo_home() as settings:
        async with (
            running(settings) as daemon,
            connect(settings.paths.socket) as client,
            httpx.AsyncClient(trust_env=False) as http,
        ):
            url, hold = daemon.status()["webhook_url"], settings.paths.config.with_name("hold")
            hold.touch()
            steps = await _deliver(Forge(settings.paths, url, http))
            hold.unlink()
            await _until_idle(client)
            runs = await client.ops.runs(name="review")
            first = await client.ops.logs(name="review", run_id=1)
            if first["record"]["outcome"] != "success":
                raise HarnessError(f"the demo's run failed: {phrases.detail(first['record'])}")
            log = Path(first["path"]).read_bytes().splitlines()
            transcript = Transcript(first["kind"])
            shown = "".join(f"{row}\n" for line in log for row in transcript.feed(line))
            event = json.loads(Path(first["event_file"]).read_bytes())
            return Tour(f"{url}/hooks/forge", steps, runs, click.unstyle(shown), event)


async def _deliver(forge: Forge) -> list[Step]:
    singles = {
        "a signed pull request": await forge.send(1, delivery_id="delivery-1"),
        "the same delivery, repeated": await forge.send(1, delivery_id="delivery-1"),
        "a forged signature": await forge.send(2, forged=True),
        "a signed ping, which events leaves out": await forge.send(0, "ping"),
    }
    burst = [await forge.send(n, delivery_id=f"delivery-{n}") for n in range(2, 2 + BURST)]
    decisions = Counter(answer.json()["firings"][0]["decision"] for answer in burst)
    became = ", ".join(f"{count} {decision}" for decision, count in decisions.items())
    return [
        *(_step(sent, answer, _became(answer)) for sent, answer in singles.items()),
        _step(f"a burst of {BURST} during the run", burst[-1], became),
    ]


def _step(sent: str, answer: httpx.Response, became: str) -> Step:
    return {"sent": sent, "status": answer.status_code, "became": became}


def _became(answer: httpx.Response) -> str:
    reply = answer.json()
    if "error" in reply:
        return str(reply["error"])
    return ": ".join(filter(None, (reply["decision"], phrases.delivery_outcome(reply))))


async def _until_idle(client: Client) -> None:
    async for _ in client.events():
        if (await client.ops.describe(name="review"))["armed"]:
            return
