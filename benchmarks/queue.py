"""What a long queue costs."""

import time
from statistics import median

from benchmarks.measures import SLEEPER, ms
from benchmarks.servers import ROUTE, harness, harness_table, route_and_harness
from benchmarks.traffic import Sender

HELD = 10_000
SAMPLES = 300
IDLE_SECONDS = 10
DURABLE = route_and_harness("pr", SLEEPER, "durable = true\nqueue_limit = 100000")


def long_queue():
    with harness(DURABLE) as empty, harness(DURABLE) as full:
        for server in (empty, full):
            server.cli("pause")
        to_full = [Sender(full.port) for _ in range(20)]
        to_full[0].timed()
        before = full.megabytes()
        for _ in range(HELD // len(to_full)):
            for sender in to_full:
                sender.send()
            for sender in to_full:
                sender.answer()
        grown = full.megabytes() - before
        to_empty = Sender(empty.port)
        # Taken in turn, so that both meet the same disk and the same machine.
        pairs = [(to_empty.timed(), to_full[0].timed()) for _ in range(SAMPLES)]
        few, many = map(median, zip(*pairs, strict=True))
        assert len(full.json("queue")) > HELD
    yield f"Memory for {HELD:,} held firings of 24 kB", f"{grown:.1f} MB", "15 MB", grown < 15
    figure = f"{many / few:.2f} times; {ms(many)} against {ms(few)}"
    yield "Accepting one more, against an empty queue", figure, "1.5 times", many / few <= 1.5


def while_holding(harnesses):
    """The share of a core that is used, and the slowest delivery, while each holds a firing."""
    tables = route_and_harness("pr", SLEEPER) + ROUTE.format(name="all")
    tables += "".join(harness_table(f"h{n}", ["true"], "all") for n in range(harnesses))
    with harness(tables) as ours:
        ours.cli("pause")
        Sender(ours.port, route="all").timed()
        assert len(ours.json("queue")) == harnesses
        before = sum(ours.process.cpu_times()[:2])
        time.sleep(IDLE_SECONDS)
        share = (sum(ours.process.cpu_times()[:2]) - before) / IDLE_SECONDS
        sender, times = Sender(ours.port), []
        for _ in range(500):
            times.append(sender.timed())
            time.sleep(0.005)
    return share, max(times)


def many_holding():
    (few_cpu, few_delay), (cpu, delay) = while_holding(300), while_holding(3000)
    name = "From 300 to 3,000 harnesses that each hold a firing"
    figure = f"{few_cpu:.1%}, then {cpu:.1%}; ratio {cpu / few_cpu:.1f}"
    yield f"{name}: idle CPU", figure, "at most 10", cpu / few_cpu <= 10
    figure = f"{ms(few_delay)}, then {ms(delay)}; ratio {delay / few_delay:.1f}"
    yield f"{name}: slowest delivery", figure, "at most 10", delay / few_delay <= 10


MEASURES = (long_queue, many_holding)
