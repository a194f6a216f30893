"""Keeps what this version stores, for later ones to open: python -m tests.support.record_release"""

import asyncio
import json
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import harness
from tests.agents.streams import claude
from tests.support.home import Home, until
from tests.support.rig import Rig
from tests.support.tables import LISTEN, agent, job, table, webhook

RELEASED = Path(__file__).parents[1] / "fixtures/released"
CONFIG = (
    LISTEN,
    webhook(events=["pull_request"]),
    agent(
        prompt=None, prompt_template="Review {{trigger_event.payload.number}}", max_runs_per_day=2
    ),
    job("nightly", schedule="@daily"),
    job("resident", triggers=None, enabled=True),
    table("profile", "quiet", harnesses=[]),
    webhook("team", subject="#{{trigger_event.payload.number}}"),
    job(
        "fix",
        triggers=["webhook.team"],
        queue_key="{{trigger_event.payload.number}}",
        durable=True,
        approval=True,
    ),
)


async def leave_work_unfinished(rig, home):
    """A run that ends with no daemon, an approved firing behind it, and an unapproved one."""
    for number in range(1, 4):
        await rig.fire({"number": number}, name="team", id=f"team-{number}")
    for firing in (await rig.call("queue"))[:2]:
        await rig.call("approve", firing_id=firing["firing_id"])
    await home.seen("fix", 1)
    await rig.stop()
    home.release("fix", 1, code=7)
    await until(lambda: home.job_file("fix", "1.shim/ending.json").read_text().strip())


async def record(home):
    rig = Rig(home)
    home.hold()
    home.write("~/stdout", claude())
    await rig.start(*CONFIG)
    await home.seen("resident")
    await rig.call("stop", name="resident")
    await rig.call("use_profile", name="quiet")
    await rig.clock.jump_to(rig.clock.now() + timedelta(days=2))
    for number in range(1, 5):
        await rig.fire({"number": number}, id=f"delivery-{number}")
    await home.seen("review", 1)
    home.write("~/stdout", claude().replace("s-1", "s-2"))
    home.release("review", 1)
    home.release("review", 3, code=1)
    await rig.ended(3)
    runs = {name: await rig.runs(name) for name in ("review", "nightly")}
    await leave_work_unfinished(rig, home)

    folder = RELEASED / harness.__version__
    locks_and_sockets = shutil.ignore_patterns("*.lock", "control")
    shutil.copytree(home.paths.state, folder / "state", ignore=locks_and_sockets)
    shutil.copytree(home.config.parent, folder / "config")
    expected = {"now": rig.clock.now().isoformat(), "runs": runs}
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as path:
        asyncio.run(record(Home(path)))
