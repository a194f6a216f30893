"""What can be wrong with a config, and where."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple, Self

from harness.model.errors import HarnessError, suggestion
from harness.model.text import one_line

MAX_COMPARISONS = 10_000


class Problem(NamedTuple):
    file: str
    line: int
    table: str
    key: str
    reason: str

    def __str__(self) -> str:
        parts = (
            f"{self.file}:{self.line}",
            one_line(self.table, 200),
            one_line(self.key, 200),
            self.reason,
        )
        return one_line(": ".join(part for part in parts if part))


class Hints:
    """The "did you mean" for names in a config. It gives up before a large config becomes slow."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._comparisons = 0

    def suggest(self, word: str) -> str:
        self._comparisons += len(self._names)
        return suggestion(word, self._names) if self._comparisons <= MAX_COMPARISONS else ""


class ConfigError(HarnessError):
    """A config was refused. `errors` holds one `FILE:LINE: table: key: reason` for each problem."""

    code = "invalid_config"

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        self.errors = [str(problem) for problem in self.problems]
        super().__init__("\n".join(self.errors))

    @classmethod
    def in_file(cls, path: Path, reason: str, line: int = 1) -> Self:
        """One problem that belongs to no table."""
        return cls([Problem(str(path), line, "", "", reason)])
