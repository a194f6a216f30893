"""A source's own process, read line by line. It ends with the daemon, however the daemon ends."""

import asyncio
import os
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from harness import log
from harness.config.files import write_atomically
from harness.config.program_table import ProgramTable
from harness.config.shell_syntax import why_not_found
from harness.execution.process import Child
from harness.installation import resolve_harness
from harness.model.errors import CannotStart
from harness.model.masking import Masker, masks_for
from harness.model.secrets import find_secrets
from harness.model.units import KIB, MIB
from harness.protocol.logs import stderr_file, stderr_note
from harness.sources.source import SourceContext

MAX_LINE = MIB
KEPT_ERRORS = 64 * KIB
STOP_GRACE = 2
# The watchdog reads the program's process group, and then waits for a second line. If its input
# ends first, the daemon has been killed, so it ends the group.
_WATCHDOG = f"""read group; read dismissed && exit
kill -s TERM -- "-$group" && sleep {STOP_GRACE} && kill -s KILL -- "-$group"
"""


class LineTooLong(Exception):
    pass


class Program(Child):
    def __init__(self, reference: str, table: ProgramTable, context: SourceContext) -> None:
        super().__init__(context.clock)
        self._table = table
        self._context = context
        self._errors_file = stderr_file(context.store.state_folder, reference)
        self._errors = b""
        self._output = asyncio.StreamReader(MAX_LINE)
        self._in_long_line = False
        self._watchdog: asyncio.subprocess.Process | None = None
        self._writable = asyncio.Event()
        self._writable.set()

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
            stdin = PIPE if piped_input else DEVNULL
            await self.exec(resolve_harness(argv), env, cwd=folder, stdin=stdin)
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
        await self._writable.wait()
        if self.stdin and not self.stdin.is_closing():
            self.stdin.write(data)

    async def stop(self) -> None:
        """Close its input, then SIGTERM, then SIGKILL, going only as far as it takes."""
        try:
            if self.stdin:
                self.stdin.close()
                with suppress(TimeoutError):
                    async with self._clock.timeout(STOP_GRACE):
                        await self.wait()
            if self.pid:
                self.terminate(STOP_GRACE)
                await self.wait()
        finally:
            await self.close()
            if self._watchdog and self._watchdog.stdin:
                self._watchdog.stdin.close()
                await self._watchdog.wait()

    @property
    def ending(self) -> str:
        code = self.code or 0
        return f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"

    def explain(self, failure: str) -> str:
        """Add to `failure` the path of its stderr, which is not quoted as it may hold a secret."""
        if self._errors:
            with log.catch("cannot save a source's stderr", path=self._errors_file):
                secrets = find_secrets({**self._context.environ, **self._table.launch.env}.items())
                write_atomically(self._errors_file, Masker(masks_for(secrets)).mask(self._errors))
                return failure + stderr_note(self._errors_file)
        return failure

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        assert self._transport
        stdout = self._transport.get_pipe_transport(1)
        assert stdout
        self._output.set_transport(stdout)
        self._tell_watchdog(self.pid)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self._output.feed_data(data)
        else:
            self._errors = (self._errors + data)[-KEPT_ERRORS:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._output.feed_eof()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def process_exited(self) -> None:
        self.kill()  # what it left behind would keep its output open
        self._tell_watchdog("dismissed")
        super().process_exited()

    def _tell_watchdog(self, line: object) -> None:
        if self._watchdog and self._watchdog.stdin:
            self._watchdog.stdin.write(f"{line}\n".encode())
