"""`result_schema`: an answer as data. Its modules import jsonschema, which is slow to load."""

MISFIT = 65
"""The exit status of the check, if the answer does not fit."""
