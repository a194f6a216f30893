"""A channel server built on the official MCP SDK."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext
from typing import Any

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from pydantic import BaseModel


class Doorbell(BaseModel):
    method: str = "notifications/claude/channel"
    params: dict[str, Any]


class OfficialServer(Server):
    def __init__(self, **handlers):
        super().__init__("relay", **handlers)
        self.sessions = []
        self.exchanges = []
        """The method and status of each HTTP request."""
        self.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._keep_session
        )

    def get_capabilities(self, *args, **options):
        capabilities = super().get_capabilities(*args, **options)
        capabilities.experimental = {"claude/channel": {}}
        return capabilities

    async def ring(self, content, **meta):
        doorbell = Doorbell(params={"content": content, "meta": meta})
        await self.sessions[-1].send_notification(doorbell)

    @asynccontextmanager
    async def serving(self, *, only_newest=False, **options):
        app = self.streamable_http_app(**options)

        async def recording(scope, receive, send):
            async def record(message):
                if message["type"] == "http.response.start":
                    self.exchanges.append((scope["method"], message["status"]))
                await send(message)

            if only_newest and scope["type"] == "http":  # the SDK picks its handler by this
                scope["headers"] = [*scope["headers"], (b"mcp-protocol-version", b"2026-07-28")]
            await app(scope, receive, record)

        config = uvicorn.Config(recording, log_config=None, ws="none", timeout_graceful_shutdown=5)
        server = uvicorn.Server(config)
        server.capture_signals = nullcontext
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield self
            finally:
                server.should_exit = True
                await serving

    async def _keep_session(self, context, params):
        self.sessions.append(context.session)
