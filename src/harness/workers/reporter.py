"""A worker's reports on its runs: their logs, endings and files."""

import asyncio
from contextlib import suppress
from pathlib import Path

from harness.clock import Clock
from harness.store.files import read_untrusted
from harness.store.store import Store
from harness.workers.messages import CHUNK, Chunk, FetchFile, Progress, Query, RunFile, copied_files
from harness.workers.runs import WorkerRun, WorkerRuns

# A reply waits this many seconds, so that one call carries as much as it can.
MAX_WAIT = 10.0
WAIT_AFTER_OUTPUT = 0.25
WAIT_AFTER_ENDING = 0.1


class Reporter:
    def __init__(self, runs: WorkerRuns, store: Store, clock: Clock) -> None:
        self._runs = runs
        self._store = store
        self._clock = clock
        self._latest: list[Query] = []

    async def progress(self, queries: list[Query]) -> dict[str, Progress]:
        """Returns once there is progress, or once a later call has come."""
        loop = asyncio.get_running_loop()
        self._latest = queries
        self._runs.notify()
        with suppress(TimeoutError):
            async with asyncio.timeout(MAX_WAIT) as limit:
                while self._latest is queries and (wait := self._max_wait(queries)):
                    limit.reschedule(min(limit.when() or 0, loop.time() + wait))
                    await self._runs.changed.wait()
        share = CHUNK // max(1, sum(self._unread(query) > 0 for query in queries))
        return {query.token: self._progress_of(query, share) for query in queries}

    async def fetch(self, fetch: FetchFile) -> Chunk:
        run = self._runs.by_token.get(fetch.token)
        path = run and self._files(run).get(fetch.file)
        return Chunk(_read(path, fetch.offset, CHUNK) if path else b"")

    def _max_wait(self, queries: list[Query]) -> float:
        runs = [self._runs.by_token.get(query.token) for query in queries]
        ended = [run is None or run.ending is not None for run in runs]
        unread = sum(map(self._unread, queries))
        if all(ended) or unread >= CHUNK:
            return 0
        if any(ended):
            return WAIT_AFTER_ENDING
        new_phase = any(
            run and run.state is not query.state for run, query in zip(runs, queries, strict=True)
        )
        return WAIT_AFTER_OUTPUT if unread or new_phase else MAX_WAIT

    def _unread(self, query: Query) -> int:
        if run := self._runs.by_token.get(query.token):
            with suppress(OSError):
                return max(0, self._log(run).stat().st_size - query.offset)
        return 0

    def _progress_of(self, query: Query, share: int) -> Progress:
        if (run := self._runs.by_token.get(query.token)) is None:
            return Progress(missing=True)
        data = _read(self._log(run), query.offset, share if self._unread(query) else 0)
        if len(data) == share or not run.ending:
            return Progress(run.state, data, spend=run.handle.spend if run.handle else None)
        files = {name: path.stat().st_size for name, path in self._files(run).items()}
        ago = max(0, (self._clock.now() - run.ending.at).total_seconds())
        return Progress(run.state, data, run.ending.to_json(), ago, files)

    def _log(self, run: WorkerRun) -> Path:
        return self._store.folder(run.ref.harness).log(run.ref.run_id)

    def _files(self, run: WorkerRun) -> dict[RunFile, Path]:
        paths = copied_files(self._store.folder(run.ref.harness), run.ref.run_id)
        return {
            name: path for name, path in paths.items() if path.is_file() and not path.is_symlink()
        }


def _read(path: Path, offset: int, size: int) -> bytes:
    with suppress(OSError):
        return read_untrusted(path, size, offset)
    return b""
