"""What a daemon is told when it starts, as opposed to what its config says."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo

from harness.clock import Clock
from harness.config.daemon_tables import ServerTable
from harness.model.units import Address
from harness.paths import Paths


@dataclass(frozen=True)
class Settings:
    paths: Paths
    webhook_listen: Address | None = None
    ssh: bool | None = None
    ssh_listen: Address | None = None
    embedded: bool = False
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    clock: Clock = field(default_factory=Clock)
    zone: tzinfo | None = None
    """The machine's own, if None."""

    def override(self, server: ServerTable) -> ServerTable:
        """`[server]`, with flags and variables taking the place of what the file says."""
        given = {
            "webhook_listen": self.webhook_listen,
            "enabled": self.ssh,
            "listen": self.ssh_listen,
        }
        return server.model_copy(update={k: v for k, v in given.items() if v is not None})
