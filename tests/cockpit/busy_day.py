"""A daemon with a day of history and runs in flight, for the tests that need something to show."""

import base64
import random
from datetime import timedelta

from harness.demo import agent as demo
from harness.demo.demo_home import forge_event
from harness.model.records import Outcome, RunRecord, Trigger
from tests.agents.streams import lines
from tests.channels.scripted import doorbell
from tests.support.home import until
from tests.support.tables import LISTEN, agent, job, table, webhook

NUMBER = "{{trigger_event.payload.number}}"


def store_reviews(rig, endings):
    """Give `review` a history: for each pull request, when it began and whether it failed."""
    store = rig.daemon.engine.store
    with store.db.transaction():
        for number, (began, failed) in enumerate(endings, 1):
            pull = demo.pull_request(number)
            record = RunRecord(
                *(number, Trigger.WEBHOOK, Outcome.FAILED if failed else Outcome.SUCCESS),
                *(began, began + timedelta(seconds=40 + number * 37 % 150), int(failed)),
                source="webhook.github",
                subject=f"acme/shop#{number} {pull.title}",
                agent={"cost_usd": 0.1 + number * 7 % 40 / 100, "turns": 3 + number % 9},
            )
            store.runs.add("review", record)
            store.runs.finish("review", record)
            store.spending.start("review", record)
            store.spending.settle("review", record)
            store.spending.count_outcome(record.outcome, began)


async def deliver(rig, body=None, headers=None, **details):
    # No keep-alive: the listener would time the connection out when the test's clock jumps.
    await rig.deliver(body, headers={"Connection": "close"} | (headers or {}), **details)


async def start_busy_day(rig, home, channel):
    """`review` has runs 76 and 77 in flight, 75 has failed, and `fix` awaits an approval."""
    await rig.start(*_config(channel))
    await until(lambda: channel.streams)
    rng, now = random.Random(3), rig.clock.now()
    ages = sorted((rng.triangular(0.2, 23, 3) for _ in range(73)), reverse=True)
    store_reviews(rig, [(now - timedelta(hours=age), n in (24, 69)) for n, age in enumerate(ages)])

    async def finish(name, run_id, seconds, code=0):
        await home.seen(name, run_id)
        await rig.clock.advance(seconds)
        home.release(name, run_id, code)
        await rig.ended(run_id, name)

    async def send(number, action="opened", event="pull_request"):
        notes = {"path": "notes/context.md", "content_base64": base64.b64encode(b"hi").decode()}
        body = forge_event(number, action) | {"workspace_files": [notes]}
        await deliver(rig, body, name="github", event=event, id=f"{action}-{number}")

    home.hold()
    await rig.call("start", name="docs")
    await home.seen("docs")
    for run_id, code, said in ((1, 0, "Copied 2.1 GB."), (2, 3, "error: /backup is not mounted")):
        home.write("~/stdout", f"Copying the database...\n{said}\n")
        await rig.call("trigger", name="backup")
        await finish("backup", run_id, 12, code)
    await channel.send(doorbell(content="Issue #212 needs a label"))
    await finish("triage", 1, 48)
    home.write("~/stdout", lines(*demo.fix(71)))
    await send(71, "created", "issue_comment")
    await rig.call("approve", firing_id=(await rig.call("queue"))[0]["firing_id"])
    await finish("fix", 1, 57)
    for number, script in ((74, demo.review), (75, demo.run_out_of_turns)):
        home.write("~/stdout", lines(*script(number)))
        await send(number)
        await finish("review", number, 52)
    for number in (76, 77):
        home.write("~/stdout", lines(*[*demo.review(number)][:-1]))
        await send(number)
        await home.seen("review", number)
        await rig.clock.advance(17)
    await send(74, "closed")
    await send(78)
    await send(73, "created", "issue_comment")
    await send(79)
    await send(79, "synchronize")
    await deliver(rig, name="github", headers={"X-Hub-Signature-256": "sha256=" + "0" * 64})
    await rig.clock.advance(20)


def _config(channel):
    on_github = {"triggers": ["webhook.github"], "prompt": None}
    return (
        LISTEN,
        "[daemon]\nmax_concurrent_runs = 4\nmax_cost_per_day = 100.0",
        webhook(
            "github",
            description="Pull requests and their comments",
            subject="auto",
            events=["pull_request", "issue_comment"],
            ignore={"pull_request.draft": [True]},
        ),
        table("channel", "todos", url=channel.url, subject="auto"),
        agent(
            description="Reviews each pull request",
            **on_github,
            events=["pull_request"],
            match={"action": ["opened", "synchronize"]},
            prompt_template=f"Review pull request #{NUMBER}.\nSay what could break.",
            concurrency=2,
            queue_key=NUMBER,
            keep_runs=200,
            workspace_files=True,
        ),
        agent(
            "fix",
            description="Does what a comment asks",
            **on_github,
            events=["issue_comment"],
            prompt_template=f"Fix pull request #{NUMBER}.",
            approval=True,
        ),
        job("triage", description="Labels new issues", triggers=["channel.todos"]),
        job("backup", description="Copies the database", schedule="30 2 * * *"),
        table("harness", "docs", description="Serves the docs", harness="command", argv=["worker"]),
        table("profile", "writing", harnesses=["docs"], description="While writing docs"),
        table("profile", "quiet", harnesses=[]),
    )
