"""Reading the config again, when asked or when its files have changed and settled."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from harness import log
from harness.config.files import Fingerprint, fingerprint, read_text
from harness.config.loader import Loader
from harness.config.model import Config
from harness.config.problems import ConfigError
from harness.daemon.engine import Engine
from harness.places import Places

STILL_SECONDS = 0.5


class Reloader:
    """Watches by `stat`, which follows every way of saving a file, symlink swaps included."""

    def __init__(
        self,
        places: Places,
        engine: Engine,
        loaded: dict[Path, Fingerprint],
        apply: Callable[[Config], None],
    ) -> None:
        self.errors: list[str] = []
        """Why the config on disk is not the one in force. Empty when it is."""
        self._places = places
        self._engine = engine
        self._loaded = loaded
        self._apply = apply
        self._one_at_a_time = asyncio.Lock()

    async def reload(self, *, watched: bool = False) -> None:
        """Raises ConfigError, having changed nothing."""
        async with self._one_at_a_time:
            loader = Loader(self._places.config, required=self._places.config_named)
            try:
                # On a thread, so that deliveries go on while a large config is read.
                outcome: Config | ConfigError = await asyncio.to_thread(loader.load)
            except ConfigError as error:
                outcome = error
            if watched and _look(loader.seen) != loader.seen:
                return  # written to as it was read; the watch comes round again
            if isinstance(outcome, ConfigError):
                # A broken file hides those that it names, and they still matter.
                self._loaded = _look(self._loaded) | loader.seen
                self._reject(outcome.errors)
                raise outcome
            self._loaded, self.errors = loader.seen, []
            self._apply(outcome)
            log.info("config reloaded", harnesses=len(outcome.harnesses))
            self._engine.bus.publish("config_reloaded")

    async def watch(self) -> None:
        previous = self._loaded
        while True:
            await self._engine.clock.sleep(STILL_SECONDS)
            if not self._engine.config.daemon.watch_config:
                continue
            current = _look(self._loaded)
            if current == previous and current != self._loaded:
                with log.contained("a reload failed"), suppress(ConfigError):  # reported already
                    await self._take_up_change()
            previous = current

    async def _take_up_change(self) -> None:
        if not _is_blank(path := self._places.config):
            await self.reload(watched=True)
            return
        self._loaded = _look(self._loaded)
        reason = "the file is empty or missing, so the last config stands until `harness reload`"
        self._reject([f"{path}:1: {reason}"])

    def _reject(self, errors: list[str]) -> None:
        self.errors = errors
        for error in errors:
            log.error("config rejected", error=error)
        self._engine.bus.publish("config_rejected", errors=errors)


def _look(paths: Iterable[Path]) -> dict[Path, Fingerprint]:
    return {path: fingerprint(path) for path in paths}


def _is_blank(path: Path) -> bool:
    try:
        return not read_text(path).strip()
    except ValueError:
        return not path.exists()
