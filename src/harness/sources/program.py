"""A source's own process, read line by line. It ends with the daemon, however the daemon ends."""

import asyncio
import os
import signal
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import cast

from harness import log
from harness.config.files import write_atomically
from harness.config.program_table import ProgramTable
from harness.config.shell_habits import why_not_found
from harness.installation import resolve_harness
from harness.model.errors import CannotStart
from harness.model.units import KIB, MIB
from harness.sources.source import SourceContext

MAX_LINE = MIB
KEPT_ERRORS = 64 * KIB
STOP_GRACE = 2
# It reads the program's process group, and then waits for a line that dismisses it. If its input
# ends first, the daemon has been killed.
_WATCHDOG = f"""read group; read dismissed && exit
kill -s TERM -- "-$group" && sleep {STOP_GRACE} && kill -s KILL -- "-$group"
"""


class LineTooLong(Exception):
    pass


class Program(asyncio.SubprocessProtocol):
    def __init__(self, reference: str, table: ProgramTable, context: SourceContext) -> None:
        self._table = table
        self._context = context
        self._errors_file = context.state_folder / "sources" / f"{reference}.stderr"
        self._errors = b""
        self._output = asyncio.StreamReader(MAX_LINE)
        self._in_long_line = False
        self._watchdog: asyncio.subprocess.Process | None = None
        self._transport: asyncio.SubprocessTransport | None = None
        self._input: asyncio.WriteTransport | None = None
        self._has_room = asyncio.Event()
        self._exited = asyncio.Event()
        self._closed = asyncio.Event()
        self.code: int | None = None
        """Its exit code, or minus the signal that ended it."""

    async def start(self, *, piped_input: bool = False, **variables: str) -> None:
        """Raises CannotStart. Call `stop` afterwards, whatever came of it."""
        argv, folder, env = self._table.launch
        env = {**self._context.environ, **env, **variables, "PWD": str(folder)}
        try:
            self._watchdog = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _WATCHDOG),
                env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                start_new_session=True,
            )
            await asyncio.get_running_loop().subprocess_exec(
                lambda: self,
                *map(_utf8, resolve_harness(argv)),
                cwd=folder,
                env={_utf8(name): _utf8(value) for name, value in env.items()},
                stdin=PIPE if piped_input else DEVNULL,
                start_new_session=True,
            )
        except OSError as error:
            why = why_not_found(argv[0], self._table.env_files) or error.strerror
            raise CannotStart(f"cannot start {argv[0]}: {why}") from None

    async def read_line(self) -> bytes:
        """Empty once its output has ended. A line past the limit is skipped, with LineTooLong."""
        while True:
            try:
                line = await self._output.readuntil()
            except asyncio.IncompleteReadError as end:
                line = end.partial
            except asyncio.LimitOverrunError as overrun:
                self._in_long_line = True
                await self._output.readexactly(overrun.consumed)
                continue
            if self._in_long_line:
                self._in_long_line = False
                raise LineTooLong(f"it is over {MAX_LINE // MIB} MiB")
            return line

    async def write(self, data: bytes) -> None:
        await self._has_room.wait()
        if self._input and not self._input.is_closing():
            self._input.write(data)

    async def wait(self) -> None:
        await self._exited.wait()

    async def stop(self) -> None:
        """Close its input, then SIGTERM, then SIGKILL, going only as far as it takes."""
        try:
            if self._input:
                self._input.close()
                await self._wait_briefly()
            if self._transport:
                self._signal(signal.SIGTERM)
                await self._wait_briefly()
        finally:
            self._signal(signal.SIGKILL)
            await self._release()

    @property
    def ending(self) -> str:
        code = self.code or 0
        return f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"

    def explain(self, failure: str) -> str:
        """`failure`, and where its stderr is now. That may hold a secret, so it is not quoted."""
        if self._errors:
            with log.contained("cannot save a source's stderr", path=self._errors_file):
                write_atomically(self._errors_file, self._errors)
                return f"{failure}; its stderr is in {self._errors_file}"
        return failure

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)
        self._input = cast(asyncio.WriteTransport | None, self._transport.get_pipe_transport(0))
        self._output.set_transport(
            cast(asyncio.BaseTransport, self._transport.get_pipe_transport(1))
        )
        self._has_room.set()
        self._tell_watchdog(self._transport.get_pid())

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self._output.feed_data(data)
        else:
            self._errors = (self._errors + data)[-KEPT_ERRORS:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._output.feed_eof()

    def pause_writing(self) -> None:
        self._has_room.clear()

    def resume_writing(self) -> None:
        self._has_room.set()

    def process_exited(self) -> None:
        assert self._transport
        self._signal(signal.SIGKILL)  # what it left behind would keep its output open
        self.code = self._transport.get_returncode()
        self._tell_watchdog("dismissed")
        self._exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()

    async def _wait_briefly(self) -> None:
        with suppress(TimeoutError):
            async with self._context.clock.timeout(STOP_GRACE):
                await self.wait()

    async def _release(self) -> None:
        if self._transport:
            await self._exited.wait()
            self._transport.close()
            await self._closed.wait()
        if self._watchdog and self._watchdog.stdin:
            self._watchdog.stdin.close()
            await self._watchdog.wait()

    def _tell_watchdog(self, line: object) -> None:
        if self._watchdog and self._watchdog.stdin:
            self._watchdog.stdin.write(f"{line}\n".encode())

    def _signal(self, number: int) -> None:
        # Once it has exited, its group's ID may become another's.
        if self._transport and self.code is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._transport.get_pid(), number)


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
