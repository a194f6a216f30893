"""The machines that take runs, if the config has any."""

from textual.content import Content

from harness.protocol.messages import Worker
from harness_tui.panes.base import InFlightPane
from harness_tui.session import Session
from harness_tui.views import columns, facts
from harness_tui.widgets.table import Page, Table


class WorkersPane(InFlightPane[Worker]):
    TITLE = "Workers"

    def __init__(self, session: Session) -> None:
        super().__init__(session, Table(columns.workers(session), lambda worker: worker["name"]))

    def page(self) -> Page[Worker]:
        return self.filtered(self.state.workers or [])

    def empty_message(self) -> Content:
        return self.placeholder("No worker has joined.", "`harness worker` starts one.")

    def show_details(self, row: Worker) -> None:
        self.sheet.show(row["name"], facts.of_worker(row, self.session.now()))
        runs = [run for run in self.state.in_flight() if run.get("worker") == row["name"]]
        self.show_in_flight(runs)
