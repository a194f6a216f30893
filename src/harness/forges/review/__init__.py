"""Reviewing a pull request: findings, their rules, and how they are kept on the forge.

The rules, in `findings` and `state`, are pure. `conversation` reads their state from the forge,
`text` renders it, and `publisher` writes only what differs.
"""
