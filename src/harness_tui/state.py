"""What the daemon has told us: a snapshot, updated by each later event."""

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
from harness.protocol.inbox import Act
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
"""How many recent runs are kept here. The Runs pane asks the daemon for older ones."""
MAX_DELIVERIES = 1000
MAX_CHANGES = 50

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Change(NamedTuple):
    """A source's change of state, or a reload. The daemon keeps no history of these."""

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
    """In the order in which they last changed."""
    deliveries: dict[int, Delivery]
    acts: deque[Act]
    zone: tzinfo | None = None
    """The daemon's, or None for this machine's own."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.changes: deque[Change] = deque(maxlen=MAX_CHANGES)
        self.runs_revision = self.queue_revision = self.trials_revision = 0
        """Each revision is incremented when its list must be fetched again."""
        self._load_snapshot(snapshot)

    def apply(self, event: Event, now: datetime) -> None:
        """Events that carry only a new state or count are ignored, since a full update follows."""
        match event["type"]:
            case "snapshot":
                self._load_snapshot(event)
                self.trials_revision += 1
            case "trial_updated":
                self.trials_revision += 1
            case "overview_updated":
                self.overview = event
                self.queue_revision += 1
            case "harness_updated":
                self.harnesses[event["name"]] = event
                self._update_costs(event)
                self.queue_revision += 1
            case "source_updated":
                self._update_source(event)
            case "workers_updated":
                self.workers = event["workers"]
            case "job_run_started" | "job_run_unpublished" | "job_run_finished":
                self.runs.pop(run_key(event), None)
                _put_bounded(self.runs, run_key(event), event, MAX_RUNS)
                self.runs_revision += 1
            case "skip_counted":
                if skip := self.runs.get((event["name"], event["run_id"])):
                    skip["coalesced"] = event["coalesced"]
                self.runs_revision += 1
            case "job_schedule_changed":
                self._reschedule(event["name"], event.get("next_run_at"))
            case "delivery_recorded":
                _put_bounded(self.deliveries, event["sequence"], event, MAX_DELIVERIES)
            case "trigger_source_changed":
                error = event.get("error", "")
                self.changes.append(Change(rfc3339(now), event["source"], event["state"], error))
            case "operator_acted" if event["sequence"] not in (
                act["sequence"] for act in self.acts
            ):
                self.acts.append(event)  # unless a snapshot has just brought it
            case "config_rejected":
                self._record_reload(event["errors"], now)
            case "config_reloaded":
                self._record_reload([], now)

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

    def _update_costs(self, harness: Harness) -> None:
        """A relayed run's cost grows while it is in flight."""
        for run in harness.get("running", []):
            known = self.runs.get((harness["name"], run["run_id"]))
            if known and "agent" in run and known.get("agent") != run["agent"]:
                known["agent"] = run["agent"]
                self.runs_revision += 1

    def _load_snapshot(self, snapshot: Snapshot) -> None:
        self.daemon, self.overview = snapshot["daemon"], snapshot["overview"]
        self.profiles, self.workers = snapshot["profiles"], snapshot.get("workers")
        self.harnesses = {view["name"]: view for view in snapshot["harnesses"]}
        self.sources = {view["source"]: view for view in snapshot["sources"]}
        self.runs = {run_key(run): run for run in reversed(snapshot["runs"])}
        self.deliveries = {entry["sequence"]: entry for entry in reversed(snapshot["deliveries"])}
        self.acts = deque(snapshot["acts"], maxlen=MAX_CHANGES)
        self.runs_revision += 1
        self.queue_revision += 1
        self._check_config_exists()
        with suppress(LookupError, ValueError):  # a zone that has no name
            self.zone = ZoneInfo(self.daemon["zone"])

    def _check_config_exists(self) -> None:
        self.has_config = bool(self.harnesses) or os.path.exists(self.config_path)

    def _record_reload(self, errors: list[str], now: datetime) -> None:
        self.daemon["config_errors"] = errors
        self.changes.append(Change(rfc3339(now), "config", "rejected" if errors else "reloaded"))
        self._check_config_exists()

    def _reschedule(self, name: str, next_run_at: str | None) -> None:
        if view := self.harnesses.get(name):
            view.pop("next_run_at", None)
            if next_run_at:
                view["next_run_at"] = next_run_at

    def _update_source(self, source: Source) -> None:
        self.sources[source["source"]] = source
        for name in self.harnesses.keys() & source["harnesses"]:
            for trigger in self.harnesses[name]["triggers"]:
                if trigger["source"] == source["source"]:
                    trigger["state"] = source["state"]


def has_process(harness: Harness) -> bool:
    return "pid" in harness or bool(harness.get("running"))


def named(name: str, record: Record) -> NamedRecord:
    return {**record, "name": name}


def run_key(run: NamedRecord) -> tuple[str, int]:
    return run["name"], run["run_id"]


def _put_bounded(rows: dict[K, V], key: K, row: V, limit: int) -> None:
    rows[key] = row
    if len(rows) > limit:
        del rows[next(iter(rows))]
