"""Harness beside adnanh/webhook. With BASELINE=<commit>, beside an earlier Harness as well."""

import asyncio
import os
import select
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

from benchmarks.measures import ms, timed, until_started
from benchmarks.servers import ROUTE, harness, harness_at, harness_table, peer, route_and_harness
from benchmarks.traffic import Sender, per_second
from harness import connect

BASELINE = os.environ.get("BASELINE")
DELIVERIES = 2000
CONNECTIONS = 32


def start():
    with harness() as ours, peer() as theirs, ExitStack() as stack:
        earlier = [stack.enter_context(harness_at(BASELINE))] if BASELINE else []
        mine, other, *before = until_started(ours, theirs, *earlier)
    figure = f"{ms(mine)}; peer {ms(other)}; ratio {mine / other:.2f}"
    yield "Request to started process, median", figure, "", True
    for baseline in before:
        figure = f"{ms(mine)}; baseline {ms(baseline)}; ratio {mine / baseline:.2f}"
        yield f"The same, against {BASELINE}", figure, "at most 1.25", mine / baseline <= 1.25


def rates(*servers, **signing):
    """Each server's median. They take turns, so noise falls on all."""
    turns = [[per_second(s.folder, s.port, 1, **signing) for s in servers] for _ in range(9)]
    return map(median, zip(*turns, strict=True))


def refusals():
    def row(name, mine, whose, other, target):
        figure = f"{mine:,.0f}; {whose} {other:,.0f}; ratio {mine / other:.2f}"
        return name, figure, f"at least {target}", mine / other >= target

    with harness() as ours, peer() as theirs, ExitStack() as stack:
        earlier = [stack.enter_context(harness_at(BASELINE))] if BASELINE else []
        for name, signing in (("Forged", {"secret": "wrong"}), ("Ignored", {"event": "ping"})):
            mine, other, *before = rates(ours, theirs, *earlier, **signing)
            yield row(f"{name} deliveries a second", mine, "peer", other, 3)
            if before:
                yield row(f"{name}, against {BASELINE}", mine, "baseline", *before, 0.9)
        counters = ours.json("triggers")[0]["counters"]
        assert {outcome for outcome in counters if counters[outcome]} == {"unauthorized", "ignored"}


def labelled():
    """With a subject, which `init` and `webhook add` write, even an ignored body must be read."""
    tables = ROUTE.format(name="pr") + 'subject = "auto"\n' + harness_table("pr", ["true"])
    with harness(tables) as ours, peer() as theirs:
        mine, other = rates(ours, theirs, event="ping")
    figure = f"{mine:,.0f}; peer {other:,.0f}; ratio {mine / other:.2f}"
    yield 'Ignored deliveries a second, with `subject = "auto"`', figure, "", True


def deliver_all(server):
    """Returns once each delivery has been answered and its command has run."""

    def deliver(connection):
        sender = Sender(server.port)
        for number in range(connection, DELIVERIES, CONNECTIONS):
            sender.send(delivery_id=number)
            sender.answer()

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(deliver, range(CONNECTIONS)))
    ran = 0
    while ran < DELIVERIES:
        assert select.select([server.started], [], [], 60)[0], f"only {ran} commands ran"
        ran += len(os.read(server.started, DELIVERIES))
        time.sleep(0.01)


async def all_recorded(socket):
    async with connect(socket) as client:
        while (await client.ops.describe(name="pr")).get("running"):
            await asyncio.sleep(0.01)
        runs = await client.ops.runs(name="pr")
    assert max(run["run_id"] for run in runs) == DELIVERIES
    assert {run["outcome"] for run in runs} == {"success"}


def durable():
    keys = f"durable = true\nconcurrency = {CONNECTIONS}\nqueue_limit = {DELIVERIES}"
    with harness(route_and_harness("pr", ["~/signal-start"], keys)) as ours:
        socket = ours.json("daemon", "status")["socket"]
        mine = timed(lambda: (deliver_all(ours), asyncio.run(all_recorded(socket))))
    with peer() as theirs:
        other = timed(lambda: deliver_all(theirs))
    figure = f"{mine:.1f} s; peer {other:.1f} s; ratio {mine / other:.2f}"
    name = f"{DELIVERIES:,} durable deliveries, each run to its end"
    yield name, figure, "at most 3", mine / other <= 3


MEASURES = (start, refusals, labelled, durable)
