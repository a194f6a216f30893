"""The daemon's network listeners: webhooks, metrics and SSH. Each is off unless asked for."""

import hashlib
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from harness import log
from harness.config.daemon_tables import ServerTable
from harness.config.files import read_text
from harness.daemon.roles import ServeControl
from harness.daemon.settings import Settings
from harness.engine.engine import Engine
from harness.model.units import is_loopback
from harness.sources.webhook.app import WebhookApp
from harness.sources.webhook.rejections import Rejections
from harness.sources.webhook.server import HttpServer, bind, tls_context

if TYPE_CHECKING:
    from harness.daemon.ssh.server import SshServer

_FIXED_AT_START = (
    *("webhook_listen", "webhook_tls_cert_file", "webhook_tls_key_file"),
    *("metrics_listen", "metrics_token_file", "enabled", "listen"),
)


class Listeners:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self.server = settings.override(engine.config.server)
        """`[server]` as it was at the start. A reload does not change the listeners."""
        self.restart_needed: list[str] = []
        self.webhooks: HttpServer | None = None
        self.metrics: HttpServer | None = None
        self.ssh: SshServer | None = None
        self._fixed = _fixed_at_start(self.server)
        self._settings = settings
        self._engine = engine

    def bind(self, stack: AsyncExitStack, serve: ServeControl) -> None:
        """Claim each port, so that one in use is found before anything has started."""
        server, engine = self.server, self._engine
        if address := server.webhook_listen:
            certificate, key = server.webhook_tls_cert_file, server.webhook_tls_key_file
            tls = tls_context(certificate, key) if certificate and key else None
            app = WebhookApp(engine.sources, engine.clock, rejections := Rejections(engine.clock))
            listener = stack.enter_context(bind(address, "webhook_listen"))
            self.webhooks = HttpServer(app, listener, engine.clock, tls, rejections)
            if not tls and not is_loopback(address.host):
                log.warning(
                    "the webhook listener is not on loopback and has no TLS", listen=address
                )
        # Imported here, so that a daemon pays only for what it has switched on.
        if address := server.metrics_listen:
            from harness.daemon.metrics import MetricsApp

            metrics = MetricsApp(engine, server)
            listener = stack.enter_context(bind(address, "metrics_listen"))
            self.metrics = HttpServer(metrics, listener, engine.clock)
        if server.enabled:
            from harness.daemon.ssh.server import SshServer

            listener = stack.enter_context(bind(server.listen, "[server] listen"))
            self.ssh = SshServer(listener, self._settings, serve)

    async def open(self, early: AsyncExitStack, late: AsyncExitStack) -> None:
        """Webhooks close `early`. Metrics and SSH close `late`, so they can show the shutdown."""
        for listener, stack in ((self.webhooks, early), (self.metrics, late), (self.ssh, late)):
            if listener:
                await listener.start()
                stack.push_async_callback(listener.close)

    def reconfigure(self, server: ServerTable) -> None:
        wanted = self._settings.override(server)
        fixed = _fixed_at_start(wanted)
        self.restart_needed = [key for key in fixed if fixed[key] != self._fixed[key]]
        if self.restart_needed:
            keys = ",".join(self.restart_needed)
            log.warning("a daemon restart is required to apply a change to [server]", keys=keys)
        if self.ssh:
            self.ssh.authorize(wanted)

    def tick(self) -> None:
        for listener in (self.webhooks, self.metrics):
            if listener:
                listener.tick()


def _fixed_at_start(server: ServerTable) -> dict[str, object]:
    values: dict[str, object] = {key: getattr(server, key) for key in _FIXED_AT_START}
    for key, value in values.items():
        if isinstance(value, Path):  # a renewed certificate keeps its name
            with suppress(ValueError):  # an unreadable file differs from the one that was read
                values[key] = value, hashlib.sha256(read_text(value).encode()).digest()
    return values
