"""Operations on the daemon as a whole, and on its sources."""

from harness.daemon import views
from harness.daemon.doctor.diagnose import diagnose_running
from harness.daemon.operations.arguments import Limit
from harness.daemon.shutdown import Shutdown
from harness.daemon.status import StatusView
from harness.engine.engine import Engine
from harness.model.errors import UsageError
from harness.protocol import messages as m
from harness.sources.poll.source import PollSource


def status(view: StatusView, /) -> m.Status:
    return view.status()


async def doctor(view: StatusView, /) -> list[m.Finding]:
    return [finding.view() for finding in await diagnose_running(view)]


def deliveries(
    engine: Engine, /, source: str | None = None, limit: Limit = 100
) -> list[m.Delivery]:
    return views.deliveries(engine, source, limit)


def poll(engine: Engine, /, name: str) -> None:
    if not isinstance(source := engine.sources.find(name), PollSource):
        raise UsageError(f"{source.reference} is not a poll")
    source.poll_now()


async def reload(view: StatusView, /) -> m.Status:
    await view.reloader.reload()
    return view.status()


def shutdown(
    engine: Engine, stop: Shutdown, /, drain: bool = False, all: bool = False
) -> m.Stopping:
    if drain and all:
        raise UsageError("--drain waits for the runs in flight and --all ends them; choose one")
    stop.request(drain=drain, everything=all)
    left = [] if drain or stop.everything else engine.detachable_runs()
    return {"left_running": [{"name": run.name, "run_id": run.record.run_id} for run in left]}
