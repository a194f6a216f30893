"""A forge's REST API: one address, with paging and retries.

No URL is ever taken from an answer, whether in a redirect or a link to the next page, so the token
cannot be led elsewhere.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import sleep
from typing import Any
from urllib.parse import urlencode

from harness.forges.errors import ForgeError, ForgeRefused
from harness.forges.transport import Response, request
from harness.model.records import Json
from harness.model.text import one_line
from harness.version import __version__

PAUSES = (1, 2, 4, 8)
MAX_PAUSE = 60
MAX_PAGES = 200

_ADVICE = {
    301: "it has moved, and redirects are not followed",
    401: "the token is wrong or has expired",
    403: "the token lacks a permission",
    404: "it does not exist, or the token cannot see it",
}


@dataclass
class ETag:
    """The version of a listing, as last seen. GitHub charges no quota for an unchanged one."""

    value: str = ""


class Api:
    def __init__(self, url: str, token: str, page_size: Mapping[str, int]) -> None:
        self.url, self._token, self._page_size = url, token, page_size
        self._headers = {"Authorization": f"Bearer {token}", "User-Agent": f"harness/{__version__}"}
        self.clock = datetime.now(UTC)
        """The forge's own time, as of its last answer."""

    def get(self, path: str) -> Any:
        return self._json(self._exchange("GET", path))

    def find(self, path: str) -> Any:
        """Like `get`, with None for what is not there."""
        try:
            return self.get(path)
        except ForgeRefused as refusal:
            if refusal.status != 404:
                raise
        return None

    def send(
        self, method: str, path: str, body: Json | None = None, done: Callable[[], object] = bool
    ) -> None:
        """A request can fail after it took effect, so `done` is asked before it is repeated."""
        self._exchange(method, path, body, done=done)

    def each(self, path: str, etag: ETag | None = None, **query: str) -> Iterator[Any]:
        """The items of every page, or none if `etag` shows that the first has not changed."""
        count = 0
        for page in range(1, MAX_PAGES + 1):
            headers = {"If-None-Match": etag.value} if etag and etag.value and page == 1 else {}
            params = urlencode({**query, **self._page_size, "page": page})
            response = self._exchange("GET", f"{path}?{params}", headers=headers)
            if etag and page == 1:
                etag.value = response.headers.get("etag", etag.value)
            items = [] if response.status == 304 else self._json(response)
            yield from items
            count += len(items)
            # Some of Gitea's listings give a total and no link.
            total = int(response.headers.get("x-total-count", 0))
            if not items or not (response.has_next_page or count < total):
                return
        raise ForgeError(f"{self.url}/{path} has over {MAX_PAGES} pages")

    def _exchange(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        headers: Mapping[str, str] = {},
        done: Callable[[], object] = bool,
    ) -> Response:
        url, pauses = f"{self.url}/{path}", list(PAUSES)
        while True:
            try:
                response = request(method, url, {**self._headers, **headers}, body)
            except ConnectionError as error:
                failure, asked = ForgeError(f"cannot reach {self.url}: {error}"), None
            else:
                with suppress(ValueError):
                    self.clock = parsedate_to_datetime(response.headers.get("date", ""))
                if response.status < 300 or response.status == 304:
                    return response
                failure, asked = self._refusal(method, url, response), self._wait_asked(response)
                if asked is None and response.status != 429 and response.status < 500:
                    raise failure
            if not pauses or (asked or 0) > MAX_PAUSE:
                raise failure
            pause = pauses.pop(0)
            sleep(pause if asked is None else asked)
            if done():
                return Response(204)

    def _wait_asked(self, response: Response) -> float | None:
        """GitHub reports a spent quota as 403, with one of these headers."""
        if response.status not in (403, 429) and response.status < 500:
            return None
        with suppress(KeyError, ValueError):
            return max(0, int(response.headers["retry-after"]))
        with suppress(KeyError, ValueError):
            if response.headers["x-ratelimit-remaining"] == "0":
                return max(0, int(response.headers["x-ratelimit-reset"]) - self.clock.timestamp())
        return None

    def _refusal(self, method: str, url: str, response: Response) -> ForgeRefused:
        status = response.status
        reasons = [f"{method} {url} was answered {status}"]
        if self._wait_asked(response) is not None and status < 500:
            reasons.append("the token's quota is spent")
        elif advice := _ADVICE.get(301 if status < 400 else status):
            reasons.append(advice)
        with suppress(ValueError, KeyError, TypeError):
            said = str(json.loads(response.body)["message"]).replace(self._token, "[token]")
            reasons.append(f'the forge says "{one_line(said, 300)}"')
        return ForgeRefused("; ".join(reasons), status)

    def _json(self, response: Response) -> Any:
        try:
            return json.loads(response.body)
        except ValueError:
            raise ForgeError(f"{self.url} did not answer in JSON; check its address") from None
