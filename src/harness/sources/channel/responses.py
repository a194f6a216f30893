"""What an HTTP server's responses mean for a session."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx

from harness.payloads.lookup import media_type
from harness.sources.channel import errors, messages
from harness.sources.channel.errors import ChannelError
from harness.sources.channel.sse import MAX_EVENT, EventParser

SESSION_ID = "Mcp-Session-Id"
EVENT_STREAM = "text/event-stream"
MAX_COOKIE_BYTES = 4096


def refusal(step: str, response: httpx.Response, now: datetime) -> ChannelError:
    failed, status, request = f"{step} failed: the server", response.status_code, response.request
    match status:
        case 401 | 403:
            return errors.AuthenticationFailed(
                f"{failed} refused the credentials (HTTP {status}); check headers and env_file"
            )
        case 404 if SESSION_ID in request.headers:
            return errors.SessionExpired(f"{failed} does not know the session (HTTP 404)")
        case 405 if request.method == "GET":
            return errors.StreamRefused(
                f"{failed} offers no GET stream (HTTP 405), so it cannot notify"
            )
        case 404 | 405:
            return errors.RequestRefused(f"{failed} answered HTTP {status}; check url")
        case 429 | 502 | 503 | 504:
            busy = errors.ServerBusy(f"{failed} is busy or down (HTTP {status})")
            busy.retry_after = _seconds_until(response.headers.get("retry-after", ""), now)
            return busy
    return errors.RequestRefused(f"{failed} answered HTTP {status}")


def _seconds_until(retry_after: str, now: datetime) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(retry_after)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds()
    return None


def is_stream(response: httpx.Response) -> bool:
    return media_type(response.headers.get("content-type", "")) == EVENT_STREAM


def session_headers(response: httpx.Response) -> dict[str, str]:
    """What the answer to `initialize` asks every later request to carry."""
    headers = {}
    if session_id := response.headers.get(SESSION_ID):
        if not re.fullmatch(r"[!-~]{1,1024}", session_id):
            raise errors.ProtocolViolation(
                "initialize failed: the session ID is not 1 to 1,024 visible ASCII characters"
            )
        headers[SESSION_ID] = session_id
    # A load balancer uses cookies to keep a session on one server.
    pairs = [cookie.partition(";")[0].strip() for cookie in response.headers.get_list("set-cookie")]
    if own := response.request.headers.get("cookie"):
        pairs.insert(0, own)
    cookies = "; ".join(filter(None, pairs))
    if len(cookies) <= MAX_COOKIE_BYTES and re.fullmatch(r"[!-~][ -~]*", cookies):
        headers["Cookie"] = cookies
    return headers


async def negotiated_version(response: httpx.Response) -> str:
    parser, body = EventParser(), bytearray()
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_EVENT:
            raise errors.ProtocolViolation("initialize failed: the answer is over 1 MiB")
        for event in parser.feed(chunk) if is_stream(response) else ():
            if isinstance(event, bytes) and (version := messages.negotiated_version(event)):
                return version
    if version := messages.negotiated_version(bytes(body)):
        return version
    raise errors.ProtocolViolation("initialize failed: the answer is not MCP; check url")


async def check_for_version_refusal(refused: httpx.Response) -> None:
    """A server of another revision answers `initialize` with a status that does not say so."""
    body = bytearray()
    async for chunk in refused.aiter_raw():
        body += chunk
        if len(body) > MAX_EVENT:
            return
    messages.check_for_version_refusal(bytes(body))
