"""Whether deliveries stay prompt while the daemon is busy."""

import select
from statistics import quantiles

from benchmarks.measures import SLEEPER, ms
from benchmarks.servers import harness, route_and_harness
from benchmarks.traffic import Sender


def burst():
    with harness(route_and_harness("pr", SLEEPER)) as ours:
        sender = Sender(ours.port)
        sender.timed()
        before = ours.megabytes()
        taken = sum(sender.timed() for _ in range(10_000))
        growth, counts = (
            ours.megabytes() - before,
            [r.get("coalesced") for r in ours.json("runs", "pr")],
        )
    figure = f"1 held, skip records {counts[:-1]}; {growth:+.1f} MB; {taken:.1f} s"
    yield "A burst of 10,000", figure, "exact; under 10 MB", counts == [9999, None] and growth < 10


def flood():
    prints = [
        "sh",
        "-c",
        "yes 'a line of output from a talkative run' | head -c 200000000; ~/signal-start",
    ]
    with harness(route_and_harness("pr", ["true"]) + route_and_harness("loud", prints)) as ours:
        sender, times = Sender(ours.port), []
        Sender(ours.port, "loud").timed()
        while not select.select([ours.started], [], [], 0.01)[0]:
            times.append(sender.timed())
        logged = (ours.folder / ".local/state/harness/jobs/loud/1.log").stat().st_size
        assert logged > 199e6, logged  # the last of it may still be in the terminal
    p99 = quantiles(times, n=100, method="inclusive")[-1]
    figure = f"{ms(p99)} over {len(times)} deliveries"
    yield "Delivery p99 while a run prints 200 MB", figure, "under 50 ms", p99 < 0.05


MEASURES = (burst, flood)
