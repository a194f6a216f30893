"""The rig cannot reach a real model, or start an agent that it did not install."""

import shutil
import socket
from pathlib import Path

import pytest

from harness.agents import AGENTS
from tests.real_agents.rig import RealAgents


def test_the_namespace_has_only_loopback(network):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]


def test_no_agent_is_set_up_where_there_is_another_interface(home, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "lo"), (2, "eth0")])
    with pytest.raises(RuntimeError, match="only loopback"):
        RealAgents(home, model=None, installed=tmp_path)


async def test_every_agent_comes_from_the_installed_folder(agents, home, installed):
    for agent in AGENTS.values():
        found = Path(shutil.which(agent.program, path=home.environ["PATH"]))
        assert found.resolve().is_relative_to(installed.resolve())
