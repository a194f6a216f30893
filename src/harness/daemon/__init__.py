"""Wiring the parts together, and the doors to them. Internal."""
