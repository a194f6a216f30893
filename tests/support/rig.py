"""A real daemon on the test's own loop, with a clock that the test holds."""

import asyncio
import json
from contextlib import AsyncExitStack
from datetime import UTC

import httpx

from harness.daemon.daemon import running
from harness.daemon.settings import Settings
from harness.execution.terminal import STOP_GRACE
from harness.protocol.client import connect
from harness.sources.webhook.sender import signed_delivery
from tests.support.clock import FakeClock
from tests.support.home import until
from tests.support.tables import LISTEN, job, webhook


class Rig:
    def __init__(self, home):
        self.home = home
        self.clock = FakeClock()
        self.daemon = None
        self._stack = AsyncExitStack()

    async def start(self, *config, zone=UTC, **settings):
        """Start on `config`, or with none on the config that is there."""
        if config:
            self.home.configure(*config)
        paths, environ = self.home.paths, self.home.environ
        settings = Settings(paths, environ=environ, clock=self.clock, zone=zone, **settings)
        self.daemon = await self._stack.enter_async_context(running(settings))
        self.url = self.daemon.status().get("webhook_url")
        self.client = await self._stack.enter_async_context(connect(paths.socket))
        unlimited = httpx.Limits(max_connections=None)
        http = httpx.AsyncClient(trust_env=False, verify=False, timeout=60, limits=unlimited)
        self.http = await self._stack.enter_async_context(http)

    async def serve(self, source=None, **harness_keys):
        """Start with the usual pair: `webhook.gh`, firing the command `review`."""
        await self.start(LISTEN, webhook(**source or {}), job(**harness_keys))

    async def stop(self):
        """An orderly shutdown. Time is made to pass for whatever ignores SIGTERM."""
        closing = asyncio.ensure_future(self._stack.aclose())
        while not (await asyncio.wait([closing], timeout=1))[0]:
            await self.clock.advance(STOP_GRACE)
        await closing

    async def restart(self, **settings):
        await self.stop()
        await self.start(**settings)

    async def reload(self, *config):
        self.home.configure(*config)
        return await self.call("reload")

    async def call(self, operation, **args):
        return await self.client.call(operation, **args)

    async def subscribe(self, progress=False):
        """A list that starts with the snapshot, and grows with each event."""
        client = await self._stack.enter_async_context(connect(self.home.paths.socket))
        events = []

        async def collect():
            async for event in client.events(progress=progress):
                events.append(event)

        self._stack.callback(asyncio.create_task(collect()).cancel)
        await until(lambda: events)
        return events

    def signed(self, body=None, *, name="gh", event="pull_request", id=None, headers=None):
        """A request as the source's sender would sign it. A body that is not bytes goes as JSON."""
        body = body if isinstance(body, bytes) else json.dumps(body or {"number": 1}).encode()
        table, now = self.daemon.engine.config.sources[f"webhook.{name}"], self.clock.now()
        request = signed_delivery(self.url, name, table, body, event, id, now.timestamp())
        request.headers.update(headers or {})
        return request

    async def deliver(self, body=None, **details):
        return await self.http.send(self.signed(body, **details))

    async def fire(self, body=None, **details):
        """Deliver, and return what the first harness did with it."""
        return (await self.deliver(body, **details)).json()["firings"][0]

    async def runs(self, name="review"):
        """Oldest first."""
        return (await self.call("runs", name=name, limit=10_000))[::-1]

    async def outcomes(self, name="review"):
        return [run["outcome"] for run in await self.runs(name)]

    async def ended(self, run_id=1, name="review"):
        """The record, once that run is over."""

        async def record():
            found = (run for run in await self.runs(name) if run["run_id"] == run_id)
            return next((run for run in found if run["outcome"] != "running"), None)

        return await until(record)

    async def describe(self, name="review"):
        return await self.call("describe", name=name)

    async def reaches(self, state, name="review"):
        """The harness's view, once it is in `state`."""

        async def view():
            return found if (found := await self.describe(name))["state"] == state else None

        return await until(view)

    async def source(self, reference="webhook.gh"):
        return next(s for s in await self.call("triggers") if s["source"] == reference)
