"""The form for a harness table."""
