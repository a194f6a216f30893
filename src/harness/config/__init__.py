"""Loading, checking and editing `harness.toml`. Internal."""
