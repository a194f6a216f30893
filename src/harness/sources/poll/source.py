"""One poll: when its command runs, and what becomes of each line."""

import asyncio
from datetime import datetime, timedelta
from itertools import count

from harness import log
from harness.config.program_table import PollTable
from harness.model.errors import CannotStart, InvalidEvent, Unavailable, UsageError
from harness.model.pacing import RECONNECT_CEILING
from harness.model.text import one_line
from harness.model.units import format_duration
from harness.payloads.envelope import Event
from harness.protocol import messages
from harness.sources.delivery_record import Accepted
from harness.sources.outbound import OutboundSource
from harness.sources.poll.cursor import Cursor, PollFailed
from harness.sources.poll.lines import Item, parse_line
from harness.sources.program import LineTooLong, Program
from harness.sources.source import SourceState

MAX_LINES = 100_000
ID_BATCH_SIZE = 500
FIRST_RETRY = 60
MAX_SHOWN_NAME = 100
REMEMBER_UNLISTED = timedelta(days=30)
"""How long an ID is remembered once the command no longer prints it."""


class PollSource(OutboundSource[PollTable]):
    # Long, so that a month's sleep or a clock jump does not make every listed item look new.
    remember_for = timedelta(days=365)
    remember_at_most = None
    _behind: set[str]
    """The harnesses that have missed an event in this poll. To keep order, they get no more."""
    _is_polling = False

    def tick(self) -> None:
        # After a sleep, a running command is probably waiting on a dead connection.
        if self._sleep_began_at() and self._task:
            self._connect()

    def poll_now(self) -> None:
        """End the wait for the next poll. One that is under way is left to finish."""
        if not self._task:
            raise UsageError(f"{self.reference} is {self.state}, so it does not poll")
        if not self._is_polling:
            self._connect()

    def view(self) -> messages.Source:
        view = super().view()
        view["program"], view["every"] = self.table.argv[0], format_duration(self.table.every)
        return view

    def _connect(self) -> None:
        self._start(self._keep_polling, self.reference)

    def _can_keep_running(self, table: PollTable) -> bool:
        old = self.table
        return (table.launch, table.every, table.timeout) == (old.launch, old.every, old.timeout)

    async def _keep_polling(self) -> None:
        failures = 0
        while True:
            self._is_polling = True
            failures = 0 if await self._attempt() else failures + 1
            self._is_polling = False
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
            self.set_state(SourceState.CONNECTED)
            return True
        self._down_since = self._down_since or self._context.clock.now()
        self.set_state(state, reason)
        self.log.warning("poll failed", state=state, error=reason)
        return False

    async def _poll(self) -> None:
        cursor, timeout = Cursor(self.name, self._context), self.table.timeout
        program = Program(self.reference, self.table, self._context)
        began = self._context.clock.now()
        firing = self.table.backfill or not cursor.is_new
        self._behind = set()
        with cursor.working_copy() as file:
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
            if self._behind:
                raise PollFailed(
                    f"{', '.join(sorted(self._behind))} could not take an event, which the next "
                    "poll offers again; check the disk and `harness queue`"
                )
            if not (firing or is_readable):
                # If this counted as the first poll, fixing the command would fire every old item.
                raise PollFailed(f"the first poll printed no usable line, and {self.last_error}")
        self._expire_unlisted(began)

    def _expire_unlisted(self, began: datetime) -> None:
        """Bring forward the expiry of the IDs that this poll did not print."""
        soon, late = began + REMEMBER_UNLISTED, began + self.remember_for
        self._context.store.seen.shorten(self.reference, soon, late, by=late - soon)

    async def _read(self, program: Program, *, firing: bool) -> bool:
        """Handle each line as it comes, so that a poll which times out still makes progress.

        Returns False if there were only bad lines.
        """
        printed: set[bytes] = set()
        any_good = any_bad = False
        for number in count(1):
            await asyncio.sleep(0)  # so that a flood cannot starve other sources
            try:
                if not (line := await program.read_line()):
                    break
                if number > MAX_LINES:
                    raise PollFailed(f"the command printed over {MAX_LINES:,} lines")
                if line.strip():
                    item = parse_line(line)
                    if await self._handle(item, firing=firing):
                        printed.add(item.identity)
                    any_good = True
            except (LineTooLong, InvalidEvent) as error:
                self._drop(f"line {number}: {error}")
                any_bad = True
            if len(printed) == ID_BATCH_SIZE:
                self.remember(printed)
                printed.clear()
        self.remember(printed)
        return any_good or not any_bad

    async def _handle(self, item: Item, *, firing: bool) -> bool:
        """Returns whether every harness now has the event."""
        if self.has_seen(item.identity):
            return True
        now = self._context.clock.now()
        name = item.event and one_line(item.event, MAX_SHOWN_NAME)
        if not firing:
            message = "the first poll only takes note; backfill = true would have fired it"
            self.record_delivery(
                now, "ignored", event=name, event_id=item.event_id, message=message
            )
            return True
        up_to_date = {name: t for name, t in self._bound.items() if name not in self._behind}
        if bound := self._lacking(up_to_date, item.identity):
            event = Event.from_object(self.reference, item.event_id, now, item.body, item.event)
            accepted = await self._deliver(event, bound, item.identity, name)
            self._behind.update(accepted.missed_by if accepted else bound)
        return not self._behind

    def _is_complete(self, accepted: Accepted) -> bool:
        return not (self._behind or accepted.missed_by)

    def _drop(self, reason: str) -> None:
        self.report_error(f"dropped {reason}")
        self.log.warning("poll line dropped", outcome="invalid", reason=reason)
        self.record_delivery(self._context.clock.now(), "invalid", message=reason)


def _delay(every: float, failures: int) -> float:
    """After a failure, an infrequent poll is retried sooner than `every`, a frequent one later."""
    if not failures:
        return every
    doubled: float = min(every, FIRST_RETRY) * 2 ** min(failures - 1, 12)
    return min(doubled, max(every, RECONNECT_CEILING))
