"""Each event's results or diffs, read for showing next to each other."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from harness.model.text import one_line
from harness.model.units import KIB
from harness.store.files import read_untrusted
from harness.trials.report import Report, RunReport
from harness.trials.text import run_name, was_dropped

MAX_SHOWN = 32 * KIB

File = Literal["result_file", "changes_file"]


class Side(NamedTuple):
    title: str
    text: str
    """It has no control character but the newline."""


class Pair(NamedTuple):
    subject: str
    sides: list[Side]


def side_by_side(report: Report, file: File) -> Iterator[Pair]:
    """Of repeats, only the first is shown. With no original, an unchanged run stands in."""
    for event in report.events:
        earlier = [event.original] if event.original else event.unchanged[:1]
        if event.changed and not was_dropped(event.changed[0].run):
            yield Pair(event.subject, [_side(run, file) for run in (*earlier, event.changed[0])])


def _side(report: RunReport, file: File) -> Side:
    path, data = report.run.get(file), b""
    with suppress(OSError):
        data = read_untrusted(Path(path), MAX_SHOWN + 1) if path else b""
    text = data[:MAX_SHOWN].decode("utf-8-sig", errors="replace")
    if file == "result_file":
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)[: 4 * MAX_SHOWN]
    lines = [one_line(line.expandtabs(4)) for line in text.replace("\r\n", "\n").split("\n")]
    if len(data) > MAX_SHOWN:
        lines.append(f"[cut at {MAX_SHOWN // KIB} KiB]")
    title = f"{'Result' if file == 'result_file' else 'Diff'} of {run_name(report.run)}"
    return Side(title, "\n".join(lines).rstrip() or "[nothing]")
