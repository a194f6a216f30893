import pytest

from tests.channels.line import Line
from tests.channels.scripted import ScriptedServer


@pytest.fixture
async def server():
    async with ScriptedServer() as server:
        yield server


@pytest.fixture
async def line(rig, server):
    yield Line(rig, server)
    await rig.stop()  # while the server is still there to say goodbye to
