"""A worker: it says hello to the daemon every few seconds, and carries out the runs it is sent."""

import asyncio
import fcntl
import secrets
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from harness import log
from harness.clock import Clock
from harness.config.workers_table import WorkerFlags
from harness.model.errors import CannotStart, HarnessError
from harness.paths import private_opener
from harness.store.database import open_database
from harness.store.store import Store
from harness.tasks import Tasks
from harness.workers import link
from harness.workers.cipher import Incompatible
from harness.workers.handlers import WorkerHandlers
from harness.workers.link import Link, NoAnswer
from harness.workers.messages import DAEMON_QUEUE, Challenge, Hello, Welcome
from harness.workers.portable_plan import localize
from harness.workers.runs import WorkerRuns

HELLO_SECONDS = 5.0
HANDOVER_SECONDS = 60
"""For how long a drained worker waits for the daemon to record its last runs."""
MAX_LISTED = 10_000


@dataclass(frozen=True)
class Settings:
    flags: WorkerFlags
    state: Path
    folder: Path
    """Relative paths and steps start here, in place of the config's folder."""
    environ: Mapping[str, str] = field(repr=False)


@asynccontextmanager
async def running_worker(settings: Settings) -> AsyncIterator["Worker"]:
    """A worker for as long as the block lasts. Its runs outlast it. Raises HarnessError."""
    clock = Clock()
    settings.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (
        _locked(settings.state),
        closing(open_database(settings.state / "state.db", clock.now())) as database,
    ):
        worker = Worker(settings, Store(database, settings.state), clock)
        try:
            await worker._start()
            yield worker
        finally:
            await worker._close()


class Worker:
    def __init__(self, settings: Settings, store: Store, clock: Clock) -> None:
        self._settings = settings
        self._store = store
        self._clock = clock
        self._link = Link(settings.flags, settings.flags.name, peer="the daemon")
        self._runs = WorkerRuns(store, settings.environ, clock)
        private = [settings.state, *settings.flags.files]
        here = partial(localize, folder=settings.folder, private=private, homes=self._runs.homes)
        self._handlers = WorkerHandlers(self._runs, store, clock, here)
        self._identity = store.notes.note("worker", "identity") or secrets.token_hex(8)
        store.notes.set_note("worker", "identity", self._identity)
        self._state: Literal["ready", "draining", "left"] = "ready"
        self._challenge = Challenge("", 0)
        self._last_logged: str | None = None
        """The last message about the daemon, so that each heartbeat does not repeat it."""
        self._tasks = Tasks()

    async def drain(self) -> None:
        """Take no more runs, and return once those that it has are over and recorded."""
        runs = self._runs
        self._state = "draining"
        log.info("draining", runs=len(runs.running()))
        await self._say_hello_with_timeout()
        while runs.running() or runs.unrecorded():
            while runs.running():
                await runs.changed.wait()
            if not await self._wait_until_recorded():
                log.warning("the daemon gets the last endings when this worker next starts")
                break
        self._state = "left"
        self._handlers.accepting = False
        await self._say_hello_with_timeout()

    async def _wait_until_recorded(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(HANDOVER_SECONDS):
                while self._runs.unrecorded():
                    await asyncio.sleep(link.RETRY_SECONDS / 4)
                    await self._say_hello()
        return not self._runs.unrecorded()

    async def _start(self) -> None:
        await self._runs.adopt()
        queue, flags = self._handlers.lease().queue, self._settings.flags
        self._tasks.spawn(
            "serve", self._link.serve(queue, self._handlers.by_call, self._log_refusal)
        )
        self._tasks.spawn("say hello", self._send_heartbeats())
        log.info("ready", worker=flags.name, pool=flags.pool, slots=flags.slots)

    async def _close(self) -> None:
        await self._tasks.cancel()
        await self._runs.close()
        await self._store.close()

    async def _send_heartbeats(self) -> None:
        while True:
            await asyncio.gather(self._say_hello(), asyncio.sleep(HELLO_SECONDS))

    async def _say_hello_with_timeout(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._say_hello(), link.SHUTDOWN_SECONDS)

    async def _say_hello(self) -> None:
        try:
            welcome = await self._join()
        except HarnessError as error:
            if self._last_logged != str(error):
                write = log.warning if isinstance(error, NoAnswer) else log.error
                write("not joined to a daemon", error=error)
            self._last_logged, welcome = str(error), Welcome(self._challenge, [])
        else:
            if self._last_logged != "joined":
                log.info("joined the daemon")
            self._last_logged = "joined"
        with log.catch("cannot prune old runs"):
            self._runs.release(welcome.recorded or [], welcome.dropped)
            self._handlers.prune()

    async def _join(self) -> Welcome:
        """The first try may only get a challenge."""
        flags = self._settings.flags
        for _ in range(2):
            ended = [run.token for run in self._runs.unrecorded()[:MAX_LISTED]]
            hello = Hello(
                identity=self._identity,
                name=flags.name,
                pool=flags.pool,
                slots=flags.slots,
                state=self._state,
                lease=self._handlers.lease(),
                challenge=self._challenge,
                ended=ended,
                unpublished={run.token: run.ref for run in self._runs.unpublished()[:MAX_LISTED]},
            )
            welcome = await self._link.call(DAEMON_QUEUE, hello)
            self._challenge = welcome.challenge
            if welcome.recorded is not None:
                return welcome
        raise Incompatible("two daemons answer; give each a Temporal namespace of its own")

    def _log_refusal(self, _: str, reason: str) -> None:
        log.error("a call is refused", error=reason)


@contextmanager
def _locked(state: Path) -> Iterator[None]:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(state / "worker.lock", "ab", opener=private_opener) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotStart(
                f"a worker named {state.name} is already running; give this one another --name"
            ) from None
        yield
