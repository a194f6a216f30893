"""The promise that no accepted event is lost, as a check that any test can make.

Each event that fired a harness is held, running, unpublished, done, superseded, cancelled by a
person, can be retried, or has expired with a notice.
"""

from collections import Counter
from contextlib import contextmanager

from harness.model.announcements import EventsDropped, FiringDequeued, RunFinished


class Ledger:
    """Tell it each event that fired, by an ID that is unique, and `check` as often as you like.

    It remembers the endings that it has seen, as their records may be pruned. Where that can
    happen between two checks, `watch` the engine, or add what the test knows to `settled`.
    """

    def __init__(self, name="review"):
        self.name = name
        self.key_of = {}
        """By event ID, in the order of arrival."""
        self.settled = {}
        """By event ID, why it needs no run any more."""
        self.noticed_drops = 0
        self.ignores_keys = False
        """Any later event may supersede, as under `debounce` or `replace` with no `queue_key`."""
        self._retriable = set()
        self._expired = set()
        self._person_is_cancelling = False
        self._cancelled_unpublished = set()
        """These get their outcome only when their `after` steps end."""

    def fired(self, event_id, key=None):
        """Only a later event with the same `key` may supersede it."""
        self.key_of[event_id] = key

    def watch(self, engine):
        """Call this again after each restart."""
        engine.bus.on(RunFinished, self._run_finished)
        engine.bus.on(FiringDequeued, self._dequeued)
        engine.bus.on(EventsDropped, self._dropped)

    @contextmanager
    def person_cancels(self):
        """Only what is cancelled in this block counts as cancelled by a person."""
        self._person_is_cancelling = True
        try:
            yield
        finally:
            self._person_is_cancelling = False

    async def check(self, call):
        """`call` is `rig.call` or `client.call`. Returns how many events have each fate."""
        held, records, kept = await self._snapshot(call)
        for record in records:
            self._observe(record.get("event_id"), record["outcome"], record.get("reason"))
        fates = dict.fromkeys(self._expired, "expired") | self.settled
        for event in kept:
            if event["status"] == "open":
                fates[event["event_id"]] = "can be retried"
            elif event["status"] != "overtaken" or self._has_successor(event["event_id"]):
                fates[event["event_id"]] = self.settled[event["event_id"]] = event["status"]
        for record in records:
            if record["outcome"] in ("running", "unpublished"):
                fates[record.get("event_id")] = record["outcome"]
        fates |= {firing.get("event_id"): "held" for firing in held}

        missing = self.key_of.keys() - fates.keys()
        self._expired |= missing & self._retriable
        assert not (lost := missing - self._retriable), f"lost: {sorted(lost)}"
        assert len(self._expired) <= self.noticed_drops, f"gone with no notice: {self._expired}"
        self._retriable = {id for id, fate in fates.items() if fate == "can be retried"}
        return Counter(fates.get(id, "expired") for id in self.key_of)

    async def _snapshot(self, call):
        """Read until two readings agree, so that no event moves between the lists unseen."""
        previous = None
        while True:
            held = [f for f in await call("queue") if f["harness"] == self.name]
            records = [r for r in await call("runs", limit=100_000) if r["name"] == self.name]
            kept = [event for event in await call("kept") if event["harness"] == self.name]
            if (held, records, kept) == previous:
                return previous
            previous = held, records, kept

    def _observe(self, event_id, outcome, reason):
        by_a_person = self._person_is_cancelling or event_id in self._cancelled_unpublished
        if outcome == "success" or reason == "nothing_to_do":
            self.settled[event_id] = "done"
        elif outcome == "unpublished" and self._person_is_cancelling:
            self._cancelled_unpublished.add(event_id)
        elif outcome == "cancelled" and by_a_person:
            self.settled.setdefault(event_id, "cancelled")
        elif (outcome == "replaced" or reason == "superseded") and self._has_successor(event_id):
            self.settled.setdefault(event_id, "superseded")

    def _has_successor(self, event_id):
        ids = list(self.key_of)
        later = ids[ids.index(event_id) + 1 :] if event_id in self.key_of else []
        return any(self.ignores_keys or self.key_of[id] == self.key_of[event_id] for id in later)

    def _run_finished(self, change):
        if change.name == self.name:
            self._observe(change.record.event_id, change.record.outcome, change.record.reason)

    def _dequeued(self, change):
        # A coalesced record names only its first event.
        if change.firing.harness == self.name and change.record:
            self._observe(change.firing.event_id, change.record.outcome, change.record.reason)

    def _dropped(self, change):
        if change.name == self.name:
            self.noticed_drops += change.events
