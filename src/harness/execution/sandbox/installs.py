"""Which files a program needs, so that a sandbox can show those and no others."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Not all of /etc: a daemon that runs as root owns the secrets there.
_SETTINGS = (
    *("alternatives", "fonts", "hosts", "ld.so.cache", "localtime", "mime.types"),
    *("nsswitch.conf", "os-release", "protocols", "services", "terminfo"),
    *("ca-certificates", "crypto-policies", "pki/ca-trust", "pki/tls/cert.pem", "pki/tls/certs"),
    *("ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf"),
)
SYSTEM = (
    *map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")),
    *(Path("/etc", name) for name in _SETTINGS),
)


class Install(NamedTuple):
    paths: list[Path]
    links: dict[Path, Path]
    """The names that it is called by, and the files that they lead to."""


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def install_of(program: str, search_path: str, untrusted: Sequence[Path]) -> Install:
    """A program's own files, and its interpreter's.

    Nothing is learned from the folders in `untrusted`: a link or a #! line that a run has left
    there must not choose what the next run sees.
    """
    install, untrusted = Install([], {}), [folder.resolve() for folder in untrusted]
    name: str | None = program
    while name and (found := shutil.which(name, path=search_path)) and os.path.isabs(found):
        names = list(_link_chain(Path(found)))
        if any(is_within(step.parent.resolve(), untrusted) for step in names):
            break
        if (real := names[-1].resolve()) in install.paths:
            break
        install.paths.extend(_package(real) if name is program else _runtime(names[0], real))
        install.paths.append(real)
        install.links.update({step: real for step in names if step != real})
        name = _interpreter(real)
    return install


def _link_chain(path: Path) -> Iterator[Path]:
    """`path`, and each link's target in turn."""
    yield path
    while path.is_symlink():
        yield (path := Path(os.path.normpath(path.parent.resolve() / path.readlink())))


def _package(program: Path) -> list[Path]:
    """What npm installed needs the packages beside it. Other programs are one file."""
    return [folder for folder in program.parents if folder.name == "node_modules"][-1:]


def _runtime(*interpreters: Path) -> list[Path]:
    """The libraries that go with PREFIX/bin/node, or with a virtual environment's Python."""
    prefixes = (path.parents[1] for path in interpreters if path.parent.name == "bin")
    parts = (prefix / name for prefix in prefixes for name in ("lib", "pyvenv.cfg"))
    return [part for part in parts if part.exists()]


def _interpreter(script: Path) -> str | None:
    with suppress(OSError), open(script, "rb") as file:
        line = file.readline(256)
        words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
        names = (word for word in words if Path(word).name != "env" and word[0] != "-")
        return next((name for name in names if "=" not in name), None)
    return None
