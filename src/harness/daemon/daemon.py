"""The daemon: the order in which its parts start, and the reverse in which they stop."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from harness import log
from harness.config.loader import Loader
from harness.config.model import Config
from harness.config.problems import ConfigError
from harness.daemon import host
from harness.daemon.audit import Audit
from harness.daemon.control_server import ControlServer
from harness.daemon.feed import Feed
from harness.daemon.listeners import Listeners
from harness.daemon.notices.notifier import Notifier
from harness.daemon.reloader import Reloader
from harness.daemon.settings import Settings
from harness.daemon.shutdown import Shutdown
from harness.daemon.status import StatusView
from harness.engine.context import Workers
from harness.engine.engine import Engine
from harness.protocol.messages import Status
from harness.store.database import open_database
from harness.store.store import Store
from harness.tasks import Tasks

TICK_SECONDS = 0.5


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator["Daemon"]:
    """A daemon that serves for as long as the block lasts. Raises HarnessError if it cannot."""
    paths = settings.paths
    loader = Loader(paths.config, required=paths.config_named)
    config, zone = loader.load(), settings.zone or host.local_zone()
    host.raise_descriptor_limit()
    with (
        host.locked(paths.state, paths.socket),
        closing(open_database(paths.state / "state.db", settings.clock.now())) as database,
    ):
        engine = Engine(
            config,
            Store(database, paths.state),
            clock=settings.clock,
            zone=zone,
            environ=settings.environ,
            socket=paths.socket,
            connect_workers=_connect_workers,
        )
        daemon = Daemon(settings, engine, loader)
        async with AsyncExitStack() as late, AsyncExitStack() as early:
            await daemon._start(early, late)
            yield daemon
            log.info("shutting down")
    log.info("stopped")


def _connect_workers(engine: Engine) -> Workers:
    from harness.workers.fleet import Fleet  # late: it needs the optional Temporal SDK

    return Fleet(engine)


class Daemon:
    def __init__(self, settings: Settings, engine: Engine, loader: Loader) -> None:
        self.settings = settings
        self.engine = engine
        self.listeners = Listeners(settings, engine)
        self.reloader = Reloader(settings.paths, engine, loader.seen, self._apply)
        self.shutdown = Shutdown(engine)
        self.stop_requested = self.shutdown.requested
        audit = Audit(engine)
        self._status = StatusView(
            settings, engine, self.listeners, self.reloader, audit, engine.clock.now()
        )
        parts = {
            type(part): part for part in (engine, self._status, self.reloader, self.shutdown, audit)
        }
        self.control = ControlServer(settings.paths.socket, Feed(self._status), engine.clock, parts)
        self._notifier = Notifier(engine, settings.environ)
        self._tasks = Tasks()

    def request_reload(self) -> None:
        async def reload() -> None:
            with suppress(ConfigError):  # reported by the reloader
                await self.reloader.reload()

        if not self.stop_requested.is_set():
            self._tasks.spawn("reload", reload())

    def status(self) -> Status:
        return self._status.status()

    async def _start(self, early: AsyncExitStack, late: AsyncExitStack) -> None:
        """A shutdown unwinds `early` first, and then `late`, each in reverse order."""
        engine, paths, control = self.engine, self.settings.paths, self.control
        self.listeners.bind(late, control.serve)
        control.bind()
        late.push_async_callback(control.close)
        late.push_async_callback(self._notifier.close)
        early.push_async_callback(lambda: engine.shut_down(everything=self.shutdown.everything))
        await engine.recover()
        early.push_async_callback(engine.close_sources)
        self._apply(engine.config)
        self._notifier.config_loads()  # otherwise the daemon would not have started
        self._tick()
        await self.listeners.open(early, late)
        control.start()
        self._tasks.spawn("tick", self._tick_forever())
        self._tasks.spawn("watch", self.reloader.watch())
        early.push_async_callback(self._tasks.cancel)
        early.callback(self.stop_requested.set)
        log.info("ready", socket=paths.socket, webhooks=self.status().get("webhook_url"))

    def _apply(self, config: Config) -> None:
        if self.stop_requested.is_set():
            return
        for warning in config.warnings:
            log.warning("config warning", warning=warning)
        self.engine.apply(config, listening=self.listeners.webhooks is not None)
        self.listeners.reconfigure(config.server)

    async def _tick_forever(self) -> None:
        while True:
            await self.engine.clock.sleep(TICK_SECONDS)
            self._tick()
            with log.catch("a tick failed"):
                await self.control.restore()

    def _tick(self) -> None:
        for part in (self.engine, self.listeners, self._notifier):
            with log.catch("a tick failed"):
                part.tick()
