"""The cockpit. Internal: `harness tui` is the way in."""

from harness_tui.launch import run

__all__ = ["run"]
