"""Which files a program needs, so that a sandbox can show those and no others."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness.execution.sandbox.system import is_within

_MAX_WRAPPER_BYTES = 16_384
_SHELLS = ("sh", "bash", "dash", "zsh")
_RUNTIME = re.compile(r"(python|pypy|node)[\d.]*")
# The quotes are pip's, in a script whose interpreter's path is too long for a #! line.
_EXEC = re.compile(r"^\s*(?:exec|'''exec')\s(.*)", re.MULTILINE)
_OWN_FOLDER = re.compile(r"""\$\{?basedir\}?|\$\(dirname (-- )?("\$0"|"\$\(realpath.*?\)")\)""")
_HOME = re.compile(r"\$\{?HOME\b\}?")
_VERSION_MANAGER_PARTS = (
    *("bin", "lib", "libexec", "shims", "plugins", "pyenv.d", "nodenv.d"),
    *("version", "versions", "installs", "tools"),
)


class Install:
    """A program's own files, and those of whatever it hands over to.

    Nothing is learned from the folders in `untrusted`: a link or a script that a run has left
    there must not choose what the next run sees.
    """

    def __init__(
        self, program: str, search_path: str, home: Path, untrusted: Sequence[Path]
    ) -> None:
        self.paths: list[Path] = []
        self.links: dict[Path, Path] = {}
        """The names that it is called by, and the files that they lead to."""
        self._search_path = search_path
        self._home = home
        self._untrusted = [folder.resolve() for folder in untrusted]
        self._seen: set[Path] = set()
        self._add_program(program)

    def _add_program(self, name: str, *, is_interpreter: bool = False) -> None:
        if (found := shutil.which(name, path=self._search_path)) and os.path.isabs(found):
            self._add_file(Path(os.path.normpath(found)), is_interpreter=is_interpreter)

    def _add_file(self, path: Path, *, is_interpreter: bool = False) -> None:
        names = list(_link_chain(path))
        is_untrusted = any(is_within(name.parent.resolve(), self._untrusted) for name in names)
        if is_untrusted or path in self._seen:
            return
        self._seen.add(path)
        real = names[-1].resolve()
        folders = [*_packages(real), *self._version_manager(path, real)]
        if is_interpreter or _RUNTIME.fullmatch(real.name):
            folders += [*_libraries(path), *_libraries(real)]
        self.paths += [*filter(os.path.exists, folders), real]
        self.links |= {name: real for name in names if name != real}
        self._follow_script(path, real)

    def _follow_script(self, path: Path, real: Path) -> None:
        text = _script_text(real)
        if not (interpreter := _interpreter(text)):
            return
        self._add_program(interpreter, is_interpreter=True)
        if Path(interpreter).name in _SHELLS:
            for program, *arguments in self._exec_lines(text, path.parent):
                self._add_program(program)
                for module in (Path(os.path.normpath(argument)) for argument in arguments):
                    if module.is_absolute() and _packages(module) and os.path.isfile(module):
                        self._add_file(module)
        elif real.parent == self._home / ".local/bin":  # as `pip install --user` leaves it
            self.paths += self._home.glob(".local/lib/python*/site-packages")

    def _exec_lines(self, wrapper: str, folder: Path) -> Iterator[list[str]]:
        for line in _EXEC.findall(wrapper):
            line = _OWN_FOLDER.sub(lambda _: str(folder), line)
            line = _HOME.sub(lambda _: str(self._home), line)
            with suppress(ValueError):
                if words := shlex.split(line):
                    yield words

    def _version_manager(self, path: Path, real: Path) -> list[Path]:
        """pyenv, nodenv, asdf, mise and Volta put a shim on the PATH, which picks a version."""
        if path.parent.name != "shims" and real.name != "volta-shim":
            return []
        parts = [path.parents[1] / name for name in _VERSION_MANAGER_PARTS]
        return [*parts, self._home / ".tool-versions"]


def _link_chain(path: Path) -> Iterator[Path]:
    """`path`, and each link's target in turn."""
    yield path
    while path.is_symlink():
        yield (path := Path(os.path.normpath(path.parent.resolve() / path.readlink())))


def _packages(program: Path) -> list[Path]:
    """What npm, pnpm, Yarn, Bun, Homebrew or conda installed needs the packages beside it."""
    for folder in reversed(program.parents):
        if folder.name in ("node_modules", ".pnpm"):
            return [folder]
        if folder.name == "Cellar":
            return [folder, folder.with_name("opt"), folder.with_name("lib")]
    is_from_conda = os.path.isdir(program.parent.parent / "conda-meta")
    return _libraries(program) if is_from_conda else []


def _libraries(program: Path) -> list[Path]:
    """Those that go with PREFIX/bin/node, or with a virtual environment's Python."""
    names = ("lib", "lib64", "pyvenv.cfg") if program.parent.name == "bin" else ()
    return [program.parents[1] / name for name in names]


def _script_text(path: Path) -> str:
    with suppress(OSError), open(path, "rb") as file:
        if file.read(2) == b"#!":
            return os.fsdecode(file.read(_MAX_WRAPPER_BYTES))
    return ""


def _interpreter(script: str) -> str | None:
    words = script.partition("\n")[0].split()
    names = (word for word in words if Path(word).name != "env" and word[0] != "-")
    return next((name for name in names if "=" not in name), None)
