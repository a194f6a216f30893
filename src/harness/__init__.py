"""Start a fresh, recorded run of an AI agent from a webhook, an MCP channel or a clock.

The names in `__all__` are the public API. Every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from harness.version import __version__ as __version__

if TYPE_CHECKING:
    from harness.config.loader import load_config
    from harness.config.problems import ConfigError
    from harness.daemon.embedded import EmbeddedDaemon
    from harness.model.errors import HarnessError
    from harness.protocol.client import Client, connect

__all__ = ["Client", "ConfigError", "EmbeddedDaemon", "HarnessError", "connect", "load_config"]

# Imported on first use, so that a CLI verb which only talks to the socket starts quickly.
_EXPORT_MODULES = {
    "Client": "harness.protocol.client",
    "ConfigError": "harness.config.problems",
    "EmbeddedDaemon": "harness.daemon.embedded",
    "HarnessError": "harness.model.errors",
    "connect": "harness.protocol.client",
    "load_config": "harness.config.loader",
}


def __getattr__(name: str) -> object:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name]), name)
