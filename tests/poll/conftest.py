import json

import pytest

from tests.channels.line import reaches
from tests.support.home import until
from tests.support.tables import job, table

PRINT = "cat feed"


class Feed:
    """A daemon with `poll.feed`, whose command is a shell script beside the config."""

    def __init__(self, rig):
        self.rig = rig
        self.folder = rig.home.config.parent
        self.holds()

    def holds(self, *lines):
        """Each is an ID, an object, or bytes to print as they are."""
        objects = ({"id": line} if isinstance(line, str) else line for line in lines)
        data = (o if isinstance(o, bytes) else json.dumps(o).encode() + b"\n" for o in objects)
        self.rig.home.write("feed", b"".join(data))

    def runs(self, script):
        self.rig.home.write("poll.sh", f"echo >> polls\n{script}\n")

    def config(self, harness=None, **keys):
        source = table("poll", "feed", **{"argv": ["sh", "poll.sh"]} | keys)
        return source, job(triggers=["poll.feed"], **harness or {})

    async def start(self, script=PRINT, harness=None, **keys):
        self.runs(script)
        await self.rig.start(*self.config(harness, **keys))
        return await self.resting()

    @property
    def polls(self):
        path = self.folder / "polls"
        return len(path.read_text()) if path.exists() else 0

    def _waits(self):
        return self.rig.clock.sleeps(longer_than=5)  # the daemon's own sleeps are shorter

    async def resting(self):
        """The source's view, once a poll is over."""
        await until(self._waits)
        return await self.rig.source("poll.feed")

    async def again(self):
        """Let the next poll happen, and return how long the wait for it was."""
        [wait] = await until(self._waits)
        await self.rig.clock.advance(wait)
        await self.resting()
        return wait

    async def reaches(self, state):
        return await reaches(self.rig, state, "poll.feed")

    async def decided(self, decision="fired"):
        """The IDs that this daemon has decided so, oldest first."""
        deliveries = reversed(await self.rig.call("deliveries", limit=100))
        return [entry.get("event_id") for entry in deliveries if entry["decision"] == decision]


@pytest.fixture
def feed(rig):
    return Feed(rig)
