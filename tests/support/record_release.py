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
from tests.support.publishing import exits, step
from tests.support.rig import Rig
from tests.support.tables import LISTEN, agent, job, table, webhook
from tests.trials.trying import ended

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
    webhook("audit"),
    agent(
        "audit",
        triggers=["webhook.audit"],
        queue_key="{{trigger_event.payload.number}}",
        resume=True,
        after=[["sh", "-c", 'cat ~/facts > "$HARNESS_FACTS_FILE"']],
    ),
    agent("post", schedule="@yearly", after=[step("first"), step("second")]),
    agent("propose", schedule="@yearly", approval="result", after=[step("proposal")]),
)
FACTS = {
    "repository": "team/app",
    "link": "https://forge.example/team/app/pulls/1",
    "findings": [
        {"id": "F1", "state": "fixed", "is_new": True},
        {"id": "F2", "state": "open", "is_new": True},
    ],
}


async def audit_and_try(rig, home):
    """A run with findings and a session, and a trial of another prompt on its event."""
    home.write("~/facts", json.dumps(FACTS))
    await rig.fire(name="audit", id="audit-1")
    await rig.ended(1, "audit")
    await rig.call("start_trial", name="audit", prompt="Be brief.", last=1)
    await ended(rig)


async def leave_runs_unpublished(rig, home):
    """One whose second step asks for two hours, and one whose result waits for approval."""
    exits(home, "second", 75, wait=7200)
    for name in ("post", "propose"):
        await rig.call("trigger", name=name)
        await rig.ended(1, name)


async def answers(rig):
    """Questions about what is stored, each with the answer that later versions must give too."""
    questions = [
        ("kept", {"name": "review"}),
        ("stats", {"name": "review", "by": "day"}),
        ("stats", {"name": "audit", "by": "repository"}),
        ("runs", {"name": "audit@1"}),
        ("queue", {"name": "post"}),
        ("queue", {"name": "propose"}),
    ]
    return [[operation, args, await rig.call(operation, **args)] for operation, args in questions]


async def leave_work_unfinished(rig, home):
    """A run that ends with no daemon, an approved firing behind it, and an unapproved one."""
    for number in range(1, 4):
        await rig.fire({"number": number}, name="team", id=f"team-{number}")
    for firing in (await rig.call("queue", name="fix"))[:2]:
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
    home.write("~/stdout", claude().replace("s-1", "s-3"))
    home.release()
    await audit_and_try(rig, home)
    await leave_runs_unpublished(rig, home)
    runs = {
        name: await rig.runs(name) for name in ("review", "nightly", "audit", "post", "propose")
    }
    expected = {"now": rig.clock.now().isoformat(), "runs": runs, "answers": await answers(rig)}
    home.hold()
    await leave_work_unfinished(rig, home)

    folder = RELEASED / harness.__version__
    locks_and_sockets = shutil.ignore_patterns("*.lock", "control")
    shutil.copytree(home.paths.state, folder / "state", ignore=locks_and_sockets)
    shutil.copytree(home.config.parent, folder / "config")
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as path:
        asyncio.run(record(Home(path)))
