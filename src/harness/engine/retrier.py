"""`harness retry`: putting kept events, or a removed harness's held firings, into a queue."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from harness.config.source_table import FilterKeys
from harness.engine.context import Context, TriggeredHarness
from harness.engine.dispatcher import Dispatcher
from harness.engine.history import History
from harness.engine.intake import with_event, with_key
from harness.model.announcements import ApprovalWanted, HarnessChanged
from harness.model.errors import InvalidEvent
from harness.model.firing import Firing, FiringState
from harness.model.kept import KeptEvent, KeptStatus
from harness.model.records import Trigger
from harness.payloads.envelope import Event

BATCH = 50


class Verdict(StrEnum):
    QUEUED = "queued"
    ALREADY_QUEUED = "already_queued"
    OVERTAKEN = "overtaken"
    NO_HARNESS = "no_harness"
    UNBOUND = "unbound"
    FILTERED = "filtered"
    UNREADABLE = "unreadable"


class _Request(NamedTuple):
    harness: str
    file: Path
    subject: str | None


class Retrier:
    def __init__(self, context: Context, history: History, dispatcher: Dispatcher) -> None:
        self._context = context
        self._store = context.store
        self._history = history
        self._dispatcher = dispatcher

    async def retry(self, ids: Sequence[int], to: str | None, *, dry_run: bool) -> list[Verdict]:
        """Queue these kept events in order, each for its own harness or else for `to`."""
        verdicts = []
        for start in range(0, len(ids), BATCH):
            batch = ids[start : start + BATCH]
            firings = await self._prepare(
                (
                    kept.id,
                    _Request(to or kept.harness, self._store.kept.event_file(kept), kept.subject),
                )
                for kept in filter(None, map(self._unqueued, batch))
            )
            added: list[Firing] = []
            with self._store.db.transaction():
                for number in batch:
                    # Looked up again, as another retry may have taken it in the meantime.
                    kept = self._unqueued(number)
                    firing = self._check(kept, firings.get(number))
                    verdicts.append(firing if isinstance(firing, Verdict) else Verdict.QUEUED)
                    if kept and isinstance(firing, Firing) and not dry_run:
                        added.append(self._add(firing, self._store.kept.event_file(kept)))
                        self._reopen(kept, firing)
            await self._start(added)
        return verdicts

    async def move(self, name: str, to: str, *, dry_run: bool) -> Counter[Verdict]:
        """Give the held firings of a harness that has left the config to another."""
        store, verdicts = self._store, Counter[Verdict]()
        ids = store.firings.held_from(name, store.firings.sources(name))
        for start in range(0, len(ids), BATCH):
            batch = ids[start : start + BATCH]
            firings = await self._prepare(
                (old.id, _Request(to, store.firings.event_file(old), old.subject))
                for old in self._still_waiting(batch)
                if old.event_id
            )
            added: list[Firing] = []
            with store.db.transaction():
                for old in self._still_waiting(batch):
                    firing = firings.get(old.id) or Firing(to, old.trigger, old.held_at)
                    verdicts[firing if isinstance(firing, Verdict) else Verdict.QUEUED] += 1
                    if isinstance(firing, Firing) and not dry_run:
                        file = store.firings.event_file(old) if old.event_id else None
                        added.append(self._add(firing, file))
                        self._history.keeper.close(old, KeptStatus.REPEATED)
                        self._history.dequeue(old, None)
            await self._start(added)
        return verdicts

    def set_aside(self, ids: Sequence[int]) -> None:
        """Part of the caller's transaction."""
        for kept in filter(None, map(self._unqueued, ids)):
            if kept.status is KeptStatus.OPEN:
                self._store.kept.set_status(kept, KeptStatus.SET_ASIDE)

    def _unqueued(self, number: int) -> KeptEvent | None:
        return next(iter(self._store.kept.unqueued({"id": number})), None)

    def _still_waiting(self, ids: Iterable[int]) -> list[Firing]:
        """Those of the firings whose harness has not come back in the meantime."""
        firings = filter(None, map(self._store.firings.get, ids))
        return [
            firing
            for firing in firings
            if firing.state is not FiringState.RUNNING
            and not self._context.find_triggered(firing.harness)
        ]

    async def _prepare(
        self, requests: Iterable[tuple[int, _Request]]
    ) -> dict[int, Firing | Verdict]:
        """Parsing the events would block the loop, so a thread does it."""
        listed = list(requests)
        return await asyncio.to_thread(lambda: {n: self._read(request) for n, request in listed})

    def _read(self, request: _Request) -> Firing | Verdict:
        """A firing for the event, if the config in force would accept it."""
        context = self._context
        if (harness := context.find_triggered(request.harness)) is None:
            return Verdict.NO_HARNESS
        try:
            event = Event.parse(request.file.read_bytes())
        except (OSError, InvalidEvent):
            return Verdict.UNREADABLE
        if not context.binds(harness.name, event.source):
            return Verdict.UNBOUND
        if self._is_filtered(harness, event):
            return Verdict.FILTERED
        trigger = Trigger.of_source(event.source)
        firing = Firing(harness.name, trigger, context.clock.now(), subject=request.subject)
        return with_key(harness.table, with_event(firing, event), event)

    def _is_filtered(self, harness: TriggeredHarness, event: Event) -> bool:
        source = self._context.config.sources.get(event.source)
        if isinstance(source, FilterKeys) and source.refusal(event):
            return True
        return harness.table.refusal(event) is not None

    def _check(self, kept: KeptEvent | None, firing: Firing | Verdict | None) -> Firing | Verdict:
        if kept is None or firing is None:
            return Verdict.ALREADY_QUEUED
        if kept.status is KeptStatus.OVERTAKEN:
            return Verdict.OVERTAKEN
        if isinstance(firing, Verdict):
            return firing
        if (harness := self._context.harness_of(firing)) is None:
            return Verdict.UNBOUND
        gives_way = firing.key and not harness.table.overlap.keep_all
        if gives_way and self._store.firings.has_successor(firing):
            return Verdict.OVERTAKEN
        return firing

    def _add(self, firing: Firing, file: Path | None) -> Firing:
        harness = self._context.find_triggered(firing.harness)
        needs_approval = harness and harness.table.overlap.approval and not firing.is_manual
        state = FiringState.UNAPPROVED if needs_approval else FiringState.READY
        return self._store.firings.add(replace(firing, state=state, retried=True), file)

    def _reopen(self, kept: KeptEvent, firing: Firing) -> None:
        is_moved = firing.harness != kept.harness
        self._store.kept.set_status(kept, KeptStatus.REPEATED if is_moved else KeptStatus.OPEN)

    async def _start(self, added: list[Firing]) -> None:
        if not added:
            return
        self._context.announce(*map(HarnessChanged, {firing.harness for firing in added}))
        if unapproved := [firing for firing in added if firing.state is FiringState.UNAPPROVED]:
            self._context.announce(ApprovalWanted(unapproved[0], len(unapproved)))
        self._dispatcher.dispatch()
        # The files are links to ones that are on disk already, so only their folder is flushed.
        await self._store.sync_firings([])
