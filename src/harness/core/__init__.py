"""Decisions and formats. Nothing here does I/O, and time is passed in. Internal."""
