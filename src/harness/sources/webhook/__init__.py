"""Signed HTTP deliveries."""
