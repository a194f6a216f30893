"""A search field that is hidden until it is opened."""

from textual.widgets import Input

MAX_SEARCH_LENGTH = 200


class SearchBox(Input):
    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, max_length=MAX_SEARCH_LENGTH, compact=True)
        self.display = self.cursor_blink = False

    def open(self, words: str) -> None:
        self.value, self.display = words, True
        # `focus()` is deferred, so the next key could still be taken as an action.
        self.screen.set_focus(self)

    def close(self) -> None:
        self.display = False
