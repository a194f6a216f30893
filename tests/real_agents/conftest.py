import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.forges.gitea import running_gitea
from tests.real_agents.model import Model
from tests.real_agents.network import loopback_only
from tests.real_agents.rig import RealAgents
from tests.support.home import Home


@pytest.fixture
def installed():
    if not (folder := os.environ.get("REAL_AGENTS")):
        pytest.skip("REAL_AGENTS does not name a folder that tests/real_agents/install has filled")
    return Path(folder)


@pytest.fixture
def network(installed):
    """The test's own namespace, where every port is free. A server's fixture must ask for it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(loopback_only())
        except PermissionError:
            pytest.skip("a network namespace needs root; try `unshare -rn pytest`")
        yield


@pytest.fixture
def home(monkeypatch):
    # Not under /tmp, which codex lets its commands write to, and where it will not keep helpers.
    with tempfile.TemporaryDirectory(prefix="h-", dir="/var/tmp") as path:
        monkeypatch.setenv("HOME", path)
        yield Home(path)


@pytest.fixture
def model(network):
    with Model() as model:
        yield model


@pytest.fixture
def gitea(network):
    with running_gitea() as gitea:
        yield gitea


@pytest.fixture
async def agents(home, model, installed):
    agents = RealAgents(home, model, installed)
    yield agents
    await agents.stop()
