"""Operations on what needs a person."""

import shlex

from harness.agents import AGENTS
from harness.config.harness_table import HarnessTable
from harness.daemon import inbox as listing
from harness.daemon import views
from harness.daemon.doctor.diagnose import diagnose_live, diagnose_setup
from harness.daemon.operations import runs
from harness.daemon.operations.arguments import Number
from harness.daemon.status import StatusView
from harness.engine.engine import Engine
from harness.protocol.inbox import FiringDetail, InboxItem


async def inbox(view: StatusView, /, setup: bool = False) -> list[InboxItem]:
    if setup:
        return listing.items(view, await diagnose_setup(view), of_setup=True)
    approvals = listing.approvals(view.engine)
    return [*approvals, *listing.items(view, diagnose_live(view), of_setup=False)]


def set_finding_aside(engine: Engine, /, key: str, message: str) -> None:
    engine.store.notes.set_note(listing.SET_ASIDE, key, message)


def firing(engine: Engine, /, firing_id: Number) -> FiringDetail:
    waiting = engine.held_firing(firing_id)
    held = waiting.firing
    detail = FiringDetail(firing=views.queued(waiting))
    if (event_file := engine.store.firings.event_file(held)).exists():
        detail["event_file"] = str(event_file)
    if engine.store.publications.get(firing_id):
        detail["run"] = runs.logs(engine, held.harness, held.run_id)
    if harness := engine.find_triggered(held.harness):
        table = harness.table
        detail["starts"], detail["after"] = _starts(table), table.after
        detail["is_template"] = table.templated
        if prompt := table.prompt_template or table.prompt:
            detail["prompt"] = str(prompt)
        elif prompt_file := table.prompt_template_file or table.prompt_file:
            detail["prompt_file"] = str(prompt_file)
    return detail


def _starts(table: HarnessTable) -> str:
    parts = [
        shlex.join([table.harness, *table.args] if table.harness in AGENTS else table.argv),
        table.model,
        table.access and f"access {table.access}",
        "auto_accept" if table.auto_accept else None,
        "in a sandbox" if table.sandbox else "with no sandbox",
    ]
    return ", ".join(filter(None, parts))
