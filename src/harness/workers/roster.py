"""The workers that a daemon has heard from."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from harness import log
from harness.clock import Clock
from harness.config.workers_table import NAME
from harness.model.workers import WorkerState, WorkerStatus
from harness.workers.messages import Hello
from harness.workers.seal import Refused

SILENT_AFTER = 20
LISTED_FOR = 86400
MAX_REFUSED = 100
"""Anyone who can reach Temporal can add to these."""


@dataclass
class Member:
    hello: Hello
    heard: float
    heard_at: datetime
    silent: bool = False

    @property
    def is_there(self) -> bool:
        return not self.silent and self.hello.state != "left"

    def status(self) -> WorkerStatus:
        hello = self.hello
        state = WorkerState(hello.state) if self.is_there else WorkerState.SILENT
        return WorkerStatus(hello.name, hello.pool, hello.slots, state, self.heard_at)


class Roster:
    def __init__(self, clock: Clock, on_change: Callable[[], None]) -> None:
        self._clock = clock
        self._on_change = on_change
        self._began = clock.monotonic()
        self._members: dict[str, Member] = {}
        """By identity."""
        self._refused: dict[str, tuple[float, WorkerStatus]] = {}

    def omit_none(self, identity: str) -> Member | None:
        member = self._members.get(identity)
        return member if member and member.is_there else None

    def named(self, name: str) -> Member | None:
        return next(
            (m for m in self._members.values() if m.is_there and m.hello.name == name), None
        )

    def slots(self, pool: str) -> dict[str, int]:
        hellos = (member.hello for member in self._members.values() if member.is_there)
        return {h.name: h.slots for h in hellos if h.pool == pool and h.state == "ready"}

    def is_awaited(self, name: str) -> bool:
        is_new = self._clock.monotonic() - self._began < SILENT_AFTER
        return is_new and all(member.hello.name != name for member in self._members.values())

    def silence(self, identity: str) -> float:
        """For how long this daemon has listened for a worker in vain."""
        member = self._members.get(identity)
        return self._clock.monotonic() - (member.heard if member else self._began)

    def statuses(self) -> list[WorkerStatus]:
        members = sorted(self._members.values(), key=lambda member: member.heard)
        latest = {member.hello.name: member for member in members}
        listed = {name: m.status() for name, m in latest.items() if m.hello.state != "left"}
        listed |= {name: s for name, (_, s) in self._refused.items() if not self.named(name)}
        return sorted(listed.values(), key=lambda status: (status.pool, status.name))

    def greet(self, hello: Hello) -> bool:
        """Whether it is back, so that what was asked of it before is lost. Raises Refused."""
        before, namesake = self._members.get(hello.identity), self.named(hello.name)
        if namesake and namesake is not before:
            raise Refused(f"another worker is named {hello.name}; give this one a --name")
        if before and not hello.is_later_than(before.hello):
            return False
        self._members[hello.identity] = Member(hello, self._clock.monotonic(), self._clock.now())
        is_back = not (before and before.is_there and before.hello.ticket.boot == hello.ticket.boot)
        if (is_back and hello.state != "left") or (before and before.hello.state != hello.state):
            news = {"ready": "joined", "draining": "is draining", "left": "left"}[hello.state]
            log.info(f"a worker {news}", worker=hello.name, pool=hello.pool, slots=hello.slots)
        self._refused.pop(hello.name, None)
        self._on_change()
        return is_back

    def refuse(self, name: str, reason: str) -> None:
        """`name` is only what the caller claims."""
        if not NAME.fullmatch(name) or len(self._refused.keys() - {name}) >= MAX_REFUSED:
            return
        if name not in self._refused:
            log.error("a worker is refused", worker=name, error=reason)
        status = WorkerStatus(name, "", 0, WorkerState.REFUSED, self._clock.now(), reason)
        self._refused[name] = self._clock.monotonic(), status
        self._on_change()

    def mark_silent(self, identity: str) -> None:
        """Until its next hello."""
        if (member := self._members.get(identity)) and not member.silent:
            if member.is_there:
                log.warning("a worker is silent", worker=member.hello.name)
            member.silent = True
            self._on_change()

    def mark_all_silent(self) -> None:
        for identity in self._members:
            self.mark_silent(identity)

    def tick(self) -> None:
        now = self._clock.monotonic()
        for identity, member in list(self._members.items()):
            if now - member.heard >= SILENT_AFTER:
                self.mark_silent(identity)
            if now - member.heard >= LISTED_FOR:
                del self._members[identity]
                self._on_change()
        for name, (heard, _) in list(self._refused.items()):
            if now - heard >= SILENT_AFTER:
                del self._refused[name]
                self._on_change()
