"""The machines that take runs, if the config has any."""

from textual.content import Content

from harness.protocol.messages import Worker
from harness_tui.panes.work import WorkPane
from harness_tui.session import Session
from harness_tui.views import columns, facts
from harness_tui.widgets.table import Page, Table


class WorkersPane(WorkPane[Worker]):
    TITLE = "Workers"

    def __init__(self, session: Session) -> None:
        super().__init__(session, Table(columns.workers(session), lambda worker: worker["name"]))

    def page(self) -> Page[Worker]:
        return self.filtered(self.state.workers or [])

    def when_empty(self) -> Content:
        return self.advise("No worker has joined.", "`harness worker` starts one.")

    def describe(self, row: Worker) -> None:
        self.sheet.show(row["name"], facts.of_worker(row, self.session.now()))
        runs = [run for run in self.state.in_flight() if run.get("worker") == row["name"]]
        self.show_work(runs)
