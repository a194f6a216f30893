"""Reading, checking and editing `harness.toml`. Internal."""
