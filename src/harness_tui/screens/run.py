"""One run: its log, result, changes, event, prompt and record. A resident has only the log."""

from contextlib import suppress

from harness.agents import AGENTS
from harness.display import phrases
from harness.model.errors import HarnessError, UnknownRun
from harness.model.trials import is_trial
from harness.protocol.client import Refused
from harness.protocol.messages import Harness, LogLocation, NamedRecord
from harness_tui.actions.base import bindings
from harness_tui.actions.runs import HARNESS_ACTIONS, RUN_ACTIONS, HarnessActions, RunActions
from harness_tui.background import spawn
from harness_tui.navigation import OpenRun
from harness_tui.screens.base import GENERAL_ACTIONS
from harness_tui.screens.log import LOG_ACTIONS, LogScreen
from harness_tui.session import Session
from harness_tui.state import named, run_key
from harness_tui.text import joined, text
from harness_tui.theme import MUTED
from harness_tui.views import describe, facts, symbols
from harness_tui.widgets.bar import BarItem


class RunScreen(LogScreen, RunActions):
    BINDINGS = bindings(*RUN_ACTIONS, *LOG_ACTIONS, "next_run", "previous_run", *GENERAL_ACTIONS)

    def __init__(self, session: Session, run: NamedRecord, location: LogLocation | None) -> None:
        super().__init__(session, run["name"], location)
        self._run = run
        self._trials_revision = -1

    @property
    def selected(self) -> NamedRecord:
        return self._run

    def heading(self) -> list[BarItem]:
        return [BarItem(describe.run_title(self._harness[:40], self._run))]

    def redraw_body(self) -> None:
        run = self._run = self.state.runs.get(run_key(self._run), self._run)
        if is_trial(self._harness) and self._trials_revision != self.state.trials_revision:
            self._trials_revision = self.state.trials_revision
            spawn(self, self._load_record, replacing="record")
        if self._location and self._location["live"] and run["outcome"] != "running":
            self._location["live"] = False
            spawn(self, self._load_outcome)
        now = self.session.now()
        figures = (describe.took(run, now), phrases.cost(run), phrases.detail(run))
        summary = joined(symbols.outcome(run), *figures)
        self._show("Record", summary, facts.of_run(run, now), running=run["outcome"] == "running")

    def can_attach(self, run: NamedRecord) -> bool:
        """An agent's terminal has only JSON, and its transcript is here already."""
        is_agent = self._location is not None and self._location["kind"] in AGENTS
        return super().can_attach(run) and not is_agent

    def action_next_run(self) -> None:
        self.post_message(OpenRun(self._harness, self._run["run_id"] + 1, replace=True))

    def action_previous_run(self) -> None:
        self.post_message(OpenRun(self._harness, self._run["run_id"] - 1, replace=True))

    async def _load_record(self) -> None:
        """No event carries the record of a trial's run."""
        with suppress(HarnessError):  # it has no log, or the daemon has gone
            location = await self.ops.logs(name=self._harness, run_id=self._run["run_id"])
            self._run = named(self._harness, location["record"])
        self.session.changed()

    async def _load_outcome(self) -> None:
        with suppress(HarnessError):  # pruned, or the daemon has gone
            self._add_outcome(await self.ops.logs(name=self._harness, run_id=self._run["run_id"]))
        self.session.changed()


class ResidentScreen(LogScreen, HarnessActions):
    BINDINGS = bindings(*LOG_ACTIONS, *HARNESS_ACTIONS, *GENERAL_ACTIONS)

    @property
    def selected(self) -> Harness | None:
        return self.state.harnesses.get(self._harness)

    def heading(self) -> list[BarItem]:
        return [BarItem(text(self._harness[:40], "bold"))]

    def redraw_body(self) -> None:
        if harness := self.selected:
            known = facts.of_harness(harness, self.session.now())
            self._show("Harness", symbols.harness_state(harness), known, running="pid" in harness)
        else:
            self._show("Harness", text("no longer in the config", MUTED), iter(()), running=False)


async def load_log_screen(session: Session, name: str, run_id: int | None) -> LogScreen:
    """With no `run_id`, for the harness's latest log."""
    try:
        location = await session.connection.ops.logs(name=name, run_id=run_id)
    except Refused:
        if run_id is None:
            raise
        # A record such as a skip had no process, and so has no files.
        return RunScreen(session, await _find_record(session, name, run_id), None)
    if "record" in location:
        return RunScreen(session, named(name, location["record"]), location)
    return ResidentScreen(session, name, location)


async def _find_record(session: Session, name: str, run_id: int) -> NamedRecord:
    ops, words = session.connection.ops, [str(run_id)]
    page = await ops.run_page(name=name, words=words, order="run_id", descending=False)
    for record in page["runs"]:
        if record["run_id"] == run_id:
            return record
    raise UnknownRun(f"{name} has no run {run_id}")
