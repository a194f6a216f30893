"""What needs a person, each with the line that explains it and the key that deals with it."""

from textual.containers import Container
from textual.content import Content

from harness.model.errors import HarnessError
from harness.model.text import plural
from harness.protocol.inbox import InboxItem
from harness.protocol.messages import KeptEvent
from harness_tui.actions import firings
from harness_tui.actions.base import bindings, first_few, for_each, row_action, rows_action
from harness_tui.background import spawn
from harness_tui.inbox import name_of
from harness_tui.navigation import OpenRun, ShowPane
from harness_tui.panes.base import MARK_ACTIONS, Pane
from harness_tui.panes.pager import Pager
from harness_tui.session import Session
from harness_tui.text import joined, text
from harness_tui.theme import BAD, MUTED
from harness_tui.views import inbox as view
from harness_tui.widgets.approval_view import ApprovalView
from harness_tui.widgets.run_log import LogPreview
from harness_tui.widgets.table import Page, Table, single_page


class InboxPane(Pane[InboxItem]):
    TITLE = "Inbox"
    BINDINGS = bindings("approve", "cancel", "retry", "set_aside", "open", "log", *MARK_ACTIONS)

    def __init__(self, session: Session) -> None:
        super().__init__(session, Table(view.columns(session), lambda item: item["key"]))
        self._log = LogPreview(session).add_class("related")
        self._approval = ApprovalView()
        self._approval.can_focus, self._approval.border_title = False, "What you would approve"
        self._previewed: tuple[int, int] | None = None
        self._events = Table(view.event_columns(session))
        self._events.border_title = "Its events"
        self._event_pager = Pager(session, self._events, self._fetch_events)
        self._side = Container(self.sheet, self._events, classes="side")
        self.details = [self._side, self._log, self._approval]

    def page(self) -> Page[InboxItem] | None:
        return self.filtered(self.session.inbox.items) if self.session.inbox.is_loaded else None

    def empty_message(self) -> Content:
        about = "Approvals, failures, sources that are down and `doctor`'s findings come here."
        return self.placeholder("✓ Nothing needs you.", about)

    def show_details(self, row: InboxItem) -> None:
        self.sheet.show(name_of(row), view.facts_of(row, self.session))
        is_approval = "firing" in row and self.session.is_enabled("approve")
        has_log = self.session.inbox.log_line(row) is not None
        self._approval.display, self._side.display = is_approval, not is_approval
        self._log.set_class(not has_log, "-hidden")
        self._events.set_class(row["check"] != "kept_events", "-hidden")
        if row["check"] == "kept_events":
            page = self._event_pager.page(row["key"], row["count"])
            self._events.show(page or single_page([]), Content())
        if has_log:
            self._log.show_log(name_of(row), row["run_id"])
        wanted = (row["firing"]["firing_id"], self.size.width) if is_approval else None
        if wanted and wanted != self._previewed:
            self._previewed = wanted
            self._approval.clear()
            self.call_after_refresh(spawn, self, self._preview_approval, replacing="approval")

    def labels(self) -> dict[str, str]:
        labels = {view.retry_label(item, self.session) for item in self.rows_for("retry")}
        return {"retry": labels.pop() or "" if len(labels) == 1 else "retry all"}

    def can_approve(self, item: InboxItem) -> bool:
        return "firing" in item

    @rows_action
    async def action_approve(self, items: list[InboxItem]) -> None:
        await firings.approve_each(self, [item["firing"] for item in items])

    can_cancel = can_approve

    @rows_action
    async def action_cancel(self, items: list[InboxItem]) -> None:
        await firings.cancel_all(self, [item["firing"] for item in items])

    def can_retry(self, item: InboxItem) -> bool:
        return view.retry_label(item, self.session) is not None

    @rows_action
    async def action_retry(self, items: list[InboxItem]) -> None:
        events = await self._kept_events(items)
        repeats_work = [item for item in items if item["check"] in ("kept_events", "failing")]
        if repeats_work:
            count = len(events) + sum(item["check"] == "failing" for item in items)
            paid = [name_of(i) for i in repeats_work if self._may_cost_money(i)]
            cost = [f"Each run of {', '.join(dict.fromkeys(paid))} may cost money."] if paid else []
            question = f"Retry {plural(count, 'event' if count == len(events) else 'run')}?"
            if not await self.confirm(question, *self._listed(items), *cost, yes="Retry"):
                return
        others = [item for item in items if item["check"] != "kept_events"]
        await firings.retry_events(self, events)
        await for_each(self, others, self._retry)

    def can_set_aside(self, item: InboxItem) -> bool:
        return view.can_set_aside(item)

    @rows_action
    async def action_set_aside(self, items: list[InboxItem]) -> None:
        events = await self._kept_events(items)
        about = "They leave the Inbox. A run can still be retried from the Runs screen."
        question = f"Set aside {plural(len(events), 'event')}?"
        if events and not await self.confirm(
            question, *self._listed(items), about, yes="Set aside"
        ):
            return
        await firings.set_events_aside(self, events)
        await for_each(self, items, self._set_aside)

    def can_open(self, item: InboxItem) -> bool:
        return self._destination(item) is not None

    @row_action
    async def action_open(self, item: InboxItem) -> None:
        if destination := self._destination(item):
            self.post_message(destination)

    def can_log(self, item: InboxItem) -> bool:
        return "run_id" in item.get("firing", item)

    @row_action
    async def action_log(self, item: InboxItem) -> None:
        run_id = item["firing"]["run_id"] if "firing" in item else item["run_id"]
        self.post_message(OpenRun(name_of(item), run_id))

    def _destination(self, item: InboxItem) -> ShowPane | None:
        name = name_of(item)
        if "firing" in item:
            return ShowPane("queue", name, select=item["firing"]["firing_id"])
        if item["check"] in ("unpublished", "harness_removed"):
            return ShowPane("queue", name)
        if "cause" in item:
            return ShowPane("runs", name, words=f"cause:{item['cause']}")
        if item["subject"] in self.state.sources:
            return ShowPane("sources", select=name)
        return ShowPane("harnesses", select=name) if name in self.state.harnesses else None

    def _may_cost_money(self, item: InboxItem) -> bool:
        harness = self.state.harnesses.get(name_of(item))
        return bool(harness and harness.get("paid")) and item.get("cause") != "publish"

    def _listed(self, items: list[InboxItem]) -> list[Content | str]:
        rows = [
            joined(
                view.what(item), name_of(item), view.why(item, self.session).stylize(MUTED), by="  "
            )
            for item in items
        ]
        return [*first_few([row.truncate(68, ellipsis=True) for row in rows]), ""]

    async def _kept_events(self, items: list[InboxItem]) -> list[KeptEvent]:
        events = []
        for item in items:
            if item["check"] == "kept_events":
                events += await self.ops.kept(name=name_of(item), cause=item["cause"])
        return [event for event in events if event["status"] == "open"]

    async def _fetch_events(self, offset: int, limit: int) -> Page[KeptEvent]:
        newest_first = (await self._kept_events([self.selected] if self.selected else []))[::-1]
        return single_page(newest_first[:limit])

    async def _retry(self, item: InboxItem) -> None:
        name = name_of(item)
        harness = self.state.harnesses.get(name)
        if item["check"] == "source_down":
            await self.ops.poll(name=name)
            self.toast(f"Polling {name}.")
        elif item["check"] == "unpublished":
            held = await self.ops.queue(name=name)
            runs = [(name, f["run_id"]) for f in held if f["waiting_for"] == "publish"]
            await firings.publish_runs(self, runs)
        elif item.get("cause") == "publish":
            await firings.publish_runs(self, [(name, item["run_id"])])
        elif item["check"] == "cannot_start" and harness and harness["paused"]:
            raise HarnessError(f"{name} is paused; it tries again once it is resumed")
        elif item["check"] == "cannot_start":
            await self.ops.resume(name=name)
        elif item["check"] == "failing":
            await self.ops.start(name=name)
            self.toast(f"Started {name}.")
        else:
            self.session.inbox.check_setup()
            self.toast("Checking the setup again.")

    async def _set_aside(self, item: InboxItem) -> None:
        if item["can_set_aside"]:
            await self.ops.set_finding_aside(key=item["key"], message=item["message"])
        elif item["check"] == "events_dropped":
            await self.ops.set_aside(ids=[], name=name_of(item))
        self.session.inbox.forget(item["key"])

    async def _preview_approval(self) -> None:
        assert self._previewed
        try:
            await self._approval.load(self.ops, self._previewed[0], self._approval.outer_size.width)
        except HarnessError as error:
            self._approval.clear(text(error, BAD))
