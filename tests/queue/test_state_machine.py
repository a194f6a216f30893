"""Firings, exits, verbs, reloads and crashes in any order: nothing is lost, doubled or stuck."""

import asyncio
import os
import tempfile
from collections import Counter

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.queue.pulls import KEY
from tests.support.home import Home, until
from tests.support.processes import is_alive
from tests.support.rig import Rig
from tests.support.soak import rounds
from tests.support.tables import LISTEN, job, webhook

QUEUES = [
    {"queue_key": KEY},
    {"queue_key": KEY, "queue_keep": "all"},
    {"queue_key": KEY, "queue_limit": 2},
    {"queue_key": KEY, "supersede_on_update": True},
    {"on_overlap": "queue"},
    {"on_overlap": "skip"},
    {"on_overlap": "replace"},
]
OTHER_KEYS = st.fixed_dictionaries(
    {
        "durable": st.booleans(),
        "concurrency": st.integers(1, 3),
        "restart": st.sampled_from(["on-failure", None]),
        "debounce": st.sampled_from([None, None, "30s"]),
        "max_runs_per_day": st.sampled_from([None, None, None, 2]),
    }
)
POLICIES = st.builds(dict.__or__, st.sampled_from(QUEUES), OTHER_KEYS)
CHOICE = st.integers(0, 5)


class Daemon(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory(prefix="h-")
        self.home = Home(os.path.realpath(self.folder.name))
        self.home.hold()
        self.rig = Rig(self.home)
        self.runner = asyncio.Runner(debug=True)
        self.do = self.runner.run
        self.policy = {}
        self.pull_of = {}
        """By event ID, in the order that they were sent."""
        self.replaceable = set()
        """The events for which a newer one may stand."""
        self.started = set()
        self.is_paused = False
        self.pids = set()

    def config(self, policy):
        self.policy = policy
        return LISTEN, webhook(), job(keep_runs=1000, timeout="10m", **policy)

    def call(self, operation, **args):
        return self.do(self.rig.call(operation, **args))

    @initialize(policy=POLICIES)
    def start(self, policy):
        self.do(self.rig.start(*self.config(policy)))

    @rule(numbers=st.lists(st.integers(1, 4), min_size=1, max_size=4))
    def deliver(self, numbers):
        policy = self.policy
        for number in numbers:
            id = f"event-{len(self.pull_of)}"
            if self.do(self.rig.fire({"number": number}, id=id))["decision"] == "skipped":
                self.replaceable.add(id)  # it may only be counted, in an earlier skip's record
            elif policy.get("on_overlap") == "replace" or (
                policy.get("debounce") and "queue_key" not in policy
            ):
                self.replaceable.update(self.pull_of)
            elif "queue_key" in policy and (policy["debounce"] or "queue_keep" not in policy):
                self.replaceable.update(old for old, pull in self.pull_of.items() if pull == number)
            self.pull_of[id] = number

    @rule(which=CHOICE, code=st.integers(0, 1))
    def let_a_run_exit(self, which, code):
        if running := self.do(self.rig.describe())["running"]:
            run_id = running[which % len(running)]["run_id"]
            self.home.release("review", run_id, code)
            self.do(self.rig.ended(run_id))

    @rule(seconds=st.sampled_from([10, 40, 600]))
    def let_time_pass(self, seconds):
        self.do(self.rig.clock.advance(seconds))

    @rule(which=CHOICE)
    def cancel_one_or_stop_all(self, which):
        held = self.call("queue")
        if which < len(held):
            self.call("cancel", firing_id=held[which]["firing_id"])
        else:
            self.call("stop", name="review")

    @rule()
    def pause_or_resume(self):
        self.call("resume" if self.is_paused else "pause")
        self.is_paused = not self.is_paused

    @rule(policy=POLICIES, remove_first=st.booleans())
    def reload(self, policy, remove_first):
        if remove_first:
            self.do(self.rig.reload(LISTEN))
        self.do(self.rig.reload(*self.config(policy)))

    @rule(crash=st.booleans())
    def restart_the_daemon(self, crash):
        if crash:  # what a kill leaves: not one more row is written
            self.rig.daemon.engine.store.db.connection.execute("PRAGMA query_only = ON")
        self.do(self.rig.restart())

    @invariant()
    def nothing_is_lost_doubled_or_stuck(self):
        before = set(self.started)
        self.check()
        assert not self.is_paused or self.started == before

    def check(self):
        view, held, records = self.do(self.settled())
        runs = [record for record in records if self.has_a_log(record)]
        firsts = [entry for entry in (*held, *records) if "attempt" not in entry]
        assert sum(entry.get("coalesced", 1) for entry in firsts) == len(self.pull_of)
        assert {entry["event_id"] for entry in firsts} | self.replaceable >= self.pull_of.keys()
        assert [record["run_id"] for record in records] == list(range(1, len(records) + 1))
        tries = Counter((e["event_id"], e.get("attempt", 1)) for e in (*held, *records))
        assert max(tries.values(), default=1) == 1
        assert all(self.home.event("review", r["run_id"]) for r in records)

        running = [record for record in records if record["outcome"] == "running"]
        assert [run["run_id"] for run in view["running"]] == [run["run_id"] for run in running]
        if any(run["run_id"] not in self.started for run in running):
            assert len(running) <= self.policy["concurrency"]
        if any(firing["waiting_for"] == "slot" for firing in held):
            assert len(running) >= self.policy["concurrency"]
        if any(firing["waiting_for"] == "pause" for firing in held):
            assert self.is_paused
        keys = [run.firing.key for run in self.in_flight() if run.firing.key]
        assert len(keys) == len(set(keys))
        self.started.update(run["run_id"] for run in runs)
        self.pids.update(run.handle.pid for run in self.in_flight() if run.handle.pid)
        assert sum(map(is_alive, self.pids)) <= len(running)

    async def settled(self):
        """The harness, its queue and its records, when nothing is about to change them."""
        while True:
            await until(lambda: all(run.state == "running" for run in self.in_flight()))
            records = await self.rig.runs()
            view, held = await self.rig.describe(), await self.rig.call("queue")
            if records == await self.rig.runs() and view["state"] != "stopping":
                return view, held, records

    def in_flight(self):
        return list(self.rig.daemon.engine.in_flight)

    def has_a_log(self, record):
        return self.home.job_file("review", f"{record['run_id']}.log").exists()

    async def run_the_queue_dry(self):
        self.home.release()
        await self.rig.call("resume")

        async def is_dry():
            if not self.in_flight():
                await self.rig.clock.advance(86400)
            return not (self.in_flight() or await self.rig.call("queue"))

        await until(is_dry)

    def teardown(self):
        try:
            if self.rig.daemon:
                self.do(self.run_the_queue_dry())
                self.check()
        finally:
            self.home.release()
            self.do(self.rig.stop())
            self.runner.close()
            self.folder.cleanup()
        assert not any(map(is_alive, self.pids))


TestDaemon = Daemon.TestCase
# Shrinking real processes would outlast the test's timeout, and hide the failure.
TestDaemon.settings = settings(
    max_examples=rounds(15, 300), stateful_step_count=25, phases=[Phase.generate]
)
