"""The sources, and what each has brought."""

import asyncio

from textual.containers import Container
from textual.content import Content

from harness.model.errors import HarnessError
from harness.protocol.messages import Source
from harness_tui.actions.base import bindings, row_action
from harness_tui.navigation import ShowPane
from harness_tui.panes.base import Pane
from harness_tui.panes.deliveries import how_to_send
from harness_tui.session import Session
from harness_tui.views import columns, facts
from harness_tui.widgets.run_log import LogPreview
from harness_tui.widgets.table import Page, Table, single_page


class SourcesPane(Pane[Source]):
    TITLE = "Sources"
    BINDINGS = bindings("open", "run", "copy", "copy_secret", "send_test")

    def __init__(self, session: Session) -> None:
        table = Table(columns.sources(session), lambda view: view["source"])
        super().__init__(session, table)
        shown = [column for column in columns.deliveries(session) if column.title != "SOURCE"]
        self._deliveries = Table(shown)
        self._deliveries.border_title = "Its latest deliveries"
        titles = ("STARTED", "HARNESS", "RUN", "SUBJECT", "OUTCOME")
        self._runs = Table([column for column in columns.runs(session) if column.title in titles])
        self._runs.border_title = "Runs that it started"
        self._log = LogPreview(session)
        self.details = [
            Container(self.sheet, self._runs.add_class("extra"), classes="side"),
            Container(self._deliveries, self._log.add_class("extra"), classes="related"),
        ]

    def page(self) -> Page[Source]:
        return self.filtered(list(self.state.sources.values()))

    def empty_message(self) -> Content:
        about = "A source brings events: a webhook, an MCP channel, or a command that polls."
        return self.placeholder("No sources yet.", about, add="adds a recipe or a webhook")

    def show_details(self, row: Source) -> None:
        self.sheet.show(row["source"], facts.of_source(row, self.session, self._url(row)))
        deliveries = self.state.deliveries_of(row["source"])
        hint = {"send_test": "sends a test delivery"} if "path" in row else {}
        empty = self.placeholder("Nothing has arrived.", how_to_send(row["source"]), **hint)
        self._deliveries.show(single_page(deliveries), empty)
        if self._runs.display:
            self._show_runs(row["source"])

    def _show_runs(self, source: str) -> None:
        started = (run for run in self.state.runs.values() if "reason" not in run)
        runs = [run for run in started if run.get("source") == source]
        runs.sort(key=lambda run: (run["started_at"], run["run_id"]), reverse=True)
        nothing = self.placeholder("None of the latest runs is from it.")
        self._runs.show(single_page(runs), nothing)
        self._log.set_class(not runs, "-hidden")
        if runs:
            self._log.show_run(runs[0])

    def labels(self) -> dict[str, str]:
        return {"copy": "copy URL", "run": "poll now"}

    @row_action
    async def action_open(self, source: Source) -> None:
        self.post_message(ShowPane("deliveries", source["source"]))

    def can_run(self, source: Source) -> bool:
        return source["kind"] == "poll" and source["state"] not in ("disabled", "unbound")

    @row_action
    async def action_run(self, source: Source) -> None:
        await self.ops.poll(name=source["source"])
        self.toast(f"Polling {source['source']}.")

    def can_copy(self, source: Source) -> bool:
        return bool(self._url(source))

    @row_action
    async def action_copy(self, source: Source) -> None:
        self.copy_text(self._url(source) or "", "the URL")

    def can_copy_secret(self, source: Source) -> bool:
        return "path" in source  # only a webhook has one

    @row_action
    async def action_copy_secret(self, source: Source) -> None:
        from harness_tui.adding.webhook import secret_of  # slow to import

        secret = await asyncio.to_thread(secret_of, self.state.config_path, source["source"])
        self.copy_text(secret, "the secret")

    can_send_test = can_copy_secret

    @row_action
    async def action_send_test(self, source: Source) -> None:
        from harness_tui.adding.webhook import deliver_sample  # slow to import

        name, state = source["source"], self.state
        if not (url := state.daemon.get("webhook_url")):
            raise HarnessError(
                "there is no listener: set webhook_listen under [server], and restart"
            )
        about = "It is signed like a real one, and can start real runs."
        paid = any(h.get("paid") for n, h in state.harnesses.items() if n in source["harnesses"])
        if not paid or await self.confirm(f"Send {name} a test delivery?", about, yes="Send"):
            await asyncio.to_thread(deliver_sample, state.config_path, name, url)
            self.post_message(ShowPane("deliveries", name))

    def _url(self, row: Source) -> str | None:
        listener = self.state.daemon.get("webhook_url")
        return listener + row["path"] if listener and "path" in row else row.get("url")
