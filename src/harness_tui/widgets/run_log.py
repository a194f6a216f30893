"""A log that is kept up to date for as long as its process writes to it."""

import asyncio
from contextlib import suppress

from textual.content import Content

from harness.model.errors import HarnessError
from harness.protocol import phrases
from harness.protocol.messages import LogLocation, NamedRecord, RunName
from harness_tui.background import spawn
from harness_tui.session import Session
from harness_tui.text import joined, text
from harness_tui.theme import QUIET
from harness_tui.views import marks, story
from harness_tui.widgets.log_view import LogView
from harness_tui.widgets.titles import retitle

FOLLOW_PAUSE = 0.05


class RunLog(LogView):
    def __init__(self, session: Session, *, classes: str = "") -> None:
        super().__init__(classes=classes)
        self._session = session
        self._location: LogLocation | None = None

    def open_location(self, location: LogLocation) -> None:
        self._location, self.live = location, False
        self.open(location["path"], location["kind"] if "run_id" in location else "command")

    def follow_if(self, *, running: bool) -> None:
        """Call this at each redraw, since a resident can restart and a daemon can reconnect."""
        if running and self.document and not self.live and self._session.link.phase == "live":
            self.live = True
            spawn(self, self._follow, replacing="follow")
        self.check_for_output()

    async def _follow(self) -> None:
        assert self._location
        name, run_id = self._location["name"], self._location.get("run_id")
        with suppress(HarnessError):  # the daemon has gone, and the banner says so
            while self.document:
                size = self.document.file.size
                output = await self._session.link.ops.await_output(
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
            text(figure, QUIET)
            for figure in (story.took(run, self._session.now()), phrases.cost(run))
        )
        retitle(self, story.run_title(run["name"], run), joined(marks.outcome(run), *figures))
        self._watch(run["name"], run["run_id"], running=run["outcome"] == "running")

    def show_named(self, run: RunName) -> None:
        """For a run whose record may be too old to be in the state."""
        if record := self._session.state.runs.get((run["name"], run["run_id"])):
            self.show_run(record)
        else:
            retitle(self, text(f"{run['name']} {run['run_id']}"), Content())
            self._watch(run["name"], run["run_id"], running=False)

    def show_resident(self, name: str, *, running: bool) -> None:
        retitle(self, text(name), Content())
        self._watch(name, None, running=running)

    def show_placeholder(self, title: str, why: Content) -> None:
        retitle(self, text(title), Content())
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
            self.open_location(await self._session.link.ops.logs(name=name, run_id=run_id))
        except HarnessError:
            self.clear(text("There is no log.", QUIET))
        else:
            self._session.changed()
