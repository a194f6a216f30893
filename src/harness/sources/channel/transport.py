"""HTTP for a channel: its headers, the redirect rule, and failures in the operator's terms."""

import errno
import os
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

from harness.config.channel_table import ChannelTable
from harness.model.records import Json
from harness.model.units import is_loopback
from harness.sources.channel.errors import (
    CannotConnect,
    PeerClosed,
    PeerDead,
    RedirectRefused,
    Unreachable,
)
from harness.version import __version__

MAX_REDIRECTS = 5
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
DEAD_PEER_SECONDS = 60
"""How long those probes take. Linux's TCP_KEEPIDLE is TCP_KEEPALIVE on macOS."""


@cache
def _shared_tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


class Transport:
    def __init__(self, table: ChannelTable) -> None:
        try:
            self._url = httpx.URL(table.url)
            is_local = is_loopback(self._url.host)
        except (httpx.InvalidURL, ValueError):
            raise CannotConnect("the host in url is not a valid name or address") from None
        try:
            self._client = _client(is_local=is_local)
        except OSError:
            raise CannotConnect("cannot read the daemon's SSL_CERT_FILE or SSL_CERT_DIR") from None
        except (httpx.InvalidURL, ValueError, ImportError):
            raise CannotConnect(
                "cannot use the daemon's HTTPS_PROXY, ALL_PROXY or NO_PROXY; a proxy must be HTTP"
            ) from None
        self._client.headers.update({k: v.get_secret_value() for k, v in table.headers.items()})

    async def close(self) -> None:
        await self._client.aclose()

    @asynccontextmanager
    async def request(
        self, step: str, method: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AsyncIterator[httpx.Response]:
        """A streamed response. `step` names what we were doing, for the errors."""
        url = self._url
        if body:
            headers = {**headers, "Content-Type": "application/json"}
        with _as_channel_errors(step, "the server hung up, or does not speak HTTP"):
            for _ in range(MAX_REDIRECTS + 1):
                async with self._client.stream(
                    method,
                    url,
                    headers=headers,
                    content=body,
                    extensions={"trace": _handshake_guard()},
                ) as answer:
                    if answer.next_request is None:
                        with _as_channel_errors(step, "the connection broke"):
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
    with suppress(OSError):  # it has closed already, which the next read reports
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEPALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _client(*, is_local: bool) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        headers={
            "User-Agent": f"harness/{__version__}",
            # Nothing is decompressed, so no small body can grow into a large one.
            "Accept-Encoding": "identity",
            "Accept": "application/json, text/event-stream",
        },
        # The session keeps only the first cookies, because a server could add more for ever.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        verify=_shared_tls(),
        # A proxy would see the credentials of a plain loopback session.
        trust_env=not is_local,
        timeout=None,
    )


def _handshake_guard() -> Callable[[str, Json], Awaitable[None]]:
    """httpcore leaves the socket open when a TLS handshake is cancelled, as our timeouts do."""
    connections = []

    async def trace(event: str, details: Json) -> None:
        if event == "connection.connect_tcp.complete":
            connections.append(details["return_value"])
        elif event.endswith("start_tls.failed") and connections:
            await connections.pop().aclose()

    return trace


def _origin(url: httpx.URL) -> tuple[object, ...]:
    return url.scheme, url.host, url.port


@contextmanager
def _as_channel_errors(step: str, otherwise: str) -> Iterator[None]:
    """httpx's own text is vague, or quotes what the server sent."""
    try:
        yield
    except httpx.ProxyError as error:
        raise Unreachable(f"{step} failed: the proxy refused to connect") from error
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = _root_cause(error)
        gave_up = cause and cause.errno in (errno.ETIMEDOUT, errno.EHOSTUNREACH)
        if gave_up and not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            raise PeerDead(f"{step} failed: the server stopped answering") from error
        broken = isinstance(error, httpx.RemoteProtocolError | httpx.ReadError)
        kind = PeerClosed if broken else Unreachable
        raise kind(f"{step} failed: {_describe(cause) or otherwise}") from error


def _root_cause(error: BaseException | None) -> OSError | None:
    while error and not (isinstance(error, OSError) and error.errno):
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or error.__context__
    return error if isinstance(error, OSError) else None


def _describe(cause: OSError | None) -> str | None:
    match cause:
        case ssl.SSLCertVerificationError():
            return f"the TLS certificate is not trusted ({cause.verify_message})"
        case ssl.SSLError():
            return "the TLS connection failed"
        case socket.gaierror():
            return "the host name does not resolve"
        case OSError(errno=int(number)):
            return os.strerror(number).lower()
    return None
