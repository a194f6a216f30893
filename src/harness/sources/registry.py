"""Every declared source, kept in step with the config."""

import asyncio
from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

from harness.config.model import Config
from harness.config.webhook_table import WebhookTable
from harness.model.errors import UnknownSource, suggestion
from harness.sources.outbound import OutboundSource
from harness.sources.poll.source import PollSource
from harness.sources.source import Source, SourceContext
from harness.sources.webhook.route import Route, WebhookSource
from harness.tasks import Tasks


class Sources:
    def __init__(self, context: SourceContext) -> None:
        self.by_reference: dict[str, Source] = {}
        self.routes: Mapping[str, Route] = {}
        """By name. Replaced whole, so that a request in flight keeps the route it found."""
        self._context = context
        self._webhooks: dict[str, WebhookSource] = {}
        self._outbound: dict[str, OutboundSource[Any]] = {}
        self._tasks = Tasks()
        self._locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        """By endpoint or source, so that two tasks never overlap, even if a source is renamed."""

    def apply(self, config: Config, *, listening: bool) -> None:
        webhooks, outbound, routes = {}, {}, {}
        for reference, table in config.sources.items():
            bound = {name: config.harnesses[name] for name in config.bindings[reference]}
            if isinstance(table, WebhookTable):
                webhook = self._webhooks.get(reference) or WebhookSource(reference, self._context)
                if route := webhook.configure(table, bound, listening=listening):
                    routes[webhook.name] = route
                webhooks[reference] = webhook
            else:
                outbound[reference] = self._outbound.get(reference) or self._new(reference)
                outbound[reference].configure(table, bound)
        for reference in self._outbound.keys() - outbound.keys():
            self._outbound[reference].disconnect()
        self._webhooks, self._outbound, self.routes = webhooks, outbound, routes
        self.by_reference = {ref: webhooks.get(ref) or outbound[ref] for ref in config.sources}

    def tick(self) -> None:
        for source in self._outbound.values():
            source.tick()

    async def close(self) -> None:
        for outbound in self._outbound.values():
            outbound.disconnect()
        await self._tasks.join()
        for source in self.by_reference.values():
            source.log.flush()

    def find(self, reference: str) -> Source:
        """By reference, or by a bare name that only one source has."""
        found = [s for s in self.by_reference.values() if reference in (s.reference, s.name)]
        if len(found) != 1:
            hint = suggestion(reference, self.by_reference)
            raise UnknownSource(f'"{reference}" does not name one source{hint}')
        return found[0]

    def _new(self, reference: str) -> OutboundSource[Any]:
        if reference.startswith("poll."):
            return PollSource(reference, self._context, self._tasks, self._locks)
        # A daemon with no channels need not pay for httpx.
        from harness.sources.channel.source import ChannelSource

        return ChannelSource(reference, self._context, self._tasks, self._locks)
