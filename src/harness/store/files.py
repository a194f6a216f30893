"""Writing, reading and removing files in the state folder, which runs may have tampered with."""

import errno
import os
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.model.errors import Unavailable


def write_private(path: Path, data: bytes) -> None:
    """Uses no file object, since making one would delay a run's start."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def link_or_copy(source: Path, target: Path) -> None:
    """`jobs/` may be on a disk of its own, and some file systems have no links."""
    target.unlink(missing_ok=True)  # it may be a link itself, which must not be written through
    try:
        os.link(source, target)
    except OSError:
        write_private(target, source.read_bytes())


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"cannot write to {folder}: {error.strerror}") from error


def read_untrusted(path: Path, limit: int, offset: int = 0) -> bytes:
    """Up to `limit` bytes of a file that a run could have replaced with a symlink or a pipe.

    Raises OSError unless it is a regular file.
    """
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        return os.pread(descriptor, limit, offset)
    finally:
        os.close(descriptor)


def remove_tree(*roots: Path) -> None:
    """Raises OSError. `shutil.rmtree` would recurse, and so fail on a deep tree."""
    if _command_fails("rm", "-rf", "--", *roots):
        # A tool such as Go's leaves read-only folders.
        _command_fails(
            "chmod", "-R", "--", "u+rwX", *(root for root in roots if not root.is_symlink())
        )
        if _command_fails("rm", "-rf", "--", *roots):
            raise OSError(errno.ENOTEMPTY, "some of it cannot be removed", str(roots[0]))


def _command_fails(*argv: str | Path) -> bool:
    return bool(subprocess.call(argv, env={"PATH": os.defpath}, stderr=subprocess.DEVNULL))
