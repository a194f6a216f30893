"""The HTTP client for a forge's REST API.

The token follows a redirect only within the API, and no link to a next page, so it is never sent
anywhere else. Nothing is retried: after TryLater the verb runs again, and reads what is there.
"""

import ssl
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from harness.forges.api.auth import Auth
from harness.forges.errors import ApiError, ForgeError, TryLater, WriteRefused
from harness.model.records import Json
from harness.model.text import one_line
from harness.model.units import MIB
from harness.version import __version__

TIMEOUT = 30
MAX_REDIRECTS = 3
RATE_LIMIT_WAIT = 60
"""The seconds to wait after a rate limit that names no time."""
MAX_PAGES = 200
MAX_RESPONSE = 64 * MIB

_ADVICE = {
    401: "the token is wrong or has expired",
    403: "the token lacks a permission",
    404: "it does not exist, or the token cannot see it",
}


@dataclass
class ETag:
    """The last seen version of a listing. GitHub charges no quota for an unchanged one."""

    value: str = ""


class ApiClient:
    def __init__(self, url: str, auth: Auth, page_size: Mapping[str, int]) -> None:
        self.url, self._page_size = url, page_size
        self.server_time = datetime.now(UTC)
        """The forge's clock, as of its last response."""
        self.was_redirected = False
        """Whether a repository was asked for by a name that it no longer has."""
        self.is_read_only = False
        self._http = _http_client(url, auth)
        weakref.finalize(self, self._http.close)

    def by_own_clock(self, at: datetime) -> float:
        """A time of the forge's, as this machine's clock had it."""
        return time.time() - (self.server_time - at).total_seconds()

    def get(self, path: str, **query: str) -> Any:
        return self._json(self._request("GET", path, params=query or None))

    def get_or_none(self, path: str) -> Any:
        try:
            return self.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def send(self, method: str, path: str, body: Json | None = None) -> None:
        self._request(method, path, json=body)

    def post(self, path: str, body: Json) -> Any:
        return self._json(self._request("POST", path, json=body))

    def download(self, path: str) -> bytes:
        """A file, which GitHub keeps on another host. That host does not get the token."""
        response = self._request("GET", path, may_leave=True)
        if not response.has_redirect_location:
            return response.content
        with suppress(httpx.HTTPError, httpx.InvalidURL, ValueError):  # they quote the signed link
            link = urljoin(self.url, response.headers["location"])
            if urlsplit(link).scheme in ("https", urlsplit(self.url).scheme):
                with _http_client(link, None) as http:
                    return _send(http, http.build_request("GET", link)).raise_for_status().content
        raise ForgeError("the host that the forge keeps it on did not give it")

    def graphql(self, query: str, **variables: object) -> Any:
        """GitHub's. It answers 200 even to what it refuses."""
        path = "../graphql" if self.url.endswith("/v3") else "graphql"
        body = {"query": query, "variables": variables}
        response = self._request("POST", path, json=body)
        answer = self._json(response)
        if errors := answer.get("errors"):
            message = f'GraphQL says "{one_line(errors[0]["message"], 300)}"'
            if errors[0].get("type") in ("RATE_LIMIT", "RATE_LIMITED"):
                raise TryLater(message, self._asked_wait(response) or RATE_LIMIT_WAIT)
            raise ApiError(message, 403)
        return answer["data"]

    def paginate(
        self, path: str, etag: ETag | None = None, key: str = "", /, **query: str
    ) -> Iterator[Any]:
        """The items of every page, or none if `etag` shows that the first is unchanged.

        If a page is an object, its items are under `key`.
        """
        count = 0
        for page in range(1, MAX_PAGES + 1):
            headers = {"If-None-Match": etag.value} if etag and etag.value and page == 1 else {}
            params = {**query, **self._page_size, "page": page}
            response = self._request("GET", path, params=params, headers=headers)
            if etag:  # it tells nothing of a later page
                etag.value = response.headers.get("etag", etag.value) if page == 1 else ""
            found = None if response.status_code == 304 else self._json(response)
            # Gitea answers null for some empty listings.
            items = (found[key] if isinstance(found, dict) else found) or []
            yield from items
            count += len(items)
            # Some of Gitea's listings give a total and no link.
            total = int(response.headers.get("x-total-count", 0))
            has_more = 'rel="next"' in response.headers.get("link", "") or count < total
            if not (items and has_more):
                return
        raise ForgeError(f"{self.url}/{path} has over {MAX_PAGES} pages")

    def _request(
        self, method: str, path: str, *, may_leave: bool = False, **parts: Any
    ) -> httpx.Response:
        """With `may_leave`, a redirect out of the API is returned."""
        if self.is_read_only and not _only_reads(method, path, parts.get("json")):
            raise WriteRefused(f"a trial may not {method} {path}")
        request = self._http.build_request(method, f"{self.url}/{path}", **parts)
        for _ in range(1 + MAX_REDIRECTS):
            try:
                response = _send(self._http, request)
            except httpx.RequestError as error:
                raise TryLater(f"cannot reach {self.url}: {error}") from None
            with suppress(ValueError):
                self.server_time = parsedate_to_datetime(response.headers.get("date", ""))
            if response.is_success or response.status_code == 304:
                return response
            if not (url := self._moved_to(request, response)):
                if may_leave and response.has_redirect_location:
                    return response
                break
            self.was_redirected = True
            request = httpx.Request(
                method,
                url,
                headers=request.headers,
                content=request.content,
                extensions=request.extensions,
            )
        raise self._error(request, response)

    def _moved_to(self, request: httpx.Request, response: httpx.Response) -> httpx.URL | None:
        if not response.has_redirect_location:
            return None
        url = request.url.join(response.headers["location"])
        return url if str(url).startswith(str(httpx.URL(f"{self.url}/"))) else None

    def _asked_wait(self, response: httpx.Response) -> float | None:
        """The seconds that the forge asks us to wait, by its own clock."""
        headers, now = response.headers, self.server_time.timestamp()
        with suppress(KeyError, ValueError):
            return max(1, int(headers["retry-after"]))
        with suppress(KeyError, ValueError):
            return max(1, parsedate_to_datetime(headers["retry-after"]).timestamp() - now)
        with suppress(KeyError, ValueError):
            if headers["x-ratelimit-remaining"] == "0":
                return max(1, int(headers["x-ratelimit-reset"]) - now)
        return None

    def _error(self, request: httpx.Request, response: httpx.Response) -> ForgeError:
        status, wait, quote = response.status_code, self._asked_wait(response), ""
        with suppress(ValueError, KeyError, TypeError):
            token = request.headers["authorization"].removeprefix("Bearer ")
            message = str(response.json()["message"]).replace(token, "[token]")
            quote = f'; the forge says "{one_line(message, 300)}"'
        answered = f"{request.method} {request.url} was answered {status}"
        # GitHub reports its limits as 403 too, and may tell a secondary one only in words.
        if status == 429 or (status == 403 and (wait or "rate limit" in quote.lower())):
            return TryLater(f"{answered}; a rate limit was reached{quote}", wait or RATE_LIMIT_WAIT)
        if status == 408 or status >= 500:
            return TryLater(answered + quote, wait)
        if response.is_redirect:
            return ApiError(f"{answered}; it has moved to an address that is not followed", status)
        advice = f"; {_ADVICE[status]}" if status in _ADVICE else ""
        return ApiError(answered + advice + quote, status)

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise ForgeError(f"{self.url} did not answer in JSON; check its address") from None


