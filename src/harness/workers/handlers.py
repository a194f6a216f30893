"""A worker's handlers for the daemon's calls."""

import secrets
from collections.abc import Callable

from harness import log
from harness.clock import Clock
from harness.execution.executor import HandleState
from harness.execution.plan import Plan
from harness.model.errors import HarnessError
from harness.paths import private_opener
from harness.store.store import Store
from harness.workers.cipher import Refused
from harness.workers.link import Handlers
from harness.workers.messages import (
    Batch,
    BatchReply,
    Chunk,
    FetchFile,
    Lease,
    Progress,
    PutEvent,
    Query,
    Start,
)
from harness.workers.reporter import Reporter
from harness.workers.runs import WorkerRuns

LEASE_SECONDS = 60


class WorkerHandlers:
    """A run starts at most once: its token is remembered for longer than its lease is valid."""

    def __init__(
        self, runs: WorkerRuns, store: Store, clock: Clock, unpack: Callable[[Plan], Plan]
    ) -> None:
        self.accepting = True
        self._runs = runs
        self._reporter = Reporter(runs, store, clock)
        self._clock = clock
        self._unpack = unpack
        self._boot = secrets.token_hex(8)
        self._used_tokens: dict[str, float] = {}
        self._incoming = store.state_folder / "inbox"
        self._incoming.mkdir(mode=0o700, exist_ok=True)
        self.by_call: Handlers = {
            PutEvent: self._put,
            Batch: self._batch,
            FetchFile: self._reporter.fetch,
        }

    def lease(self) -> Lease:
        return Lease(self._boot, self._clock.monotonic())

    def prune(self) -> None:
        """Forget old tokens, and delete the events whose start never came."""
        expired = self._clock.monotonic() - 2 * LEASE_SECONDS
        self._used_tokens = {token: at for token, at in self._used_tokens.items() if at > expired}
        for piece in self._incoming.iterdir():
            if piece.stat().st_mtime < self._clock.now().timestamp() - 2 * LEASE_SECONDS:
                piece.unlink()

    async def _put(self, put: PutEvent) -> Chunk:
        if self._may_start(put):
            self._store_piece(put)
        return Chunk()

    async def _batch(self, batch: Batch) -> BatchReply:
        queries, refusals = list(batch.queries), {}
        for start in batch.starts:
            try:
                self._start(start)
            except (HarnessError, OSError) as error:
                reason = getattr(error, "strerror", None) or str(error)
                refusals[start.token] = Progress(missing=True, refusal=reason)
                log.error("a start failed", **start.plan.ref._asdict(), error=error)
            queries.append(Query(start.token, start.log_size, HandleState.STARTING))
        for query in queries:
            run = self._runs.by_token.get(query.token)
            if run is None:  # it will be reported as missing, so it must never start
                self._used_tokens[query.token] = self._clock.monotonic()
            elif query.stop:
                run.stop(query.stop)
        return BatchReply(await self._reporter.progress(queries) | refusals)

    def _start(self, start: Start) -> None:
        if not self._may_start(start):
            log.warning("a start that is late or repeated is refused", **start.plan.ref._asdict())
            return
        self._used_tokens[start.token] = self._clock.monotonic()
        self._store_piece(start)
        plan, event = self._unpack(start.plan), self._incoming / start.token
        if plan.work_ending:
            self._runs.publish(start.token, plan, start.log_size)
            return
        if plan.has_event and event.stat().st_size != start.offset + len(start.data):
            raise Refused("its event did not reach the worker whole")
        self._runs.start(start.token, plan, start.first_line, event)

    def _may_start(self, request: PutEvent | Start) -> bool:
        boot, issued = request.lease
        is_fresh = boot == self._boot and self._clock.monotonic() - issued < LEASE_SECONDS
        is_new = request.token not in self._used_tokens and request.token not in self._runs.by_token
        return self.accepting and is_fresh and is_new

    def _store_piece(self, piece: PutEvent | Start) -> None:
        if piece.data:
            with open(self._incoming / piece.token, "ab", opener=private_opener) as event:
                if event.tell() == piece.offset:  # otherwise it is a duplicate
                    event.write(piece.data)
