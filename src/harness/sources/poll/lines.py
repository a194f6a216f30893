"""One line of a poll's output."""

from json import JSONDecodeError
from typing import NamedTuple

from harness.model.errors import InvalidEvent
from harness.model.text import one_line
from harness.payloads import strict_json
from harness.payloads.envelope import MAX_EVENT_ID

_JSON_LINES_HINT = "print each object on a line of its own, as `jq -c` does"


class Item(NamedTuple):
    id: str
    event: str | None
    body: str
    """The object, as it was printed."""

    @property
    def identity(self) -> bytes:
        return strict_json.utf8(self.id)

    @property
    def event_id(self) -> str:
        """The ID, cut for display. De-duplication uses all of it."""
        return one_line(one_line(self.id), MAX_EVENT_ID)


def parse_line(line: bytes) -> Item:
    """Raises InvalidEvent, which never quotes the line."""
    try:
        text = line.decode("utf-8-sig").strip()
        value = strict_json.loads(text)
    except UnicodeDecodeError:
        raise InvalidEvent("it is not UTF-8 text") from None
    except JSONDecodeError as error:
        reason = f"it is not one whole JSON object (see column {error.colno}); {_JSON_LINES_HINT}"
        raise InvalidEvent(reason) from None
    except ValueError as error:
        raise InvalidEvent(str(error)) from None
    match value:
        case {"id": str(id)} if id.strip():
            event = value.get("event")
            return Item(id, event if isinstance(event, str) else None, text)
        case {"id": int() | float()}:
            raise InvalidEvent("its id is not a string; print the number in quotes")
        case dict():
            raise InvalidEvent("it needs an id, which is a string that is not blank")
    raise InvalidEvent(f"it is not a JSON object; {_JSON_LINES_HINT}")
