"""Reviewing a pull request: findings, their rules, and how they are kept on the forge."""
