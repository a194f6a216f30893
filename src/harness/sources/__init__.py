"""Where firings come from: webhooks, channels, polls and schedules. They know nothing of runs."""
