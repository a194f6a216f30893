"""The transcripts of several runs, side by side."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content

from harness.protocol.messages import NamedRecord
from harness_tui.session import Session
from harness_tui.widgets.run_log import LogPreview

TILE_WIDTH, TILE_HEIGHT = 46, 14
"""The least room in which a transcript is worth showing beside another."""


class Tiles(Horizontal):
    """Up to four transcripts, as many as there is room for."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._previews = [LogPreview(session) for _ in range(4)]
        self._second = Vertical(*self._previews[1::2])

    def compose(self) -> ComposeResult:
        yield Vertical(*self._previews[::2])
        yield self._second

    def on_resize(self) -> None:
        self._session.changed()

    def single(self) -> LogPreview:
        self._show_only(self._previews[:1])
        return self._previews[0]

    def show(self, runs: list[NamedRecord]) -> None:
        across, down = self.size.width >= 2 * TILE_WIDTH, self.size.height >= 2 * TILE_HEIGHT
        fitting = (True, across, down, across and down)
        previews = [p for p, fits in zip(self._previews, fitting, strict=True) if fits][: len(runs)]
        self._show_only(previews)
        for preview, run in zip(previews, runs, strict=False):
            preview.show_run(run)

    def _show_only(self, shown: list[LogPreview]) -> None:
        for preview in self._previews:
            preview.display = preview in shown
            if preview not in shown:
                preview.show_placeholder("", Content())
        self._second.display = self._previews[1] in shown
