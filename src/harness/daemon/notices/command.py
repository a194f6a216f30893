"""Running the operator's command with each notice on its stdin."""

import asyncio
import json
from collections.abc import Mapping
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from harness import log
from harness.clock import Clock
from harness.execution.process import Child
from harness.model.records import Json
from harness.tasks import Tasks

TIMEOUT = 30
RETRY_WAITS = (10, 60, 600, 3600)
"""What broke a run, such as the network, often breaks the command too."""
MAX_AT_ONCE = 8
MAX_WAITING = 256
SHUTDOWN_TIMEOUT = 2


class NotifyCommand:
    def __init__(self, environ: Mapping[str, str], clock: Clock) -> None:
        self._environ = environ
        self._clock = clock
        self._tasks = Tasks()
        self._slots = asyncio.Semaphore(MAX_AT_ONCE)

    def send(self, argv: list[str], notice: Json) -> None:
        if len(self._tasks) < MAX_WAITING:
            self._tasks.spawn("notify", self._run(argv, notice))
        else:
            log.warning("a notice was dropped: too many are waiting", notice=notice["type"])

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._tasks.join(), SHUTDOWN_TIMEOUT)
        await self._tasks.cancel()

    async def _run(self, argv: list[str], notice: Json) -> None:
        waits = iter(RETRY_WAITS)
        while problem := await self._try_once(argv, notice):
            wait = next(waits, None)
            log.warning("the notifier failed", notice=notice["type"], error=problem, retry_in=wait)
            if wait is None:
                return
            await self._clock.sleep(wait)

    async def _try_once(self, argv: list[str], notice: Json) -> str | None:
        async with self._slots:
            try:
                return await self._deliver(argv, json.dumps(notice).encode() + b"\n")
            except TimeoutError:
                return f"killed after {TIMEOUT} s"
            except OSError as error:
                return f"cannot start {argv[0]}: {error.strerror}"

    async def _deliver(self, argv: list[str], notice: bytes) -> str | None:
        child = Child(self._clock)
        try:
            await child.exec(argv, self._environ, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL)
            assert child.stdin
            child.stdin.write(notice)
            child.stdin.close()
            async with self._clock.timeout(TIMEOUT):
                code = await child.wait()
        finally:
            await child.close()
        return f"exit {code}" if code else None
