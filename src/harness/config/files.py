"""Reading and writing the small text files that make up a config."""

import io
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dotenv.parser import parse_stream

from harness.model.units import MIB

MAX_FILE = 4 * MIB
MAX_BLANKS = 256
"""The most spaces in a row in an env file. dotenv needs quadratic time to read them."""
_TOO_MANY_BLANKS = re.compile(rf"(?<![^\S\n])[^\S\n]{{{MAX_BLANKS + 1}}}")
_MEANT_AS_TOML = re.compile(r"(?i)[^.].*\.toml(\.txt)?")

Fingerprint = tuple[object, ...] | None


def read_text(path: Path) -> str:
    """A file's text without its BOM. Raises ValueError, whose message never quotes the file."""
    try:
        status = path.stat()
        # Opening a FIFO would hang the daemon. /dev/null is allowed, as an empty file.
        if not stat.S_ISREG(status.st_mode) and str(path) != os.devnull:
            raise ValueError(f"{path} is not a regular file")
        if status.st_size > MAX_FILE:
            raise ValueError(f"{path} is over the limit of {MAX_FILE // MIB} MiB")
        text = path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path} holds NUL bytes; save it as UTF-8 text")
    return text


def read_prompt(path: Path) -> str:
    text = read_text(path)
    if not text.strip():
        raise ValueError(f"{path} is empty")
    return text


class Assignment(NamedTuple):
    line: int
    key: str
    value: str
    single_quoted: bool


def read_env(path: Path) -> dict[str, str]:
    """KEY=VALUE lines. Values are never expanded."""
    return {assignment.key: assignment.value for assignment in assignments(path)}


def assignments(path: Path) -> Iterator[Assignment]:
    text = io.StringIO(read_text(path), newline=None)
    if blanks := _TOO_MANY_BLANKS.search(text.getvalue()):
        line = blanks.string.count("\n", 0, blanks.start()) + 1
        raise ValueError(f"{path}:{line} has over {MAX_BLANKS} spaces in a row; remove them")
    for key, value, (written, line), malformed in parse_stream(text):
        leading_blanks = written.removesuffix(written.lstrip())
        line += leading_blanks.count("\n")
        if malformed or (key and (value is None or "=" in key)):
            raise ValueError(f"{path}:{line} is not a KEY=VALUE line; check its quotes")
        if key:
            single_quoted = written.partition("=")[2].lstrip().startswith("'")
            yield Assignment(line, key, value or "", single_quoted)


def drop_ins(folder: Path) -> list[Path]:
    # A name that starts with a dot may be an editor's lock file.
    names = (name for name in os.listdir(folder) if name.endswith(".toml") and name[0] != ".")
    return [folder / name for name in sorted(names)]


def misnamed_drop_ins(folder: Path) -> list[Path]:
    """Files such as `a.TOML` and `a.toml.txt`, which were probably meant as drop-ins."""
    meant = (path for path in folder.iterdir() if _MEANT_AS_TOML.fullmatch(path.name))
    return sorted(path for path in meant if path.suffix != ".toml")


def fingerprint(path: Path) -> Fingerprint:
    """A value that changes whenever the file does. For a folder, whenever a drop-in in it does."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return tuple((file, fingerprint(file)) for file in drop_ins(path) if not file.is_dir())
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def write_atomically(path: Path, data: bytes) -> None:
    """Replace a file's contents atomically, keeping its mode and any symlink that leads to it."""
    target = path.resolve()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            if target.exists():
                os.fchmod(descriptor, stat.S_IMODE(target.stat().st_mode))
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, target)
    finally:
        Path(temporary).unlink(missing_ok=True)
