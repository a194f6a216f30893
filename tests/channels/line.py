"""A daemon and a scripted server, with the source `channel.sb` between them."""

import asyncio
import gc

import psutil

from tests.support.home import until
from tests.support.soak import rounds
from tests.support.tables import job, table

SOAK_ROUNDS = rounds(25, 1000)
TOKEN = "a-token-that-must-not-leak"
BEARER = {"env_file": "sb.env", "headers": {"Authorization": "Bearer ${SB_TOKEN}"}}


def channel(url, name="sb", **keys):
    return table("channel", name, url=url, **keys)


def listener(name="review", **keys):
    return job(name, **{"triggers": ["channel.sb"]} | keys)


async def reaches(rig, state, reference="channel.sb", **fields):
    """The source's view, once it has that state and those fields."""

    async def view():
        found = await rig.source(reference)
        return found if (fields | {"state": state}).items() <= found.items() else None

    return await until(view)


def footprint():
    """Open descriptors and live tasks."""
    gc.collect()
    return psutil.Process().num_fds(), len(asyncio.all_tasks())


class Line:
    def __init__(self, rig, server):
        self.rig = rig
        self.server = server
        rig.home.write("sb.env", f"SB_TOKEN={TOKEN}\n")

    def config(self, source=None, **harness_keys):
        source = {"url": self.server.url, **BEARER} | (source or {})
        return channel(**source), listener(**harness_keys)

    async def start(self, state="connected", source=None, **harness_keys):
        await self.rig.start(*self.config(source, **harness_keys))
        return await self.reaches(state)

    async def reaches(self, state, **fields):
        return await reaches(self.rig, state, **fields)

    async def counted(self, **counters):
        async def view():
            found = await self.rig.source("channel.sb")
            return found if {k: v for k, v in found["counters"].items() if v} == counters else None

        return await until(view)

    async def delay(self):
        """How long the listener is waiting to try again, once it is."""
        # The daemon's own sleeps are shorter.
        (delay,) = await until(lambda: self.rig.clock.sleeps(longer_than=0.6))
        return delay

    async def retry(self):
        """Let the wait pass, and return how long it was."""
        await self.rig.clock.advance((delay := await self.delay()) + 1e-6)
        return delay

    async def triggers(self, name="review"):
        return [run["trigger"] for run in await self.rig.runs(name)]
