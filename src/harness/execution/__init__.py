"""Executing a run: its processes, terminal, log and workspace. Internal."""
