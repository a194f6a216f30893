"""The cockpit. Internal: `harness tui` is the way in."""
