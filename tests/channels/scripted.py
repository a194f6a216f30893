"""A channel server on bare sockets, which misbehaves as a test tells it to."""

import asyncio
import json
import socket
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from tests.support.home import until

STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
SILENCE = b""
"""As an answer: keep the connection open, and say nothing."""


def response(status, body=b"", **headers):
    if not isinstance(body, bytes):
        body, headers = json.dumps(body).encode(), {"content_type": "application/json"} | headers
    headers |= {"content_length": len(body), "connection": "close"}
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}\r\n".encode() + body


def welcome(**changes):
    result = {
        "protocolVersion": "2025-11-25",
        "capabilities": {"experimental": {"claude/channel": {}}},
    }
    return {"jsonrpc": "2.0", "id": 1, "result": result | changes}


def doorbell(content="ring", **params):
    params = {"content": content, **params}
    return {"jsonrpc": "2.0", "method": "notifications/claude/channel", "params": params}


def event(message, id=None):
    return ((f"id: {id}\n" if id else "") + f"data: {json.dumps(message)}\n\n").encode()


@dataclass
class Request:
    step: str
    """initialize, initialized, reply, GET or DELETE."""
    target: str
    headers: dict
    message: dict | None


class ScriptedServer:
    def __init__(self):
        self.requests = []
        self.answers = {}
        """By step: the bytes to answer with, or a function of the request that may give them."""
        self.sessions = set()
        self.streams = []
        self.port = None
        self._ids = count(1)
        self._connections = {}

    async def __aenter__(self):
        # Bound for the whole test, so that nobody else gets the port while the server is down.
        self._claim = socket.socket()
        self._claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._claim.bind(("127.0.0.1", 0))
        self.port = self._claim.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()
        self._claim.close()

    async def start(self, tls=None):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", self.port, ssl=tls)

    async def stop(self):
        self._server.close()
        for writer in self._connections.values():
            writer.close()
        await until(lambda: not self._connections)

    @property
    def connections(self):
        return len(self._connections)

    @property
    def steps(self):
        return [request.step for request in self.requests]

    def sent(self, step):
        return [request for request in self.requests if request.step == step]

    async def send(self, data, id=None):
        """Put a message, or raw bytes, on the stream."""
        (stream,) = self.streams
        stream.write(data if isinstance(data, bytes) else event(data, id))
        with suppress(ConnectionError):
            await stream.drain()

    def cut(self):
        self.streams.pop().close()

    def usual_answer(self, request):
        session = request.headers.get("mcp-session-id")
        if request.step == "initialize":
            self.sessions.add(session := f"s{next(self._ids)}")
            return response(200, welcome(), mcp_session_id=session)
        if session not in self.sessions:
            return response(404)
        if request.step == "DELETE":
            self.sessions.remove(session)
        return STREAM_HEAD if request.step == "GET" else response(202)

    def _accept(self, reader, writer):
        task = asyncio.create_task(self._serve(reader, writer))
        self._connections[task] = writer
        task.add_done_callback(self._connections.pop)

    async def _serve(self, reader, writer):
        with suppress(OSError, EOFError):
            self.requests.append(request := await _read(reader))
            answer = self.answers.get(request.step)
            answer = answer(request) if callable(answer) else answer
            writer.write(answer := self.usual_answer(request) if answer is None else answer)
            if answer == STREAM_HEAD:
                self.streams.append(writer)
            await reader.read()
        if writer in self.streams:
            self.streams.remove(writer)
        writer.close()
        with suppress(OSError):
            await writer.wait_closed()


async def _read(reader):
    first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
    method, target, _ = first.split()
    headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
    if method != "POST":
        return Request(method, target, headers, None)
    message = json.loads(await reader.readexactly(int(headers["content-length"])))
    step = message.get("method", "reply").removeprefix("notifications/")
    return Request(step, target, headers, message)
