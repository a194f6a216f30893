"""One call for all of a worker's runs. Each call costs Temporal several database writes."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from harness.model.errors import HarnessError
from harness.model.units import MIB
from harness.tasks import Tasks
from harness.workers.cipher import Refused, encode
from harness.workers.link import Link
from harness.workers.messages import Batch, Progress, Query, Start

URGENT_DELAY = 0.002
QUERY_DELAY = 0.05
"""A query waits this long, to share a call with the start that often follows an ending."""
MAX_STARTS_SIZE = 3 * MIB // 2

_Answer = asyncio.Future[Progress]


@dataclass
class _Pending:
    starts: dict[_Answer, tuple[Start, int]] = field(default_factory=dict)
    """Each start and its size. A start is sent only once."""
    queries: dict[_Answer, Query] = field(default_factory=dict)
    """Each is resent in every call until it is answered, as a call supersedes the one before."""
    timer: asyncio.TimerHandle | None = None
    latest: Batch | None = None


class Batcher:
    def __init__(self, link: Callable[[], Link], tasks: Tasks) -> None:
        self.link = link
        self._tasks = tasks
        self._pending: dict[str, _Pending] = {}

    async def ask(self, queue: str, request: Start | Query) -> Progress:
        """Raises what `Link.call` does."""
        if (size := len(encode(request))) > MAX_STARTS_SIZE:
            raise Refused("its prompt and settings are over the limit of 1 MiB for a worker")
        pending, answer = self._pending.setdefault(queue, _Pending()), _Answer()
        if isinstance(request, Start):
            pending.starts[answer] = request, size
        else:
            pending.queries[answer] = request
        is_urgent = isinstance(request, Start) or request.stop
        self._schedule_send(URGENT_DELAY if is_urgent else QUERY_DELAY, queue, pending)
        try:
            return await answer
        finally:
            pending.starts.pop(answer, None)
            pending.queries.pop(answer, None)
            if not (pending.starts or pending.queries) and self._pending.get(queue) is pending:
                del self._pending[queue]

    def _schedule_send(self, seconds: float, queue: str, pending: _Pending) -> None:
        loop = asyncio.get_running_loop()
        if pending.timer and pending.timer.when() > loop.time() + seconds:
            pending.timer.cancel()
            pending.timer = None
        pending.timer = pending.timer or loop.call_later(seconds, self._send, queue, pending)

    def _send(self, queue: str, pending: _Pending) -> None:
        pending.timer = None
        room, starts = MAX_STARTS_SIZE, {}
        for answer, (start, size) in list(pending.starts.items()):
            if size <= room:
                starts[answer] = start
                room -= size
                del pending.starts[answer]
        if pending.starts:
            self._schedule_send(URGENT_DELAY, queue, pending)
        if starts or pending.queries:
            self._tasks.spawn(
                "call a worker", self._call(queue, pending, starts, dict(pending.queries))
            )

    async def _call(
        self,
        queue: str,
        pending: _Pending,
        starts: dict[_Answer, Start],
        queries: dict[_Answer, Query],
    ) -> None:
        pending.latest = batch = Batch(list(starts.values()), list(queries.values()))
        outcome: dict[str, Progress] | HarnessError
        try:
            outcome = (await self.link().call(queue, batch)).by_token
        except HarnessError as error:
            outcome = error
        # A later call has asked about the same runs, and will answer their queries.
        superseded = pending.latest is not batch
        for answer, request in (starts if superseded else starts | queries).items():
            if answer.done():
                continue
            if isinstance(outcome, HarnessError):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome[request.token])
