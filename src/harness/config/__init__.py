"""LoadContext, checking and editing `harness.toml`. Internal."""
