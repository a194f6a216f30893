"""Clients that write their own bytes."""

import asyncio
from contextlib import asynccontextmanager, suppress


def as_bytes(request, *, body=True):
    """An httpx request as it goes on the wire."""
    lines = [b"POST %s HTTP/1.1" % request.url.raw_path, *map(b": ".join, request.headers.raw)]
    return b"\r\n".join(lines) + b"\r\n\r\n" + (request.content if body else b"")


class Wire:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer

    async def response(self):
        """The status, the headers by lower-case name, and the body."""
        status, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        body = await self.reader.readexactly(int(headers.get("content-length", 0)))
        return int(status.split()[1]), headers, body

    async def ask(self, data):
        self.writer.write(data)
        return await self.response()

    async def hung_up(self):
        """Wait for the other side to close, and return what it sent first."""
        with suppress(ConnectionError):
            return await self.reader.read()
        return b""


@asynccontextmanager
async def wire(address, sending=b""):
    """Connect to a URL's port, or to a Unix socket's path."""
    if isinstance(address, str):
        reader, writer = await asyncio.open_connection("127.0.0.1", int(address.rpartition(":")[2]))
    else:
        reader, writer = await asyncio.open_unix_connection(address)
    writer.write(sending)
    try:
        yield Wire(reader, writer)
    finally:
        writer.transport.abort()
        with suppress(OSError):
            await writer.wait_closed()
