"""A command, and the PTY that it is started on."""

import errno
import os
import shutil
import termios
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from harness.execution.write_buffer import Selector, WriteBuffer
from harness.model.errors import CannotStart
from harness.model.units import KIB, MIB
from harness.paths import StrPath

STOP_GRACE = 10
SWEEP_INTERVAL = 0.05
"""How often to look for leftover processes. They may not be our children, so no signal comes."""
MAX_UNREAD_INPUT = 16 * MIB
_READ_SIZE = 64 * KIB
# A session leader gets its controlling terminal by opening it, and `preexec_fn` is unsafe here.
_OPEN_TERMINAL = ("/bin/sh", "-c", 'exec "$@" <>"$0"')


class Command(NamedTuple):
    argv: Sequence[str]
    cwd: StrPath
    env: Mapping[str, str]
    stdin: StrPath | None = None
    interactive: bool = False
    """The PTY is then its stdin and controlling terminal, too."""
    pass_fds: Sequence[int] = ()
    if_missing: str | None = None
    """The likely reason to give if its program is not found."""
    max_tasks: int = 0
    """In a sandbox, how many processes and threads it may have."""


def find_program(command: Command) -> str:
    """The file that `command` would run. Raises CannotStart if there is none."""
    program, search_path = command.argv[0], command.env.get("PATH", os.defpath)
    if not os.path.isdir(command.cwd):
        raise CannotStart(f"workdir {command.cwd} does not exist or is not a folder")
    if "/" in program:
        found = shutil.which(path := os.path.join(command.cwd, program))
        missing = f"{os.path.normpath(path)} was not found or is not executable"
    else:
        found = shutil.which(program, path=search_path)
        missing = f"{program} was not found on the daemon's PATH"
    if found:
        return os.path.abspath(found)
    raise CannotStart(f"{program} was not found: {why}" if (why := command.if_missing) else missing)


class Terminal:
    def __init__(self, loop: Selector) -> None:
        self._loop = loop
        self._pty_fds: tuple[int, int] | None = None
        self._keys: WriteBuffer | None = None

    def open(self) -> tuple[int, int]:
        """Our end and the child's. Calling it early saves time at the start. Raises OSError."""
        if self._pty_fds is None:
            # The child's end stays open here too: macOS discards unread output once it is closed.
            self._pty_fds = ours, theirs = os.openpty()
            os.set_blocking(ours, False)
            termios.tcsetwinsize(theirs, (40, 120))
            _set_newline_translation(theirs, on=False)
        return self._pty_fds

    @contextmanager
    def launching(
        self, command: Command, on_output: Callable[[bytes], None]
    ) -> Iterator[tuple[Sequence[str], dict[str, Any]]]:
        """Yields the argv and `Popen` options, to a block that spawns them in a new session.

        Raises CannotStart, also if the block fails.
        """
        program, argv = find_program(command), command.argv
        try:
            ours, theirs = self.open()
            if command.interactive:
                _set_newline_translation(theirs, on=True)
                argv = [*_OPEN_TERMINAL, os.ttyname(theirs), program, *argv[1:]]
                program = argv[0]
            with open(command.stdin or os.devnull, "rb", 0) as stdin:
                options = {"executable": program, "cwd": command.cwd, "pass_fds": command.pass_fds}
                yield argv, options | {"stdin": stdin, "stdout": theirs, "stderr": theirs}
        except OSError as error:
            self.close()
            raise CannotStart(f"cannot start {command.argv[0]}: {_explain(error)}") from error
        self._on_output = on_output
        self._keys = WriteBuffer(ours, self._loop)
        self._loop.add_reader(ours, lambda: self._read(ours))

    def type(self, keys: bytes) -> None:
        if self._keys and self._keys.size < MAX_UNREAD_INPUT:
            self._keys.write(keys)

    def resize(self, rows: int, columns: int) -> None:
        if self._pty_fds:
            termios.tcsetwinsize(self._pty_fds[0], (rows, columns))

    def close(self) -> None:
        """Pass on any unread output, and close. The terminal can be opened again."""
        if self._pty_fds is None:
            return
        ours, theirs = self._pty_fds
        # Bounded, as a child that was left behind may never stop writing.
        for _ in range(256 if self._keys else 0):
            if not self._read(ours):
                break
        self._pty_fds = self._keys = None
        self._loop.remove_reader(ours)
        self._loop.remove_writer(ours)
        os.close(ours)
        os.close(theirs)

    def _read(self, ours: int) -> bool:
        try:
            data = os.read(ours, _READ_SIZE)
        except BlockingIOError:
            return False
        except OSError:  # it has been hung up
            data = b""
        if data:
            self._on_output(data)
        else:
            self._loop.remove_reader(ours)
        return bool(data)


def _set_newline_translation(terminal: int, *, on: bool) -> None:
    """With it off, a log holds the bytes that were written, with no CR put before each LF."""
    modes = termios.tcgetattr(terminal)
    modes[1] = modes[1] | termios.OPOST if on else modes[1] & ~termios.OPOST
    termios.tcsetattr(terminal, termios.TCSANOW, modes)


def _explain(error: OSError) -> str:
    return {
        errno.ENOENT: "the interpreter on its #! line was not found; does the file have CRLF ends?",
        errno.ENOEXEC: "it is neither a program nor a script with a #! line",
        errno.E2BIG: "an argument or the environment is too long",
    }.get(error.errno or 0, str(error.strerror))
