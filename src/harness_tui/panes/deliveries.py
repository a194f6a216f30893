"""Each verified delivery or notification, and what became of it."""

from textual.content import Content

from harness.protocol.messages import Delivery
from harness_tui.actions.base import bindings, row_action
from harness_tui.navigation import OpenRun, ShowPane
from harness_tui.panes.base import Pane
from harness_tui.session import Session
from harness_tui.text import joined, lines, text
from harness_tui.views import columns, describe, facts
from harness_tui.widgets.run_log import LogPreview
from harness_tui.widgets.table import Page, Table


class DeliveriesPane(Pane[Delivery]):
    TITLE = "Deliveries"
    BINDINGS = bindings("open")

    def __init__(self, session: Session) -> None:
        table = Table(columns.deliveries(session), lambda d: d["sequence"])
        super().__init__(session, table)
        self._preview = LogPreview(session).add_class("related")
        self.details = [self.sheet, self._preview]

    def page(self) -> Page[Delivery]:
        return self.filtered(self.state.deliveries_of(self.scope))

    def empty_message(self) -> Content:
        refused = [
            joined(reference, hint, by=" refused ")
            for reference, source in self.state.sources.items()
            for hint in facts.refusal_hints(source)
            if self.scope in (None, reference)
        ]
        title = "No verified delivery since the daemon started."
        placeholder = self.placeholder(title, how_to_send(self.scope or "webhook.NAME"))
        return lines(placeholder, "", *refused[: facts.MAX_LISTED]) if refused else placeholder

    def show_details(self, row: Delivery) -> None:
        state = self.state
        self.sheet.show(row["source"], facts.of_delivery(row, state, self.session.now()))
        run = describe.run_of(row)
        if record := run and state.runs.get((run["name"], run["run_id"])):
            self._preview.show_run(record)
        elif run:
            self._preview.show_log(run["name"], run["run_id"])
        else:
            queued = describe.delivery_state(row) == "queued"
            title = text("It has not run yet." if queued else "It led to no run.", "bold")
            self._preview.show_placeholder("Its run", lines(title, *describe.firings(row, state)))

    def can_open(self, delivery: Delivery) -> bool:
        return _destination(delivery) is not None

    @row_action
    async def action_open(self, delivery: Delivery) -> None:
        if destination := _destination(delivery):
            self.post_message(destination)


def _destination(delivery: Delivery) -> OpenRun | ShowPane | None:
    """Its run, or else its place in the queue."""
    if run := describe.run_of(delivery):
        return OpenRun(run["name"], run["run_id"])
    for firing in delivery.get("firings", []):
        if "firing_id" in firing and "became" not in firing:
            return ShowPane("queue", firing["harness"], select=firing["firing_id"])
    return None


def how_to_send(source: str) -> str:
    kind, _, name = source.partition(".")
    if kind == "webhook":
        return f"`harness webhook send {name}` sends a signed one."
    return "What it brings will appear here."
