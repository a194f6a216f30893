import os

import pytest

from tests.channels.scripted import ScriptedServer


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, home):
    """Nothing of this machine's terminal or home folder reaches a cockpit."""
    for name in [name for name in os.environ if name.startswith(("TEXTUAL", "NO_COLOR"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home.path))


@pytest.fixture
async def channel(rig):
    async with ScriptedServer() as server:
        yield server
        await rig.stop()
