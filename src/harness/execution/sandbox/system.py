"""The parts of the system that every sandbox sees."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Not all of /etc, where even a file that everyone may read can hold a registry's password.
_SETTINGS = (
    *("alternatives", "fonts", "hosts", "ld.so.cache", "localtime", "mime.types"),
    *("nsswitch.conf", "os-release", "protocols", "services", "terminfo"),
    *("ca-certificates", "crypto-policies", "pki/ca-trust", "pki/tls/cert.pem", "pki/tls/certs"),
    *("ssl/cert.pem", "ssl/certs", "ssl/openssl.cnf", "pki/java", "pki/tls/openssl.cnf"),
    *("debian_version", "locale.alias", "timezone", "maven/m2.conf", "maven/logging", "m2.conf"),
)
# What distributions move out of a package's own folder, and that it cannot work without.
_PACKAGE_SETTINGS = (
    *("java*", "jvm*", "groovy", "scala*", "clojure", "python*", "pypy*", "perl", "php*", "R"),
    *("mono", "dotnet", "erlang", "ghc*", "ocaml*", "julia", "lua*", "tcltk", "fpc*", "clang*"),
    *("chromium*", "firefox*", "ImageMagick*", "ghostscript", "libreoffice", "matplotlibrc"),
    *("texmf", "texlive", "groff", "papersize", "libpaper.d", "sgml", "xml", "magic*", "emacs"),
)


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


class System:
    def __init__(self, etc: Path = Path("/etc")) -> None:
        self._packages = [
            etc / name
            for name in sorted(os.listdir(etc))
            if any(fnmatchcase(name, pattern) for pattern in _PACKAGE_SETTINGS)
        ]
        self.paths = [*map(Path, _PROGRAMS), *(etc / name for name in _SETTINGS), *self._packages]

    def mounts(self) -> Iterator[str]:
        for path in map(str, self.paths):
            if os.path.dirname(path) == "/" and os.path.islink(path):
                yield from ("--symlink", os.readlink(path), path)
            elif os.path.exists(path):
                yield from ("--ro-bind", path, path)

    def secrets(self) -> Iterator[Path]:
        """The packages' settings that not every user may read. A daemon that is root could."""
        for path in self._packages:
            yield from _not_for_everyone(str(path))


def _not_for_everyone(path: str) -> Iterator[Path]:
    with suppress(OSError):
        mode = os.lstat(path).st_mode
        if not mode & stat.S_IROTH:
            yield Path(path)
        elif stat.S_ISDIR(mode):
            for name in os.listdir(path):
                yield from _not_for_everyone(f"{path}/{name}")
