"""One poll: when its command runs, and what becomes of each line."""

import asyncio
from datetime import datetime, timedelta
from itertools import count

from harness import log
from harness.config.poll_table import PollTable
from harness.model.errors import CannotStart, InvalidEvent, Unavailable
from harness.model.pacing import RECONNECT_CEILING
from harness.model.text import one_line
from harness.model.units import format_duration
from harness.payloads.envelope import Event
from harness.protocol import messages
from harness.sources.outbound import OutboundSource
from harness.sources.poll.cursor import Cursor, PollFailed
from harness.sources.poll.lines import Item, parse_line
from harness.sources.program import LineTooLong, Program
from harness.sources.source import SourceState

MAX_LINES = 100_000
REMEMBERED_AT_ONCE = 500
FIRST_RETRY = 60
MAX_SHOWN_NAME = 100
UNLISTED_MEMORY = timedelta(days=30)
"""How long an ID is remembered after it was last printed, once a poll has left it out."""


class PollSource(OutboundSource[PollTable]):
    # So that a month's sleep, or a clock that jumps, does not make all that is listed look new.
    remember_for = timedelta(days=365)
    remember_at_most = None

    def tick(self) -> None:
        # A command that slept through it probably waits on a dead connection, so it starts over.
        if self._fell_asleep_at() and self._task:
            self._connect()

    def view(self) -> messages.Source:
        view = super().view()
        view["program"], view["every"] = self.table.argv[0], format_duration(self.table.every)
        return view

    def _connect(self) -> None:
        self._start(self._keep_polling, self.reference)

    def _can_go_on_as(self, table: PollTable) -> bool:
        old = self.table
        return (table.launch, table.every, table.timeout) == (old.launch, old.every, old.timeout)

    async def _keep_polling(self) -> None:
        failures = 0
        while True:
            failures = 0 if await self._attempt() else failures + 1
            await self._context.clock.sleep(_delay(self.table.every, failures))

    async def _attempt(self) -> bool:
        state = SourceState.BACKOFF
        try:
            await self._poll()
        except CannotStart as error:
            state, reason = SourceState.ERROR, str(error)
        except (PollFailed, Unavailable) as error:
            reason = str(error)
        except OSError as error:
            reason = f"cannot use the file for HARNESS_POLL_STATE: {error.strerror}"
        except Exception as error:
            log.fault("a poll failed", error, source=self.reference)
            reason = "an internal error; see the daemon's log"
        else:
            self._down_since = None
            self.enter(SourceState.CONNECTED)
            return True
        self._down_since = self._down_since or self._context.clock.now()
        self.enter(state, reason)
        self.log.warning("poll failed", state=state, error=reason)
        return False

    async def _poll(self) -> None:
        cursor, timeout = Cursor(self.name, self._context), self.table.timeout
        program = Program(self.reference, self.table, self._context)
        began, firing = self._context.clock.now(), self.table.backfill or not cursor.is_new
        with cursor.lent() as file:
            try:
                try:
                    await program.start(HARNESS_POLL_STATE=str(file))
                    async with self._context.clock.timeout(timeout):
                        is_readable = await self._read(program, firing=firing)
                        await program.wait()
                finally:
                    await program.stop()
            except TimeoutError:
                failure = (
                    f"the command did not end within its timeout of {format_duration(timeout)}"
                )
                raise PollFailed(program.explain(failure)) from None
            if program.code:
                raise PollFailed(program.explain(f"the command {program.ending}"))
            if not (firing or is_readable):
                # Were this the first poll, fixing the command would fire the whole past.
                raise PollFailed(f"the first poll printed no usable line, and {self.last_error}")
        self._let_go_of_unlisted(began)

    def _let_go_of_unlisted(self, began: datetime) -> None:
        soon, late = began + UNLISTED_MEMORY, began + self.remember_for
        self._context.store.seen.shorten(self.reference, soon, late, by=late - soon)

    async def _read(self, program: Program, *, firing: bool) -> bool:
        """Take each line as it comes, so that a long backlog gets shorter even if it times out.

        False if there were only bad lines.
        """
        printed: set[bytes] = set()
        any_good = any_bad = False
        for number in count(1):
            await asyncio.sleep(0)  # a flood must leave other sources their turn
            try:
                if not (line := await program.read_line()):
                    break
                if number > MAX_LINES:
                    raise PollFailed(f"the command printed over {MAX_LINES:,} lines")
                if line.strip():
                    await self._take(item := parse_line(line), firing=firing)
                    printed.add(item.identity)
                    any_good = True
            except (LineTooLong, InvalidEvent) as error:
                self._drop(f"line {number}: {error}")
                any_bad = True
            if len(printed) == REMEMBERED_AT_ONCE:
                self.remember(printed)
                printed.clear()
        self.remember(printed)
        return any_good or not any_bad

    async def _take(self, item: Item, *, firing: bool) -> None:
        if self.has_seen(item.identity):
            return
        now, name = self._context.clock.now(), item.event and one_line(item.event, MAX_SHOWN_NAME)
        if not firing:
            message = "the first poll only takes note; backfill = true would have fired it"
            self.note_delivery(now, "ignored", event=name, event_id=item.event_id, message=message)
            return
        event = Event.from_object(self.reference, item.event_id, now, item.body, item.event)
        if not await self._deliver(event, item.identity, name):
            raise PollFailed("an event could not be recorded; check the disk")

    def _drop(self, reason: str) -> None:
        self.complain(f"dropped {reason}")
        self.log.warning("poll line dropped", outcome="invalid", reason=reason)
        self.note_delivery(self._context.clock.now(), "invalid", message=reason)


def _delay(every: float, failures: int) -> float:
    """A rare poll is tried again sooner than `every`, and a frequent one later."""
    if not failures:
        return every
    doubled: float = min(every, FIRST_RETRY) * 2 ** min(failures - 1, 12)
    return min(doubled, max(every, RECONNECT_CEILING))
