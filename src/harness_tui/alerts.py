"""Calling an operator who is in another window: the bell, and the count in the terminal's title."""

from collections.abc import Callable

from harness_tui.inbox import Inbox

_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


class Alerts:
    def __init__(self, ring: Callable[[], None], write: Callable[[str], None]) -> None:
        self.is_on = False
        self._ring, self._write = ring, write
        self._arrivals = 0
        self._title: str | None = None

    def update(self, inbox: Inbox) -> None:
        if self.is_on and inbox.arrivals > self._arrivals:
            self._ring()
        self._arrivals = inbox.arrivals
        self.set_title(f"({len(inbox.items):,}) harness" if self.is_on and inbox.items else None)

    def set_title(self, title: str | None) -> None:
        """None brings the terminal's own title back."""
        if title == self._title:
            return
        if self._title is None:
            self._write(_SAVE_TITLE)
        # It is cleared first, for a terminal that cannot restore a title.
        self._write(f"\x1b]2;{title or ''}\x1b\\")
        if title is None:
            self._write(_RESTORE_TITLE)
        self._title = title
