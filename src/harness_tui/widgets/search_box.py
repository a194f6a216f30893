"""A line to type into, which is there only while it is typed into."""

from textual.widgets import Input

MAX_WORDS = 200


class SearchBox(Input):
    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, max_length=MAX_WORDS, compact=True)
        self.display = self.cursor_blink = False

    def open(self, words: str) -> None:
        self.value, self.display = words, True
        # At once, so that the very next key is text and not an action.
        self.screen.set_focus(self)

    def close(self) -> None:
        self.display = False
