"""What the shim and the sandbox cost."""

import json
import os
import time

from benchmarks.measures import SLEEPER, ms, until_started
from benchmarks.servers import harness, route_and_harness
from benchmarks.traffic import Sender

RUNS = 20


def megabytes(server):
    """The daemon's resident memory, and all that its fork server and shims add to it.

    Their own pages are shared between them, and the rest are libraries that the daemon has loaded.
    """
    [fork_server] = server.process.children()
    helpers = [fork_server, *fork_server.children()]
    loaded = {area.path for area in server.process.memory_maps() if area.path.startswith("/")}
    added = sum(
        min(area.pss, area.anonymous) if area.path in loaded else area.pss
        for helper in helpers
        for area in helper.memory_maps()
    )
    return server.megabytes() + added / 1e6


def memory():
    with harness(route_and_harness("pr", SLEEPER, f"concurrency = {RUNS}")) as ours:
        time.sleep(1)
        idle = megabytes(ours)
        sender = Sender(ours.port)
        for _ in range(RUNS):
            sender.timed()
        time.sleep(1)
        sleeping = [p for p in ours.process.children(recursive=True) if p.name() == "sleep"]
        assert len(sleeping) == RUNS
        each = (megabytes(ours) - idle) / RUNS
        ours.cli("stop", "pr")
        time.sleep(2)
        used = megabytes(ours)
    yield "Idle daemon with its fork server", f"{idle:.1f} MB", "", True
    yield "The same after some runs, with a shim ready", f"{used:.1f} MB", "under 65 MB", used < 65
    yield "Memory for each run, besides its command", f"{each:.1f} MB", "5 MB", each < 5


def sandbox():
    def tables(confined):
        keys = f'workdir = "~/work"\nsandbox = {json.dumps(confined)}'
        return route_and_harness("pr", ["sh", "-c", "echo > started"], keys)

    with harness(tables(True)) as inside, harness(tables(False)) as outside:
        for server in (inside, outside):
            (server.folder / "work").mkdir()
            os.link(server.folder / "started", server.folder / "work/started")
        confined, plain = until_started(inside, outside, rounds=100)
    figure = f"{ms(confined - plain)}; {ms(confined)} against {ms(plain)}"
    yield "Added to a start by the sandbox, median", figure, "under 50 ms", confined - plain < 0.05


MEASURES = (memory, sandbox)
