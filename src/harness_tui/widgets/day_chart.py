"""A column for each day, beside a scale and above the dates."""

import math
from collections.abc import Sequence
from datetime import date
from statistics import fmean
from typing import NamedTuple

from textual.content import Content
from textual.widget import Widget

from harness.display.charts import stacked
from harness_tui.text import lines, text
from harness_tui.theme import FAINT, MUTED

_EIGHTHS = " ▁▂▃▄▅▆▇█"
DATE_WIDTH = len("Jan 07")
MARGIN = len("$9.99 ")


class Day(NamedTuple):
    date: date
    parts: Sequence[float]
    """From the bottom up."""


class DayChart(Widget):
    """Where there is room, the first part's amount stands under each column, after `mark`."""

    ALLOW_SELECT = False

    def __init__(self, colours: Sequence[str], *, mark: str = "", in_dollars: bool = False) -> None:
        super().__init__()
        self._colours, self._mark, self._in_dollars = colours, mark, in_dollars
        self._days: Sequence[Day] = ()

    def show(self, days: Sequence[Day]) -> None:
        if days != self._days:
            self._days = days
            self.refresh()

    def render(self) -> Content:
        room = self.size.width - MARGIN
        if not any(any(day.parts) for day in self._days):
            return text("None.", MUTED)
        if room < 1 or self.size.height < 3:
            return Content()
        days = _merged(self._days, room)
        top, step = max(sum(day.parts) for day in days), room // len(days)
        gap = math.ceil(step / 4) if step > 1 else 0
        below = [*self._amounts(days, top, step, gap), _dates(days, step, gap)]
        height = self.size.height - len(below)
        columns = [self._column(day, top, height) for day in days]
        rows = []
        for row in reversed(range(height)):
            scale = self._label(top, top) if row == height - 1 else ""
            cells = [column[row] for column in columns]
            drawn = (text(glyph * (step - gap), style).pad_right(gap) for glyph, style in cells)
            rows.append(
                Content.assemble(text(f"{scale:>{MARGIN - 1}}".ljust(MARGIN), MUTED), *drawn)
            )
        return lines(*rows, *below)

    def _column(self, day: Day, top: float, height: int) -> list[tuple[str, str]]:
        """Each cell's character and style, from the bottom up."""
        heights = zip(self._colours, stacked(day.parts, top, 8 * height), strict=True)
        eighths = [colour for colour, count in heights for _ in range(count)]
        cells = []
        for row in range(height):
            cell = eighths[8 * row : 8 * row + 8]
            if not cell:
                cells.append((" " if row else "▁", FAINT))
            elif len(cell) < 8 or cell[0] == cell[-1]:
                cells.append((_EIGHTHS[len(cell)], cell[0]))
            else:  # one part ends here, and the next shows behind it
                cells.append((_EIGHTHS[cell.count(cell[0])], f"{cell[0]} on {cell[-1]}"))
        return cells

    def _amounts(self, days: Sequence[Day], top: float, step: int, gap: int) -> list[Content]:
        firsts = (day.parts[0] for day in days)
        amounts = [self._mark + self._label(first, top) if first else "" for first in firsts]
        if len(days) < len(self._days) or not 0 < max(map(len, amounts)) < step:
            return []
        line = "".join(amount.center(step - gap).ljust(step) for amount in amounts)
        return [text(line, self._colours[0]).pad_left(MARGIN)]

    def _label(self, amount: float, top: float) -> str:
        if not self._in_dollars:
            return f"{math.ceil(amount):,}"
        return f"${amount:,.0f}" if top >= 10 else f"${amount:.2f}"


def _merged(days: Sequence[Day], room: int) -> list[Day]:
    """Where there are more days than cells, a column is the mean of several."""
    size = math.ceil(len(days) / room)
    merged = []
    for start in range(0, len(days), size):
        parts = zip(*(day.parts for day in days[start : start + size]), strict=True)
        merged.append(Day(days[start].date, list(map(fmean, parts))))
    return merged


def _dates(days: Sequence[Day], step: int, gap: int) -> Content:
    """Each date ends where its column does, and the last column always has one."""
    line = ""
    for index in reversed(range(len(days) - 1, -1, -math.ceil((DATE_WIDTH + 2) / step))):
        end = MARGIN + (index + 1) * step - gap
        line = line.ljust(end - DATE_WIDTH) + f"{days[index].date:%b %d}"
    return text(line, MUTED)
