"""The small process that executes one run, with or without a daemon.

It imports only the standard library and our lightest layers, as an import contract checks. It
imports everything before it begins, because an upgrade may replace our files while it runs.
"""
