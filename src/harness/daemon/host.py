"""What a daemon needs from the machine: a locked state folder, a socket, a zone and descriptors."""

import fcntl
import os
import resource
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import tzinfo
from pathlib import Path

import tzlocal

from harness.model.errors import CannotStart
from harness.model.zones import posix_zone
from harness.paths import private_opener

WANTED_DESCRIPTORS = 8192


class AlreadyRunning(CannotStart):
    code = "already_running"


@contextmanager
def locked(state: Path, socket_path: Path) -> Iterator[None]:
    """Hold the state folder's lock. The kernel frees it however the daemon ends."""
    with ExitStack() as stack:
        try:
            state.mkdir(mode=0o700, parents=True, exist_ok=True)
            state.chmod(0o700)
            lock = stack.enter_context(open(state / "daemon.lock", "a+b", 0, opener=private_opener))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            owner = os.fsdecode(os.pread(lock.fileno(), 4096, 0)).strip()
            raise AlreadyRunning(
                f"a daemon is already running ({owner or 'just starting'}) and owns {state}"
            ) from None
        except OSError as error:
            raise CannotStart(f"cannot use the state folder {state}: {error.strerror}") from error
        with suppress(OSError):  # written only for the error message above
            lock.truncate(0)
            lock.write(os.fsencode(f"pid {os.getpid()}, --socket {socket_path}\n"))
        yield


def local_zone() -> tzinfo:
    try:
        return tzlocal.get_localzone()
    except (LookupError, ValueError, OSError) as error:
        with suppress(ValueError):
            return posix_zone(os.environ.get("TZ", "").removeprefix(":"))
        raise CannotStart('cannot tell the local time zone; set TZ to a name like "UTC"') from error


def raise_descriptor_limit() -> None:
    """The usual 256 or 1,024 would run out before the listener's own cap on connections."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(WANTED_DESCRIPTORS, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class ControlSocket:
    """The control socket's file, and whether it is still ours."""

    def __init__(self, path: Path) -> None:
        """Raises CannotStart."""
        self.listener = socket.socket(socket.AF_UNIX)
        self._path = path
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if path.is_socket():
                _remove_if_stale(path)
            self.listener.bind(str(path))
            path.chmod(0o600)  # before it listens, so nobody else can have connected
            self._file = path.stat()
        except BaseException as error:
            self.listener.close()
            if isinstance(error, OSError):
                reason = f"{error.strerror or error}; choose another with --socket"
                raise CannotStart(f"cannot create the socket {path}: {reason}") from error
            raise

    @property
    def is_in_place(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(self._path.stat(), self._file)
        return False

    def remove(self) -> None:
        """Do this before closing the listener, which keeps the file's inode from being reused."""
        if self.is_in_place:
            with suppress(OSError):  # the next daemon clears a stale socket
                self._path.unlink()


def _remove_if_stale(path: Path) -> None:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
    raise AlreadyRunning(f"another daemon is already listening on {path}")
