"""Reading the config again, when asked or when its files have changed and settled."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from harness import log
from harness.config.files import Fingerprint, fingerprint, read_text
from harness.config.loader import Loader
from harness.config.model import Config
from harness.config.problems import ConfigError, Problem
from harness.engine.engine import Engine
from harness.model.announcements import ConfigRejected, ConfigReloaded
from harness.paths import Paths

SETTLE_SECONDS = 0.5

Files = dict[Path, Fingerprint]


class Reloader:
    """Watches by `stat`, which follows every way of saving a file, symlink swaps included."""

    def __init__(
        self, paths: Paths, engine: Engine, loaded: Files, apply: Callable[[Config], None]
    ) -> None:
        self.errors: list[str] = []
        """Why the config on disk is not the one in force. Empty when it is."""
        self._paths = paths
        self._engine = engine
        self._loaded = loaded
        self._apply = apply
        self._lock = asyncio.Lock()

    @property
    def outdated(self) -> bool:
        """Whether the files have changed since they were last read."""
        return _fingerprints(self._loaded) != self._loaded

    async def reload(self, settled: Files | None = None) -> None:
        """Raises ConfigError, having changed nothing. The watcher passes the files it saw."""
        async with self._lock:
            loader = Loader(self._paths.config, required=self._paths.config_named)
            # On a thread, so that deliveries go on while a large config is read.
            outcome = await asyncio.to_thread(self._load, loader)
            if settled and any(_fingerprints(files) != files for files in (settled, loader.seen)):
                return  # they have changed again, which the watcher will see
            if isinstance(outcome, ConfigError):
                # Keep watching the files that a broken config no longer leads to.
                self._loaded = _fingerprints(self._loaded) | loader.seen
                self._reject(outcome.errors)
                raise outcome
            self._loaded, self.errors = loader.seen, []
            self._apply(outcome)
            log.info("config reloaded", harnesses=len(outcome.harnesses))
            self._engine.bus.publish(ConfigReloaded())

    async def watch(self) -> None:
        previous = self._loaded
        while True:
            await self._engine.clock.sleep(SETTLE_SECONDS)
            if not self._engine.config.daemon.watch_config:
                continue
            current = _fingerprints(self._loaded)
            if current == previous and current != self._loaded:
                with log.catch("a reload failed"), suppress(ConfigError):  # reported already
                    await self._reload_unless_blank(current)
            previous = current

    async def _reload_unless_blank(self, settled: Files) -> None:
        path = self._paths.config
        if self._engine.config == Config(path) or not _is_blank(path):
            await self.reload(settled)
            return
        self._loaded = settled
        reason = "the file is empty or missing, so the last config stands until `harness reload`"
        self._reject(self._config_error(reason).errors)

    def _load(self, loader: Loader) -> Config | ConfigError:
        try:
            return loader.load()
        except ConfigError as error:
            return error
        except Exception as error:
            log.fault("reading the config failed", error)
            return self._config_error("an internal error; see the daemon's log")

    def _config_error(self, reason: str) -> ConfigError:
        return ConfigError([Problem(str(self._paths.config), 1, "", "", reason)])

    def _reject(self, errors: list[str]) -> None:
        self.errors = errors
        for error in errors:
            log.error("config rejected", error=error)
        self._engine.bus.publish(ConfigRejected(errors))


def _fingerprints(paths: Iterable[Path]) -> Files:
    return {path: fingerprint(path) for path in paths}


def _is_blank(path: Path) -> bool:
    try:
        return not read_text(path).strip()
    except ValueError:
        return not path.exists()
