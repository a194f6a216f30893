"""A sandbox's only way out: an HTTP proxy that allows the listed hosts.

A request for the proxy's own address is a model call, and goes to the run's relay.

Each connection has a thread, as looking up a name blocks.
"""

import base64
import re
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from io import BufferedReader
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from harness.execution.loop import Loop
from harness.execution.script import Network
from harness.model.errors import CannotStart
from harness.model.hosts import WEB_PORTS, Host, is_address, is_listed, is_public, parse_host
from harness.model.units import KIB, is_loopback

PORT = 31280
ADDRESS = Host("127.0.0.1", PORT)
MAX_CONNECTIONS = 256
MAX_HEAD = 64 * KIB
MAX_NOTES = 200
TIMEOUT = 30
_REQUEST = re.compile(
    rb"(?:CONNECT (\S+)|([A-Z]+) (?:http://([^\s/?#]+))?(/\S*)?) HTTP/1\.[01]\r?\n"
)
_HEADER = re.compile(rb"([\w!#$%&'*+.^`|~-]+):([^\r\n\0]*)\r?\n")
_PROXY_HEADERS = (b"host", b"connection", b"proxy-connection", b"proxy-authorization")


class ProxyError(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class ProxyRequest(NamedTuple):
    host: Host
    method: str
    path: bytes
    headers: list[tuple[bytes, bytes]]

    @property
    def is_tunnel(self) -> bool:
        return self.method == "CONNECT"


class Proxy:
    def __init__(
        self,
        network: Network,
        loop: Loop,
        note: Callable[[str], None],
        connect_to_relay: Callable[[], socket.socket] | None,
    ) -> None:
        self._listed = [parse_host(host) for host in network.hosts]
        self._proxies = network.proxies
        self._relayed_hosts = network.relay.hosts if network.relay else []
        self._connect_to_relay = connect_to_relay
        self._loop = loop
        self._note = note
        self._noted: set[str] = set()
        self._slots = threading.Semaphore(MAX_CONNECTIONS)

    def serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        self._loop.add_reader(listener.fileno(), partial(self._accept, listener))

    def stop_serving(self, listener: socket.socket) -> None:
        self._loop.remove_reader(listener.fileno())
        listener.close()

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            client = listener.accept()[0]
            if self._slots.acquire(blocking=False):
                threading.Thread(target=self._handle, args=[client], daemon=True).start()
            else:
                self.note_once(f"refused a connection, as {MAX_CONNECTIONS} are open")
                client.close()

    def note_once(self, text: str) -> None:
        if text not in self._noted and len(self._noted) < MAX_NOTES:
            self._noted.add(text)
            last = "; no more are noted" if len(self._noted) == MAX_NOTES else ""
            self._note(f"sandbox: {text}{last}")

    def _handle(self, client: socket.socket) -> None:
        with suppress(OSError), client, client.makefile("rb") as incoming:
            try:
                client.settimeout(TIMEOUT)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                self._forward(_read_request(incoming), incoming, client)
            except ProxyError as refusal:
                self._loop.call_soon(partial(self.note_once, str(refusal)))
                status, body = refusal.status, f"Harness's sandbox {refusal}\n"
                head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}"
                client.sendall(f"{head}\r\nConnection: close\r\n\r\n{body}".encode())
        self._slots.release()

    def _forward(
        self, request: ProxyRequest, incoming: BufferedReader, client: socket.socket
    ) -> None:
        host, upstream = request.host, None
        if host == ADDRESS and self._connect_to_relay:
            connect = self._connect_to_relay
        else:
            if url := upstream_proxy(self._proxies, host, request.is_tunnel):
                upstream = urlsplit(url)
            connect = partial(_connect, host, self._allowed_addresses(host), upstream)
        # The upstream proxy would read anything after the body as a new, unchecked request.
        limit = _body_size(request) if upstream and not request.is_tunnel else None
        with connect() as server:
            if request.is_tunnel and not upstream:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            elif request.is_tunnel:
                server.sendall(_head(request, upstream))
                client.sendall(_tunnel_answer(host, server))
            else:
                server.sendall(_head(request, upstream))
            client.settimeout(None)
            server.settimeout(None)
            sending = threading.Thread(target=_send, args=[incoming, server, limit], daemon=True)
            sending.start()
            with suppress(OSError):
                while data := server.recv(64 * KIB):
                    client.sendall(data)
            for end in (client, server):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            sending.join()

    def _allowed_addresses(self, host: Host) -> list[str]:
        """Only these are connected to, so a second lookup cannot lead elsewhere."""
        if self._is_relayed(host):
            reason = f"refused {host}, which only the relay may reach"
            raise ProxyError(HTTPStatus.FORBIDDEN, reason)
        if not is_listed(host, self._listed):
            reason = f"refused {host}, which is not in sandbox_hosts"
            raise ProxyError(HTTPStatus.FORBIDDEN, reason)
        addresses = [Host(address, host.port) for address in _addresses_of(host)]
        allowed = [a.name for a in addresses if is_public(a.name) or is_listed(a, self._listed)]
        if addresses and not allowed:  # with none, the daemon's proxy may yet resolve it
            reason = f"its private address {addresses[0]} is not in sandbox_hosts"
            raise ProxyError(HTTPStatus.FORBIDDEN, f"refused {host}, as {reason}")
        return allowed

    def _is_relayed(self, host: Host) -> bool:
        """Whether it is a host of the model's API, by name or by address."""
        by_address = is_address(host.name) and is_listed(host, self._listed)
        return any(
            host.name == api.name
            or (is_loopback(host.name) and is_loopback(api.name))
            or (by_address and set(_addresses_of(host)) & set(_addresses_of(api)))
            for api in self._relayed_hosts
            if api.port == host.port or {api.port, host.port} == set(WEB_PORTS)
        )


