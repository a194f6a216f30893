"""What a daemon needs from the machine: sole use of a state folder, a zone, and descriptors."""

import fcntl
import os
import resource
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
def locked(state: Path, socket: Path) -> Iterator[None]:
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
            lock.write(os.fsencode(f"pid {os.getpid()}, --socket {socket}\n"))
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
