"""The daemon as a whole, as clients see it."""

import os
import socket
from dataclasses import dataclass
from datetime import datetime

from harness.daemon import views
from harness.daemon.audit import Audit
from harness.daemon.listeners import Listeners
from harness.daemon.reloader import Reloader
from harness.daemon.settings import Settings
from harness.engine.engine import Engine
from harness.model.units import rfc3339
from harness.protocol.events import Snapshot
from harness.protocol.frames import VERSION
from harness.protocol.messages import Status
from harness.store.runs import Search
from harness.version import __version__

SNAPSHOT_RUNS = 200
SNAPSHOT_DELIVERIES = 200


@dataclass(frozen=True)
class StatusView:
    settings: Settings
    engine: Engine
    listeners: Listeners
    reloader: Reloader
    audit: Audit
    started_at: datetime

    def status(self) -> Status:
        paths, engine, listeners = self.settings.paths, self.engine, self.listeners
        status = Status(
            running=True,
            pid=os.getpid(),
            version=__version__,
            protocol=VERSION,
            embedded=self.settings.embedded,
            host=socket.gethostname(),
            started_at=rfc3339(self.started_at),
            config=str(paths.config),
            state=str(paths.state),
            socket=str(paths.socket),
            zone=str(engine.zone),
            harnesses=len(engine.tables()),
            sources=len(engine.config.sources),
            config_errors=self.reloader.errors,
            config_warnings=engine.config.warnings,
            restart_needed=listeners.restart_needed,
            paused=engine.is_paused(),
            draining=engine.draining,
        )
        if listeners.webhooks:
            status["webhook_url"] = listeners.webhooks.url
            status["listener_rejections"] = dict(listeners.webhooks.rejections.counts)
        if listeners.metrics:
            status["metrics_url"] = f"{listeners.metrics.url}/metrics"
        if listeners.ssh:
            status["ssh_listen"] = str(listeners.ssh.address)
        if problem := engine.store.files.problem():
            status["state_problem"] = problem
        return status

    def snapshot(self) -> Snapshot:
        engine = self.engine
        recent = engine.store.runs.find(Search(), SNAPSHOT_RUNS)
        snapshot = Snapshot(
            type="snapshot",
            daemon=self.status(),
            overview=views.overview(engine),
            harnesses=views.harnesses(engine),
            sources=views.sources(engine),
            runs=[views.named_record(run.harness, run.record) for run in recent],
            deliveries=views.deliveries(engine, None, SNAPSHOT_DELIVERIES),
            profiles=views.profiles(engine),
            tui={
                "theme": engine.config.tui.theme,
                "keys": engine.config.tui.keys,
                "bell": engine.config.tui.bell,
            },
            acts=list(self.audit.latest),
        )
        if engine.config.workers:
            snapshot["workers"] = views.workers(engine)
        return snapshot
