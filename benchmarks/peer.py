"""Harness beside adnanh/webhook. With BASELINE=<commit>, beside an earlier Harness as well."""

import asyncio
import os
import select
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks.measures import ms, timed, until_started
from benchmarks.servers import (
    ROUTE,
    harness,
    harness_at,
    harness_from_init,
    harness_table,
    peer,
    route_and_harness,
)
from benchmarks.traffic import Sender, per_second
from harness import connect

BASELINE = os.environ.get("BASELINE")
TURNS = 7
DELIVERIES = 2000
CONNECTIONS = 32


@contextmanager
def side_by_side(**servers):
    """Starts these, the peer and any baseline."""
    servers["peer"] = peer()
    if BASELINE:
        servers["baseline"] = harness_at(BASELINE)
    with ExitStack() as stack:
        yield {name: stack.enter_context(server) for name, server in servers.items()}


def start():
    with side_by_side(plain=harness()) as servers:
        mine, other, *before = until_started(*servers.values())
    figure = f"{ms(mine)}; peer {ms(other)}; ratio {mine / other:.2f}"
    yield "Request to started process, median", figure, "", True
    for baseline in before:
        figure = f"{ms(mine)}; baseline {ms(baseline)}; ratio {mine / baseline:.2f}"
        yield (
            f"Request to started process, against {BASELINE}",
            figure,
            "at most 1.25",
            mine / baseline <= 1.25,
        )


def rates(servers, outcome, **signing):
    """Each server's median, by name. They take turns, so noise falls on all."""
    turns = [
        [per_second(server.folder, server.port, 1, **signing) for server in servers.values()]
        for _ in range(TURNS)
    ]
    for name in servers.keys() - {"peer", "baseline"}:
        counters = servers[name].json("triggers")[0]["counters"]
        assert 0 < counters[outcome] == sum(counters.values()), counters
    return dict(zip(servers, map(median, zip(*turns, strict=True)), strict=True))


def rate_row(name, rate, mine, other, target=0):
    ratio = rate[mine] / rate[other]
    figure = f"{rate[mine]:,.0f}; {other} {rate[other]:,.0f}; ratio {ratio:.2f}"
    return name, figure, f"at least {target}" if target else "", ratio >= target


def forged():
    with side_by_side(plain=harness()) as servers:
        rate = rates(servers, "unauthorized", secret="wrong")
    yield rate_row("Forged deliveries a second", rate, "plain", "peer", 4)
    if BASELINE:
        yield rate_row(f"Forged, against {BASELINE}", rate, "plain", "baseline", 0.9)


def ignored():
    """`match` has to parse each body, which `events` need not."""
    route = ROUTE.format(name="pr").replace('events = ["pull_request"]', "match.number = [2]")
    matching = harness(route + harness_table("pr", ["true"]))
    with side_by_side(plain=harness(), init=harness_from_init(), match=matching) as servers:
        rate = rates(servers, "ignored", event="ping")
    yield rate_row("Ignored deliveries a second", rate, "plain", "peer", 4)
    yield rate_row("Ignored, with the config that `init` writes", rate, "init", "peer", 3)
    yield rate_row("Ignored by `match`", rate, "match", "peer")
    if BASELINE:
        yield rate_row(f"Ignored, against {BASELINE}", rate, "plain", "baseline", 0.9)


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


MEASURES = (start, forged, ignored, durable)
