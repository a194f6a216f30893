"""At a start: keeping the events whose files the database does not account for."""

import secrets
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

from harness import log
from harness.engine.context import Context
from harness.engine.history import History
from harness.engine.intake import with_event, with_key
from harness.execution.ending import cause_in
from harness.model.announcements import EventsRecovered
from harness.model.errors import InvalidEvent
from harness.model.firing import Firing
from harness.model.kept import KEPT_OUTCOMES, KeptStatus
from harness.model.records import Outcome, Trigger
from harness.model.trials import is_trial
from harness.payloads.envelope import Event
from harness.store.event_files import harness_of
from harness.store.runs import Search

_UPGRADE = "upgrade", "kept_events"


class Recovery:
    """A kill at any point loses nothing: the next start goes on from what is left."""

    def __init__(self, context: Context, history: History) -> None:
        self._context = context
        self._store = context.store
        self._history = history
        self._folder = context.store.state_folder / "recovering"

    def run(self) -> None:
        store = self._store
        is_upgrade = store.notes.note(*_UPGRADE)
        if is_upgrade:
            store.firings.rename_old_files()
        self._collect_strays()
        with store.db.transaction():
            for kept in store.kept.with_files():
                if not store.kept.event_file(kept).exists():  # it moved on after the backup
                    store.kept.set_status(kept, KeptStatus.REPEATED)
            if is_upgrade:
                self._date_firings()
                self._keep_old_failures()
                store.notes.set_note(*_UPGRADE, None)
        self._keep_strays()

    def _collect_strays(self) -> None:
        """Move them away first, as new rows will be given the numbers in their names."""
        kept = self._store.kept
        strays = kept.files.strays((event.harness, event.id) for event in kept.with_files())
        for file in (*strays, *self._store.firings.stray_files()):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            file.rename(self._folder / f"{secrets.token_hex(8)}-{file.name}")

    def _keep_strays(self) -> None:
        recovered = Counter[str]()
        for file in sorted(self._folder.glob("*"), key=lambda file: file.lstat().st_mtime_ns):
            if (event := _read(file)) is None:
                log.warning("an event file was cut short, and is removed", file=file.name)
                file.unlink()
                continue
            bound = self._context.config.bindings.get(event.source, ())
            names = [harness_of(file)] if harness_of(file) else bound
            with self._store.db.transaction():
                for name in filterfalse(is_trial, names):
                    if not self._is_accounted_for(firing := self._firing(name, event)):
                        self._history.recover(firing, event)
                        recovered[name] += 1
            if names:
                file.unlink()
        with suppress(OSError):  # it is missing, or holds events that no harness binds yet
            self._folder.rmdir()
        for name, count in recovered.items():
            log.warning(
                "events were missing from the database, and are kept for `harness retry`",
                harness=name,
                events=count,
            )
            self._context.announce(EventsRecovered(name, count))

    def _is_accounted_for(self, firing: Firing) -> bool:
        """A crash can also leave the file of a firing that has ended, or has moved."""
        store, ref = self._store, firing.event_ref
        assert ref
        # A backup may hold a firing that has ended since, and whose own file is gone.
        if any(store.firings.event_file(held).exists() for held in store.firings.of_event(ref)):
            return True
        if earlier := store.kept.of_event(ref):
            return any(kept.status is not KeptStatus.REPEATED for kept in earlier)
        return store.runs.has_settled(ref)

    def _date_firings(self) -> None:
        firings = self._store.firings
        for firing in firings.with_events():
            if event := _read(firings.event_file(firing)):
                firings.update(with_event(firing, event))

    def _keep_old_failures(self) -> None:
        """Format 2 kept only a record's own event file."""
        for name, _, record in self._store.runs.find(Search(), -1, descending=False):
            file = self._store.folder(name).event(record.run_id)
            if record.outcome in (*KEPT_OUTCOMES, Outcome.SUCCESS) and (event := _read(file)):
                cause = cause_in(record.error)
                firing = replace(self._firing(name, event), subject=record.subject)
                self._history.keeper.ended(firing, replace(record, cause=cause), file)

    def _firing(self, name: str, event: Event) -> Firing:
        config, now = self._context.config, self._context.clock.now()
        source = config.sources.get(event.source)
        subject = source.subject_of(event) if source else None
        firing = Firing(name, Trigger.of_source(event.source), now, subject=subject)
        firing, table = with_event(firing, event), config.harnesses.get(name)
        return with_key(table, firing, event) if table else firing


def _read(file: Path) -> Event | None:
    """Any other error stops the start, so that no event is removed for being unreadable today."""
    with suppress(FileNotFoundError, IsADirectoryError, InvalidEvent):
        return Event.parse(file.read_bytes())
    return None
