"""All history, a page at a time."""

from collections.abc import Sequence

from textual.content import Content

from harness.model.errors import HarnessError
from harness.model.kept import KEPT_CAUSES, KEPT_OUTCOMES
from harness.model.text import plural
from harness.protocol.messages import NamedRecord
from harness.protocol.operations import RunOrder
from harness_tui.actions.base import async_action, bindings, row_action, rows_action
from harness_tui.actions.firings import publish_runs, retry_events
from harness_tui.actions.runs import RUN_ACTIONS, RunActions
from harness_tui.dialogs.questions import Choice
from harness_tui.navigation import OpenRun
from harness_tui.panes.base import MARK_ACTIONS, MAX_MARKED, Pane
from harness_tui.panes.pager import Pager
from harness_tui.session import Session
from harness_tui.state import run_key
from harness_tui.text import text
from harness_tui.theme import MUTED
from harness_tui.views import columns, facts
from harness_tui.widgets.run_log import LogPreview
from harness_tui.widgets.table import Page, Table

_ORDERS: dict[str, RunOrder] = {
    "STARTED": "started",
    "HARNESS": "name",
    "RUN": "run_id",
    "SUBJECT": "subject",
    "OUTCOME": "outcome",
    "TOOK": "took",
    "COST": "cost",
}
"""By the column's title."""
_ASCENDING_FIRST = ("HARNESS", "SUBJECT", "OUTCOME")
SIDE_BY_SIDE = 180
"""From this width on, the log is beside the table."""
_SPANS = {"hour": "1h", "12 hours": "12h", "24 hours": "24h", "week": "168h"}


class RunsPane(Pane[NamedRecord], RunActions):
    TITLE = "Runs"
    BINDINGS = bindings("open", "retry", *RUN_ACTIONS, "narrow", *MARK_ACTIONS, "sort", "reverse")

    def __init__(self, session: Session) -> None:
        super().__init__(session, Table(columns.runs(session), run_key))
        self._preview = LogPreview(session).add_class("related")
        self._pager = Pager(session, self.table, self._fetch)
        self._sort_column, self._descending = self.table.sorted_by = "STARTED", True
        self.details = [self.sheet, self._preview]

    def on_resize(self) -> None:
        self.set_class(self.size.width >= SIDE_BY_SIDE, "-side-by-side")

    def page(self) -> Page[NamedRecord] | None:
        revision = self.state.runs_revision
        return self._pager.page(
            self.scope, (self.words, self._sort_column, self._descending, revision)
        )

    async def every_row(self) -> Sequence[NamedRecord]:
        return (await self._fetch(0, MAX_MARKED)).rows

    def no_match_message(self) -> Content:
        return (
            self.placeholder(self._pager.refusal)
            if self._pager.refusal
            else super().no_match_message()
        )

    def empty_message(self) -> Content:
        return self.placeholder(
            "Nothing has run yet.", harnesses="lists the harnesses, to run one now"
        )

    def show_details(self, row: NamedRecord) -> None:
        self.sheet.show(f"{row['name']} {row['run_id']}", facts.of_run(row, self.session.now()))
        self._preview.show_run(row)

    @row_action
    async def action_open(self, run: NamedRecord) -> None:
        self.post_message(OpenRun(run["name"], run["run_id"]))

    def labels(self) -> dict[str, str]:
        return {"retry": "publish"} if all(map(_needs_publishing, self.rows_for("retry"))) else {}

    def can_retry(self, run: NamedRecord) -> bool:
        has_event = run["outcome"] in KEPT_OUTCOMES and "event_id" in run
        is_open = _needs_publishing(run) or (has_event and "succeeded_in" not in run)
        return is_open and run["name"] in self.state.harnesses

    @rows_action
    async def action_retry(self, runs: list[NamedRecord]) -> None:
        done = sorted(run_key(run) for run in runs if _needs_publishing(run))
        wanted = {run_key(run) for run in runs} - set(done)
        kept = [e for name in {name for name, _ in wanted} for e in await self.ops.kept(name=name)]
        events = [event for event in kept if (event["harness"], event["run_id"]) in wanted]
        if not (events or done):
            raise HarnessError("there is no event to retry: it is queued, or is no longer kept")
        effects = [f"{plural(len(events), 'event')} will be queued again."] if events else []
        effects += (
            [f"The after steps of {plural(len(done), 'run')} will run again."] if done else []
        )
        if await self.confirm(f"Retry {plural(len(runs), 'run')}?", *effects, yes="Retry"):
            self.clear_marks()
            await retry_events(self, events)
            if done:
                await publish_runs(self, done)

    @async_action
    async def action_narrow(self) -> None:
        choices = [Choice(text(f"the last {span}"), f"since:{n}") for span, n in _SPANS.items()]
        choices += [Choice(text("cause ", MUTED) + c, f"cause:{c}", c) for c in KEPT_CAUSES]
        if term := await self.choose("Show only", choices):
            prefix = term.partition(":")[0] + ":"
            others = [word for word in self.words.split() if not word.startswith(prefix)]
            self.set_filter(self.scope, " ".join([*others, term]))

    def action_sort(self) -> None:
        titles = list(_ORDERS)
        self._sort(titles[(titles.index(self._sort_column) + 1) % len(titles)])

    def action_reverse(self) -> None:
        self._sort(self._sort_column)

    def on_table_title_clicked(self, event: Table.TitleClicked) -> None:
        if event.title in _ORDERS:
            self._sort(event.title)

    def _sort(self, title: str) -> None:
        descending = (
            not self._descending if title == self._sort_column else title not in _ASCENDING_FIRST
        )
        self._sort_column, self._descending = self.table.sorted_by = title, descending
        self.table.go_to_top()
        self.session.changed()

    async def _fetch(self, offset: int, limit: int) -> Page[NamedRecord]:
        words, named = _parse_filter(self.words)
        found = await self.ops.run_page(
            name=self.scope,
            words=words,
            cause=named.get("cause"),
            since=named.get("since"),
            order=_ORDERS[self._sort_column],
            descending=self._descending,
            offset=offset,
            limit=limit,
        )
        return Page(found["runs"], offset, found["total"])


def _needs_publishing(run: NamedRecord) -> bool:
    return run["outcome"] == "unpublished" or run.get("cause") == "publish"


def _parse_filter(typed: str) -> tuple[list[str], dict[str, str]]:
    """The plain words, and the values of `cause:` and `since:`."""
    words, named = [], {}
    for word in typed.split():
        name, colon, value = word.partition(":")
        if colon and name in ("cause", "since"):
            named[name] = value
        else:
            words.append(word)
    return words, named
