"""JSON with so many values that parsing it whole would stop the daemon for seconds.

The parser holds the GIL, and millions of objects then slow every garbage collection. So such a
text is checked one window at a time, which lets other threads run, and stays text. A path into it
parses only the window that it leads to. Any shorter text gives plain dicts and lists.
"""

import json
import re
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from harness.model.units import KIB
from harness.payloads import strict_json
from harness.payloads.strict_json import MAX_DEPTH

MAX_PLAIN_VALUES = 200_000
WINDOW = 16 * KIB

_SPACE = re.compile(r"[ \t\n\r]*")
_SEPARATOR = re.compile(r"[ \t\n\r]*([,:\]}])[ \t\n\r]*")
_DECODER = json.JSONDecoder()

Reader = Callable[[str, int, int], tuple[Any, int]]
"""From a text, a position and the depth allowed, to a value and where it ends."""


class Long:
    """A list or an object in pieces: each the text of a short one, or holding one long item."""

    brackets: str

    def __init__(self) -> None:
        self._pieces: list[Any] = []

    def add(self, items: Any, text: str | None) -> None:
        self._pieces.append(text or items)

    def pieces(self) -> Iterator[Any]:
        for number in range(len(self._pieces)):
            _let_others_run()
            yield self._piece(number)

    def _piece(self, number: int) -> Any:
        piece = self._pieces[number]
        return json.loads(piece) if isinstance(piece, str) else piece


class LongList(Long, Sequence[Any]):
    brackets = "[]"

    def __init__(self) -> None:
        super().__init__()
        self._starts = [0]

    def add(self, items: list[Any], text: str | None) -> None:
        super().add(items, text)
        self._starts.append(len(self) + len(items))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        number = bisect_right(self._starts, index) - 1
        return self._piece(number)[index - self._starts[number]]

    def __iter__(self) -> Iterator[Any]:
        return (item for piece in self.pieces() for item in piece)


class LongObject(Long, Mapping[str, Any]):
    brackets = "{}"

    def __init__(self) -> None:
        super().__init__()
        self._piece_of: dict[str, int] = {}

    def add(self, items: dict[str, Any], text: str | None) -> None:
        self._piece_of |= dict.fromkeys(items, len(self._pieces))
        super().add(items, text)

    def __len__(self) -> int:
        return len(self._piece_of)

    def __getitem__(self, name: str) -> Any:
        return self._piece(self._piece_of[name])[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._piece_of)


def loads(text: str) -> Any:
    """As `strict_json.loads`."""
    value, end = _reader(text)(text, _skip_space(text, 0), MAX_DEPTH)
    _expect_end(text, end)
    return value


def members(text: str, max_depth: int) -> dict[str, tuple[Any, str]]:
    """Each member of an object, with its value's text. Any other JSON has none."""
    read, start, found = _reader(text), _skip_space(text, 0), {}
    if not text.startswith("{", start) or _is_empty(text, start):
        loads(text)
        return {}
    position, more = _skip_space(text, start + 1), True
    while more:
        name, position = _name(text, position)
        value, end = read(text, position, max_depth - 1)
        found[name] = value, text[position:end]
        position, more = _after_item(text, end, "}")
    _expect_end(text, position)
    return found


def _reader(text: str) -> Reader:
    long = len(text) > MAX_PLAIN_VALUES and sum(map(text.count, ",[{")) > MAX_PLAIN_VALUES
    return _read_long if long else strict_json.read


def _read_long(text: str, start: int, depth: int) -> tuple[Any, int]:
    if not text.startswith(("[", "{"), start) or not depth or _is_empty(text, start):
        return strict_json.read(text, start, depth)
    with suppress(json.JSONDecodeError):  # unless it runs past the window
        value, length = strict_json.read(text[start : start + WINDOW], 0, depth)
        return value, start + length
    whole = LongList() if text[start] == "[" else LongObject()
    position, more = _skip_space(text, start + 1), True
    while more:
        _let_others_run()
        if length := _add_short_items(whole, text[position : position + WINDOW], depth):
            end = position + length
        elif isinstance(whole, LongList):
            value, end = _read_long(text, position, depth - 1)
            whole.add([value], None)
        else:
            name, position = _name(text, position)
            value, end = _read_long(text, position, depth - 1)
            whole.add({name: value}, None)
        position, more = _after_item(text, end, whole.brackets[1])
    return whole, position


def _add_short_items(whole: Long, window: str, depth: int) -> int:
    """Add the whole items that `window` starts with, and return their length."""
    for length in _possible_ends(window):
        piece = whole.brackets[0] + window[:length] + whole.brackets[1]
        with suppress(json.JSONDecodeError):
            if items := strict_json.loads(piece, depth):
                whole.add(items, piece)
                return length
    return 0


def _possible_ends(window: str) -> Iterator[int]:
    yield max(0, window.rfind(","))  # a guess that saves going from item to item
    end = position = 0
    with suppress(ValueError, RecursionError):
        while separator := _SEPARATOR.match(window, _DECODER.raw_decode(window, position)[1]):
            end = end if separator[1] == ":" else separator.start()
            if separator[1] in "]}":
                break
            position = separator.end()
    yield end


def _name(text: str, position: int) -> tuple[str, int]:
    """A member's name, and where its value starts."""
    if text.startswith('"', position):
        name, end = _DECODER.raw_decode(text, position)
        if (colon := _SEPARATOR.match(text, end)) and colon[1] == ":":
            return name, colon.end()
    raise json.JSONDecodeError("Expecting a name in double quotes and a colon", text, position)


def _after_item(text: str, end: int, closer: str) -> tuple[int, bool]:
    """Where to go on from, and whether another item follows."""
    separator = _SEPARATOR.match(text, end)
    if not separator or separator[1] not in (",", closer):
        raise json.JSONDecodeError("Expecting ',' delimiter", text, end)
    return (separator.end(), True) if separator[1] == "," else (separator.end(1), False)


def _let_others_run() -> None:
    """Otherwise the loop's thread would wait 5 ms for the GIL after each of its system calls."""
    time.sleep(0)


def _is_empty(text: str, start: int) -> bool:
    return text.startswith(("]", "}"), _skip_space(text, start + 1))


def _expect_end(text: str, position: int) -> None:
    if _skip_space(text, position) < len(text):
        raise json.JSONDecodeError("Extra data", text, position)


def _skip_space(text: str, position: int) -> int:
    match = _SPACE.match(text, position)
    return match.end() if match else position
