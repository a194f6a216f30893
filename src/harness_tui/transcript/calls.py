"""Puts each tool result under its own call, when an agent makes several calls at once.

A log is read from any place in it, so each line decides for itself, by looking at its neighbours.
A call moves down to its result if only other calls and results lie between them. Otherwise it
stays, and its first line is repeated.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, takewhile

from harness.agents.base import Entry
from harness.agents.stream import repeated_call

Neighbours = Callable[[], Iterator[Entry]]


def pair_calls(
    line: tuple[Entry, ...], earlier: Neighbours, later: Neighbours
) -> tuple[Entry, ...]:
    """The entries to show for one line. The neighbours come nearest first."""
    shown: list[Entry] = []
    for index, entry in enumerate(line):
        if entry.is_result:
            shown += _call_above(entry, chain(reversed(line[:index]), earlier()))
        if not (entry.is_call and _moves_down(entry, chain(line[index + 1 :], later()))):
            shown.append(entry)
    return tuple(shown)


def _moves_down(call: Entry, later: Iterable[Entry]) -> bool:
    is_apart = False
    for entry in takewhile(lambda entry: entry.call, later):
        if entry.call != call.call:
            is_apart = True
        elif entry.is_result:
            return is_apart
    return False


def _call_above(result: Entry, earlier: Iterable[Entry]) -> list[Entry]:
    between: list[Entry] = []
    parts: list[Entry] = []
    for entry in earlier:
        is_own = entry.is_call and entry.call == result.call
        (parts if is_own else between).append(entry)
        if is_own and entry.role == "tool":  # a diff comes after it
            break
    if parts and all(entry.role == "note" for entry in between):
        return []
    if parts and all(entry.call for entry in between):
        return parts[::-1]
    return [repeated_call(parts[-1] if parts else None)] if result.text.strip() else []