def daemon_proxies(env: Mapping[str, str]) -> dict[str, str]:
    """The proxy settings in `env`, by "https", "http" and "no". Raises CannotStart."""
    found = {
        kind: value
        for kind in ("https", "http", "no")
        if (value := env.get(f"{kind}_proxy") or env.get(f"{kind.upper()}_PROXY"))
    }
    for kind in found.keys() - {"no"}:
        found[kind] = url = found[kind] if "://" in found[kind] else f"http://{found[kind]}"
        with suppress(ValueError):
            if (parts := urlsplit(url)).scheme == "http" and parts.hostname and parts.port != 0:
                continue
        raise CannotStart(f"{kind.upper()}_PROXY: the sandbox can chain only to an http:// proxy")
    return found


def upstream_proxy(proxies: Mapping[str, str], host: Host, is_https: bool) -> str | None:
    """The URL of the daemon's own proxy, if that is the way to `host`."""
    exempt = {name.strip().lstrip("*.") for name in proxies.get("no", "-").split(",")}
    suffixes = {host.name.split(".", dots)[-1] for dots in range(host.name.count(".") + 1)}
    if proxies.get("no") == "*" or is_loopback(host.name) or exempt & {str(host), *suffixes}:
        return None
    return proxies.get("https" if is_https else "http")


def _addresses_of(host: Host) -> list[str]:
    try:
        found = socket.getaddrinfo(host.name.encode(), host.port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        return []
    return [str(entry[4][0]) for entry in found]


def _read_request(incoming: BufferedReader) -> ProxyRequest:
    malformed = ProxyError(
        HTTPStatus.BAD_REQUEST, "refused a request that is not for an HTTP proxy"
    )
    if not (line := incoming.readline(MAX_HEAD)):
        raise ConnectionAbortedError
    if not (start := _REQUEST.fullmatch(line)) or start[2] == b"CONNECT":
        raise malformed
    headers, room = [], MAX_HEAD
    while (line := incoming.readline(room)) not in (b"\r\n", b"\n"):
        if not (header := _HEADER.fullmatch(line)):
            raise malformed
        headers.append((header[1], header[2].strip()))
        room -= len(line)
    try:
        name, port = parse_host((start[1] or start[3] or b"").decode("ascii") or str(ADDRESS))
    except ValueError:
        raise malformed from None
    host = Host(name, port or (443 if start[1] else 80))
    return ProxyRequest(host, (start[2] or b"CONNECT").decode(), start[4] or b"/", headers)


def _body_size(request: ProxyRequest) -> int:
    framing = (b"content-length", b"transfer-encoding")
    match [(name.lower(), value) for name, value in request.headers if name.lower() in framing]:
        case []:
            return 0
        case [(b"content-length", size)] if size.isdigit() and len(size) < 16:
            return int(size)
    raise ProxyError(HTTPStatus.LENGTH_REQUIRED, f"refused a body of no length for {request.host}")


def _head(request: ProxyRequest, upstream: SplitResult | None) -> bytes:
    authority = str(request.host).encode()
    if request.is_tunnel:
        target, headers = authority, [(b"Host", authority)]
    else:
        authority = authority.removesuffix(b":80")
        target = b"http://" + authority + request.path if upstream else request.path
        headers = [header for header in request.headers if header[0].lower() not in _PROXY_HEADERS]
        headers = [(b"Host", authority), *headers, (b"Connection", b"close")]
    if upstream and upstream.username:
        login = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login)))
    lines = [b"%s %s HTTP/1.1" % (request.method.encode(), target), *map(b": ".join, headers)]
    return b"\r\n".join([*lines, b"", b""])


def _connect(host: Host, addresses: list[str], upstream: SplitResult | None) -> socket.socket:
    places = [(address, host.port or 0) for address in addresses]
    problem = "its name was not found"
    for place in [(upstream.hostname or "", upstream.port or 80)] if upstream else places:
        try:
            return socket.create_connection(place, TIMEOUT)
        except OSError as error:
            problem = error.strerror or "it did not answer"
    way = " through the daemon's proxy" if upstream else ""
    raise ProxyError(HTTPStatus.BAD_GATEWAY, f"cannot reach {host}{way}: {problem}")


def _tunnel_answer(host: Host, upstream: socket.socket) -> bytes:
    """Read this first: after a refusal, the proxy would read the client's data as a request."""
    answer = upstream.recv(len(b"HTTP/1.1 200"), socket.MSG_WAITALL)
    if not answer.endswith(b" 200"):
        raise ProxyError(HTTPStatus.BAD_GATEWAY, f"cannot reach {host}: the daemon's proxy refused")
    return answer


def _send(incoming: BufferedReader, server: socket.socket, limit: int | None) -> None:
    """Pass on what the client sends, up to `limit`, until it closes its side."""
    with suppress(OSError):
        while data := incoming.read1(64 * KIB):
            server.sendall(data[:limit])
            limit = None if limit is None else max(0, limit - len(data))
        server.shutdown(socket.SHUT_WR)