class Resource:
    """One part of a forge's API, such as its comments."""

    def __init__(self, api: ApiClient) -> None:
        self._api = api


def _only_reads(method: str, path: str, body: Json | None) -> bool:
    query = (body or {}).get("query", "") if path in ("graphql", "../graphql") else ""
    return method == "GET" or query.lstrip().startswith("query")


def _send(http: httpx.Client, request: httpx.Request) -> httpx.Response:
    response, body = http.send(request, stream=True), bytearray()
    with closing(response):
        for chunk in response.iter_raw():
            body += chunk
            if len(body) > MAX_RESPONSE:
                url = request.url.copy_with(query=None)
                raise ForgeError(f"{url} answered with over {MAX_RESPONSE // MIB} MiB")
    status, headers = response.status_code, response.headers
    return httpx.Response(status, headers=headers, content=bytes(body), request=request)


def _http_client(url: str, auth: Auth | None) -> httpx.Client:
    # httpx's own reading of the environment fails on a SOCKS ALL_PROXY, or on an IPv6 range in
    # NO_PROXY, and it ignores the system's certificate authorities.
    address = urlsplit(url)
    proxy = None if proxy_bypass(address.netloc) else getproxies().get(address.scheme)
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if address.scheme == "https":  # loading them is slow
        tls.load_default_certs()
    headers = {"User-Agent": f"harness/{__version__}", "Accept-Encoding": "identity"}
    try:
        return httpx.Client(
            auth=auth, headers=headers, verify=tls, proxy=proxy, trust_env=False, timeout=TIMEOUT
        )
    except (ValueError, ImportError, httpx.InvalidURL):  # their text may quote a password
        raise ForgeError(f"{address.scheme.upper()}_PROXY must name an HTTP proxy") from None


def time_of(data: Json, key: str = "created_at") -> datetime:
    return datetime.fromisoformat(data[key])
