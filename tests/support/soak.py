"""Tests marked `soak` have a quick form, and a long one that `make soak` selects."""

import os

SOAKING = bool(os.environ.get("SOAK"))


def rounds(quick, long):
    return long if SOAKING else quick
