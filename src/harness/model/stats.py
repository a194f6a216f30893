"""Sums over runs, and over the findings that they posted."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from harness.model.records import NOT_RUNS

Grouping = Literal["day", "harness", "model", "repository"]

UNKNOWN = "unknown"
"""The outcome of a record that was pruned, or the cause of one that failed, before format 3."""


@dataclass
class Sums:
    outcomes: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)
    findings: Counter[str] = field(default_factory=Counter)
    """By state."""
    amounts: Counter[str] = field(default_factory=Counter)
    """By the names in `AMOUNTS`, in store/stats.py."""

    @property
    def runs(self) -> int:
        return sum(count for outcome, count in self.outcomes.items() if outcome not in NOT_RUNS)

    def add(self, other: "Sums") -> None:
        self.outcomes.update(other.outcomes)
        self.causes.update(other.causes)
        self.findings.update(other.findings)
        self.amounts.update(other.amounts)
