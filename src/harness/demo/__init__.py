"""`harness demo`: a daemon, a config and some senders, all in a temporary folder. Internal."""
