"""The daemon's messages as words and figures, the same in the CLI and the cockpit. Internal."""
