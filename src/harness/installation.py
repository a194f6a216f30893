"""How to start this installation of Harness as another process."""

import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = str(Path(__file__).parent.parent)
"""The folder that holds the `harness` package."""

# -E and -P leave out PYTHONPATH and the current folder. -S delays the site folders, so that ROOT
# comes before them. ROOT is named because a user's site folder cannot be found from another HOME.
_FLAGS = "-EPS"
_START = "import site, sys; sys.path.append(sys.argv.pop(1)); site.main(); import "


def harness_command(*args: str) -> list[str]:
    """The argv of `harness ARGS`, whatever PATH, PYTHONPATH and the current folder hold."""
    return [*module_command("harness.__main__"), *args]


def module_command(module: str) -> list[str]:
    """The argv of a process that imports one of our modules."""
    return [sys.executable, _FLAGS, "-c", _START + module, ROOT]


def resolve_harness(argv: Sequence[str]) -> list[str]:
    """In a command from the config, the program `harness` means this installation."""
    return harness_command(*argv[1:]) if argv[0] == "harness" else list(argv)
