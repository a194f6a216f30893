"""What `harness stats` and the cockpit's Stats screen both make of the figures."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from harness.model.records import FAILURES, Outcome
from harness.protocol import messages as m


class RunCounts(NamedTuple):
    succeeded: int
    failed: int
    other: int


def run_counts(figures: m.Figures) -> RunCounts:
    outcomes = figures["outcomes"]
    succeeded = outcomes.get(Outcome.SUCCESS, 0)
    failed = sum(outcomes.get(outcome, 0) for outcome in FAILURES)
    return RunCounts(succeeded, failed, figures["runs"] - succeeded - failed)


def stacked(parts: Sequence[float], most: float, length: int) -> list[int]:
    """The cells that each part gets in a bar that is `length` long at `most`.

    A small part takes one from the largest, so that one failure among many still shows.
    """
    if not any(parts):
        return [0] * len(parts)
    edges = [round(length * edge / most) for edge in accumulate(parts, initial=0)]
    cells = [end - start for start, end in pairwise(edges)]
    for index, part in enumerate(parts):
        if part and not cells[index]:
            if max(cells) > 1:
                cells[cells.index(max(cells))] -= 1
            cells[index] = int(sum(cells) < length)
    return cells
