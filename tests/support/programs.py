"""Outside programs, which a test may find absent."""

import shutil

import pytest


def require(program):
    """Its path. Without it, the test is skipped."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")
