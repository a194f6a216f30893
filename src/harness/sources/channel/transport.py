"""HTTP for a channel: its headers, the redirect rule, and failures in the operator's terms."""

import os
import socket
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import cache

import httpx

from harness import __version__
from harness.config.source_tables import ChannelTable
from harness.core.records import Json
from harness.core.units import is_loopback
from harness.sources.channel.errors import (
    AuthenticationFailed,
    PeerDead,
    RedirectRefused,
    Unreachable,
)

MAX_REDIRECTS = 5
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
DEAD_PEER_SECONDS = 60
"""How long those probes take to notice. The first two names are Linux's and macOS's for one."""


@cache
def _shared_tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Transport:
    def __init__(self, table: ChannelTable) -> None:
        self._url = httpx.URL(table.url)
        self._client = httpx.AsyncClient(
            headers={
                "User-Agent": f"harness/{__version__}",
                # Nothing is decompressed, so no small body can grow into a large one.
                "Accept-Encoding": "identity",
                "Accept": "application/json, text/event-stream",
            },
            verify=_shared_tls(),
            # A proxy would see the credentials of a plain loopback session.
            trust_env=not is_loopback(self._url.host),
            timeout=None,
        )
        self._client.headers.update({k: v.get_secret_value() for k, v in table.headers.items()})

    async def close(self) -> None:
        await self._client.aclose()

    @asynccontextmanager
    async def request(
        self, step: str, method: str, headers: Mapping[str, str], message: Json | None = None
    ) -> AsyncIterator[httpx.Response]:
        """A streamed response. `step` names what we were doing, for the errors."""
        url = self._url
        with _explained(step):
            for _ in range(MAX_REDIRECTS + 1):
                async with self._client.stream(
                    method, url, headers=headers, json=message
                ) as answer:
                    if answer.next_request is None:
                        _require_access(step, answer)
                        yield answer
                        return
                    url = answer.next_request.url
                if _origin(url) != _origin(self._url) or url.userinfo:
                    raise RedirectRefused(
                        f"{step} failed: the server redirects to another origin, which is not "
                        "trusted with the headers; if you trust it, set url to that address"
                    )
        raise RedirectRefused(f"{step} failed: more than {MAX_REDIRECTS} redirects")


def keep_alive(response: httpx.Response) -> None:
    """Have the kernel probe a quiet stream, so that a dead peer cannot stay `connected`."""
    connection = response.extensions["network_stream"].get_extra_info("socket")
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _origin(url: httpx.URL) -> tuple[object, ...]:
    return url.scheme, url.host, url.port


def _require_access(step: str, response: httpx.Response) -> None:
    if response.status_code in (401, 403):
        raise AuthenticationFailed(
            f"{step} failed: the server refused the credentials (HTTP {response.status_code}); "
            "check headers and env_file"
        )


@contextmanager
def _explained(step: str) -> Iterator[None]:
    try:
        yield
    except httpx.ReadTimeout as error:
        raise PeerDead(f"{step} failed: the server stopped answering") from error
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unreachable(f"{step} failed: {_root_cause(error)}") from error


def _root_cause(error: BaseException) -> str:
    """httpx's own text is vague, or quotes what the server sent."""
    cause: BaseException | None = error
    while cause:
        match cause:
            case ssl.SSLCertVerificationError():
                return f"the TLS certificate is not trusted ({cause.verify_message})"
            case ssl.SSLError():
                return "the TLS connection failed"
            case socket.gaierror():
                return "the host name does not resolve"
            case OSError(errno=int(number)):
                return os.strerror(number).lower()
            case BaseExceptionGroup():
                cause = cause.exceptions[0]
            case _:
                cause = cause.__cause__ or cause.__context__
    return "the server hung up, or does not speak HTTP"
