"""A table's columns, and how they share its width."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from textual.content import Content

from harness_tui.text import text

Row = TypeVar("Row")

GAP, WIDEST_GAP = 2, 4
NARROWEST, COMFORTABLE = 6, 56
OPTIONAL = 4
"""A column with at least this `drop` is hidden if that gives permanent ones COMFORTABLE width."""


@dataclass(frozen=True, eq=False)
class Column(Generic[Row]):
    title: str
    value: Callable[[Row], Content | str | int | None]
    style: str = ""
    """For a value that is not styled already."""
    min_width: int | None = None
    """The width that it may be truncated to. With None, it is never truncated."""
    drop: int = 0
    """When the columns do not fit, the highest number is dropped first. 0 is permanent."""
    right: bool = False
    """Whether it is aligned to the right."""
    searched: bool = False
    """Whether filters match on it."""

    def cell(self, row: Row) -> Content:
        value = self.value(row)
        return value if isinstance(value, Content) else text(value, self.style)


def fit(
    columns: Sequence[Column[Row]],
    wanted: Sequence[int],
    room: int,
    keep: Container[Column[Row]] = (),
) -> tuple[dict[Column[Row], int], int]:
    """The width of each column that is shown, and the gap between them.

    `wanted` is the width of each column's content. One that has no content is left out, and
    one in `keep` never is.
    """
    full_widths = {c: max(n, len(c.title)) for c, n in zip(columns, wanted, strict=True) if n}
    widths = {
        column: min(width, column.min_width or width) for column, width in full_widths.items()
    }

    shortfall = sum(
        max(0, min(full_widths[c], COMFORTABLE) - widths[c]) for c in widths if not c.drop
    )

    def left_over() -> int:
        return room - sum(widths.values()) - GAP * (len(widths) - 1)

    for column in sorted(widths, key=lambda column: -column.drop):
        needed = shortfall if column.drop >= OPTIONAL else 0
        if column.drop and column not in keep and left_over() < needed:
            del widths[column]
    while left_over() < 0 and (
        wide := [c for c in widths if c.min_width and widths[c] > NARROWEST]
    ):
        widths[max(wide, key=widths.__getitem__)] -= 1
    for _ in range(left_over()):
        if cut := [column for column in widths if widths[column] < full_widths[column]]:
            # Widen the permanent columns first.
            widths[min(cut, key=lambda column: (bool(column.drop), widths[column]))] += 1
    return widths, min(WIDEST_GAP, GAP + max(0, left_over()) // max(1, len(widths)))
