"""What the daemon has told us: a snapshot, with each later event folded in."""

import os
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from harness.model.units import rfc3339
from harness.protocol.events import Event, Snapshot
from harness.protocol.messages import (
    Delivery,
    Harness,
    NamedRecord,
    Overview,
    Profile,
    Record,
    Source,
    Status,
    Worker,
)

MAX_RUNS = 200
"""The latest to start or end. The Runs pane asks the daemon for the rest."""
MAX_DELIVERIES = 1000
MAX_CHANGES = 50

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Change(NamedTuple):
    """Something that happened while we watched, and of which the daemon keeps no list."""

    at: str
    what: str
    state: str
    detail: str = ""


class State:
    daemon: Status
    overview: Overview
    harnesses: dict[str, Harness]
    sources: dict[str, Source]
    profiles: list[Profile]
    workers: list[Worker] | None
    """None if the config has no [workers] table."""
    runs: dict[tuple[str, int], NamedRecord]
    """The latest to change comes last."""
    deliveries: dict[int, Delivery]
    zone: tzinfo | None = None
    """The daemon's, or None for this machine's own."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.changes: deque[Change] = deque(maxlen=MAX_CHANGES)
        self.runs_revision = self.queue_revision = 0
        """Each goes up when pages of that list have to be asked for again."""
        self._begin_again(snapshot)

    def apply(self, event: Event, now: datetime) -> None:
        """Whole views follow the events that say only that a state or a count has changed."""
        match event["type"]:
            case "snapshot":
                self._begin_again(event)
            case "overview_updated":
                self.overview = event
                self.queue_revision += 1
            case "harness_updated":
                self.harnesses[event["name"]] = event
                self.queue_revision += 1
            case "source_updated":
                self._update_source(event)
            case "workers_updated":
                self.workers = event["workers"]
            case "job_run_started" | "job_run_finished":
                self.runs.pop(run_key(event), None)
                _keep(self.runs, run_key(event), event, MAX_RUNS)
                self.runs_revision += 1
            case "skip_counted":
                if skip := self.runs.get((event["name"], event["run_id"])):
                    skip["coalesced"] = event["coalesced"]
                self.runs_revision += 1
            case "job_schedule_changed":
                self._reschedule(event["name"], event.get("next_run_at"))
            case "delivery_recorded":
                _keep(self.deliveries, event["sequence"], event, MAX_DELIVERIES)
            case "trigger_source_changed":
                error = event.get("error", "")
                self.changes.append(Change(rfc3339(now), event["source"], event["state"], error))
            case "config_rejected":
                self._note_reload(event["errors"], now)
            case "config_reloaded":
                self._note_reload([], now)

    @property
    def config_path(self) -> Path:
        return Path(self.daemon["config"])

    def in_flight(self) -> list[NamedRecord]:
        views = self.harnesses.values()
        return [named(view["name"], run) for view in views for run in view.get("running", [])]

    def busy(self) -> list[Harness]:
        """The harnesses that have a process."""
        return [view for view in self.harnesses.values() if has_process(view)]

    def deliveries_of(self, source: str | None) -> list[Delivery]:
        """Newest first."""
        newest_first = (self.deliveries[n] for n in sorted(self.deliveries, reverse=True))
        return [entry for entry in newest_first if source in (None, entry["source"])]

    def _begin_again(self, snapshot: Snapshot) -> None:
        self.daemon, self.overview = snapshot["daemon"], snapshot["overview"]
        self.profiles, self.workers = snapshot["profiles"], snapshot.get("workers")
        self.harnesses = {view["name"]: view for view in snapshot["harnesses"]}
        self.sources = {view["source"]: view for view in snapshot["sources"]}
        self.runs = {run_key(run): run for run in reversed(snapshot["runs"])}
        self.deliveries = {entry["sequence"]: entry for entry in reversed(snapshot["deliveries"])}
        self.runs_revision += 1
        self.queue_revision += 1
        self._look_for_config()
        with suppress(LookupError, ValueError):  # a zone that has no name
            self.zone = ZoneInfo(self.daemon["zone"])

    def _look_for_config(self) -> None:
        self.has_config = bool(self.harnesses) or os.path.exists(self.config_path)

    def _note_reload(self, errors: list[str], now: datetime) -> None:
        self.daemon["config_errors"] = errors
        self.changes.append(Change(rfc3339(now), "config", "rejected" if errors else "reloaded"))
        self._look_for_config()

    def _reschedule(self, name: str, next_run_at: str | None) -> None:
        if view := self.harnesses.get(name):
            view.pop("next_run_at", None)
            if next_run_at:
                view["next_run_at"] = next_run_at

    def _update_source(self, source: Source) -> None:
        self.sources[source["source"]] = source
        for name in source["harnesses"]:
            for trigger in self.harnesses[name]["triggers"] if name in self.harnesses else ():
                if trigger["source"] == source["source"]:
                    trigger["state"] = source["state"]


def has_process(harness: Harness) -> bool:
    return "pid" in harness or bool(harness.get("running"))


def named(name: str, record: Record) -> NamedRecord:
    return {**record, "name": name}


def run_key(run: NamedRecord) -> tuple[str, int]:
    return run["name"], run["run_id"]


def _keep(rows: dict[K, V], key: K, row: V, limit: int) -> None:
    rows[key] = row
    if len(rows) > limit:
        del rows[next(iter(rows))]
