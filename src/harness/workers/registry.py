"""The workers that a daemon has heard from."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from harness import log
from harness.clock import Clock
from harness.config.fields import NAME
from harness.model.workers import WorkerState, WorkerStatus
from harness.workers.cipher import Refused
from harness.workers.messages import Hello

SILENT_AFTER = 20
LISTED_FOR = 86400
MAX_REFUSED = 100
"""Bounded, because anyone who can reach Temporal can claim to be a worker."""


@dataclass
class KnownWorker:
    hello: Hello
    last_seen: float
    last_seen_at: datetime
    silent: bool = False

    @property
    def is_online(self) -> bool:
        return not self.silent and self.hello.state != "left"

    def status(self) -> WorkerStatus:
        hello = self.hello
        state = WorkerState(hello.state) if self.is_online else WorkerState.SILENT
        return WorkerStatus(hello.name, hello.pool, hello.slots, state, self.last_seen_at)


class WorkerRegistry:
    def __init__(self, clock: Clock, on_change: Callable[[], None]) -> None:
        self._clock = clock
        self._on_change = on_change
        self._started = clock.monotonic()
        self._workers: dict[str, KnownWorker] = {}
        """By identity."""
        self._refused: dict[str, tuple[float, WorkerStatus]] = {}

    def online(self, identity: str) -> KnownWorker | None:
        worker = self._workers.get(identity)
        return worker if worker and worker.is_online else None

    def named(self, name: str) -> KnownWorker | None:
        return next(
            (w for w in self._workers.values() if w.is_online and w.hello.name == name), None
        )

    def slots(self, pool: str) -> dict[str, int]:
        hellos = (worker.hello for worker in self._workers.values() if worker.is_online)
        return {h.name: h.slots for h in hellos if h.pool == pool and h.state == "ready"}

    def may_reconnect(self, name: str) -> bool:
        """Whether the daemon started so recently that this worker may yet say hello."""
        is_new = self._clock.monotonic() - self._started < SILENT_AFTER
        return is_new and all(worker.hello.name != name for worker in self._workers.values())

    def silence(self, identity: str) -> float:
        """The seconds since this worker's last hello, or else since the daemon started."""
        worker = self._workers.get(identity)
        return self._clock.monotonic() - (worker.last_seen if worker else self._started)

    def statuses(self) -> list[WorkerStatus]:
        workers = sorted(self._workers.values(), key=lambda worker: worker.last_seen)
        latest = {worker.hello.name: worker for worker in workers}
        listed = {name: w.status() for name, w in latest.items() if w.hello.state != "left"}
        listed |= {name: s for name, (_, s) in self._refused.items() if not self.named(name)}
        return sorted(listed.values(), key=lambda status: (status.pool, status.name))

    def register(self, hello: Hello) -> bool:
        """Returns whether it has reconnected, so that pending calls are lost. Raises Refused."""
        before, same_name = self._workers.get(hello.identity), self.named(hello.name)
        if same_name and same_name is not before:
            raise Refused(f"another worker is named {hello.name}; give this one a --name")
        if before and not hello.is_later_than(before.hello):
            return False
        self._workers[hello.identity] = KnownWorker(
            hello, self._clock.monotonic(), self._clock.now()
        )
        same_process = before and before.hello.lease.boot == hello.lease.boot
        reconnected = not (before and before.is_online and same_process)
        changed_state = before and before.hello.state != hello.state
        if (reconnected and hello.state != "left") or changed_state:
            change = {"ready": "joined", "draining": "is draining", "left": "left"}[hello.state]
            log.info(f"a worker {change}", worker=hello.name, pool=hello.pool, slots=hello.slots)
        self._refused.pop(hello.name, None)
        self._on_change()
        return reconnected

    def refuse(self, name: str, reason: str) -> None:
        """List a worker as refused. `name` is not authenticated."""
        if not NAME.fullmatch(name) or len(self._refused.keys() - {name}) >= MAX_REFUSED:
            return
        if name not in self._refused:
            log.error("a worker is refused", worker=name, error=reason)
        status = WorkerStatus(name, "", 0, WorkerState.REFUSED, self._clock.now(), reason)
        self._refused[name] = self._clock.monotonic(), status
        self._on_change()

    def mark_silent(self, identity: str) -> None:
        """Treat a worker as offline until its next hello."""
        if (worker := self._workers.get(identity)) and not worker.silent:
            if worker.is_online:
                log.warning("a worker is silent", worker=worker.hello.name)
            worker.silent = True
            self._on_change()

    def mark_all_silent(self) -> None:
        for identity in self._workers:
            self.mark_silent(identity)

    def tick(self) -> None:
        now = self._clock.monotonic()
        for identity, worker in list(self._workers.items()):
            if now - worker.last_seen >= SILENT_AFTER:
                self.mark_silent(identity)
            if now - worker.last_seen >= LISTED_FOR:
                del self._workers[identity]
                self._on_change()
        for name, (last_seen, _) in list(self._refused.items()):
            if now - last_seen >= SILENT_AFTER:
                del self._refused[name]
                self._on_change()
