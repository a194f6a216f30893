"""A log that follows its process's output, and previews of such logs."""

import asyncio
from contextlib import suppress

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content

from harness.display import phrases
from harness.model.errors import HarnessError
from harness.protocol.messages import LogLocation, NamedRecord
from harness_tui.background import spawn
from harness_tui.session import Session
from harness_tui.text import joined, text
from harness_tui.theme import MUTED
from harness_tui.views import describe, symbols
from harness_tui.widgets.log_view import LogView
from harness_tui.widgets.titles import set_titles

FOLLOW_PAUSE = 0.05
MIN_WIDTH, MIN_HEIGHT = 46, 14
"""The least room in which a transcript is worth showing beside another."""


class RunLog(LogView):
    def __init__(self, session: Session, *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._session = session
        self._location: LogLocation | None = None

    def open_location(self, location: LogLocation) -> None:
        self._location, self.live = location, False
        self.open(location["path"], "command" if location.get("interactive") else location["kind"])

    def follow_if(self, *, running: bool) -> None:
        """Call this at each redraw, since a resident can restart and a daemon can reconnect."""
        if (
            running
            and self.document
            and not self.live
            and self._session.connection.status == "live"
        ):
            self.live = True
            spawn(self, self._follow, replacing="follow")
        self.check_for_output()

    async def _follow(self) -> None:
        assert self._location
        name, run_id = self._location["name"], self._location.get("run_id")
        with suppress(HarnessError):  # the daemon has gone, and the banner says so
            while self.document:
                size = self.document.file.size
                output = await self._session.connection.ops.await_output(
                    name=name, run_id=run_id, size=size
                )
                self.check_for_output()
                await asyncio.sleep(FOLLOW_PAUSE)
                if not output["live"]:
                    break
        self.live = False
        self.check_for_output()


class LogPreview(RunLog, can_focus=False):
    """The end of a log, beside a table: the live transcript, or the last answer."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._shown: tuple[str, int | None] | None = None
        self._had_process = False

    def show_run(self, run: NamedRecord) -> None:
        figures = (
            text(figure, MUTED)
            for figure in (describe.took(run, self._session.now()), phrases.cost(run))
        )
        set_titles(
            self, describe.run_title(run["name"], run), joined(symbols.outcome(run), *figures)
        )
        self._watch(run["name"], run["run_id"], running=run["outcome"] == "running")

    def show_log(self, name: str, run_id: int | None = None, *, running: bool = False) -> None:
        """For a resident, or a run whose record is too old to be in the state."""
        set_titles(self, joined(name, text(run_id), by=" "), Content())
        self._watch(name, run_id, running=running)

    def show_placeholder(self, title: str, why: Content) -> None:
        set_titles(self, text(title), Content())
        if self._shown or not why.is_same(self._placeholder):
            self._reset()
            self.clear(why)

    def _watch(self, name: str, run_id: int | None, *, running: bool) -> None:
        began = running and not self._had_process and not self.document  # it had no log until now
        self._had_process = running
        if (name, run_id) != self._shown or began:
            self._reset()
            self._shown = name, run_id
            self.clear()
            spawn(self, self._open_log, replacing="follow")
        self.follow_if(running=running)

    def _reset(self) -> None:
        self.workers.cancel_node(self)
        self._shown, self._location, self.live = None, None, False

    async def _open_log(self) -> None:
        assert self._shown
        name, run_id = self._shown
        try:
            self.open_location(await self._session.connection.ops.logs(name=name, run_id=run_id))
        except HarnessError:
            self.clear(text("There is no log.", MUTED))
        else:
            self._session.changed()


class PreviewGrid(Horizontal):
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
        across, down = self.size.width >= 2 * MIN_WIDTH, self.size.height >= 2 * MIN_HEIGHT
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
