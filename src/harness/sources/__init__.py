"""Where firings come from. A source is handed `fire`, and knows nothing of runs. Internal."""
