"""Parts of screens. They draw what they are given, and know nothing of the daemon."""
