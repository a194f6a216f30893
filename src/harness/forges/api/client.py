"""The HTTP client for a forge's REST API, with paging and retries.

It takes no URL from a response, whether a redirect or a link to the next page, so the token is
never sent anywhere else.
"""

import ssl
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from time import sleep
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from harness.forges.api.auth import TokenAuth
from harness.forges.errors import ApiError, ForgeError
from harness.model.records import Json
from harness.model.text import one_line
from harness.model.units import MIB
from harness.version import __version__

TIMEOUT = 30
RETRY_DELAYS = (1, 2, 4, 8)
MAX_RETRY_DELAY = 60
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
    def __init__(self, url: str, auth: TokenAuth, page_size: Mapping[str, int]) -> None:
        self.url, self._auth, self._page_size = url, auth, page_size
        self.server_time = datetime.now(UTC)
        """The forge's clock, as of its last response."""
        self._http = _http_client(url, auth)
        weakref.finalize(self, self._http.close)

    def get(self, path: str) -> Any:
        return self._json(self._request("GET", path))

    def get_or_none(self, path: str) -> Any:
        try:
            return self.get(path)
        except ApiError as error:
            if error.status != 404:
                raise
        return None

    def send(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        took_effect: Callable[[], object] | None = None,
    ) -> None:
        """A request can fail after it took effect, so `took_effect` is asked before a retry."""
        self._request(method, path, took_effect, json=body)

    def graphql(self, query: str, **variables: object) -> Any:
        """GitHub's. It answers 200 even to what it refuses."""
        path = "../graphql" if self.url.endswith("/v3") else "graphql"
        body = {"query": query, "variables": variables}
        answer = self._json(self._request("POST", path, json=body))
        if errors := answer.get("errors"):
            status = 429 if errors[0].get("type") == "RATE_LIMITED" else 403
            raise ApiError(f'GraphQL says "{one_line(errors[0]["message"], 300)}"', status)
        return answer["data"]

    def paginate(self, path: str, etag: ETag | None = None, **query: str) -> Iterator[Any]:
        """The items of every page, or none if `etag` shows that the first is unchanged."""
        count = 0
        for page in range(1, MAX_PAGES + 1):
            headers = {"If-None-Match": etag.value} if etag and etag.value and page == 1 else {}
            params = {**query, **self._page_size, "page": page}
            response = self._request("GET", path, params=params, headers=headers)
            if etag and page == 1:
                etag.value = response.headers.get("etag", etag.value)
            # Gitea answers null for some empty listings.
            items = [] if response.status_code == 304 else self._json(response) or []
            yield from items
            count += len(items)
            # Some of Gitea's listings give a total and no link.
            total = int(response.headers.get("x-total-count", 0))
            has_more = 'rel="next"' in response.headers.get("link", "") or count < total
            if not (items and has_more):
                return
        raise ForgeError(f"{self.url}/{path} has over {MAX_PAGES} pages")

    def _request(
        self, method: str, path: str, took_effect: Callable[[], object] | None = None, **parts: Any
    ) -> httpx.Response:
        request = self._http.build_request(method, f"{self.url}/{path}", **parts)
        delays = list(RETRY_DELAYS)
        while True:
            retry_after = None
            try:
                response = self._send_once(request)
            except httpx.RequestError as error:
                failure = ForgeError(f"cannot reach {self.url}: {error}")
            else:
                status = response.status_code
                if response.is_success or status == 304:
                    return response
                retry_after = self._retry_after(response)
                failure = self._error(request, response, is_rate_limited=retry_after is not None)
                if retry_after is None and status != 429 and status < 500:
                    raise failure
            if not delays or (retry_after or 0) > MAX_RETRY_DELAY:
                raise failure
            delay = delays.pop(0)
            sleep(delay if retry_after is None else retry_after)
            if took_effect and took_effect():
                return httpx.Response(204)

    def _send_once(self, request: httpx.Request) -> httpx.Response:
        response, body = self._http.send(request, stream=True), bytearray()
        with closing(response):
            for chunk in response.iter_raw():
                body += chunk
                if len(body) > MAX_RESPONSE:
                    raise ForgeError(f"{request.url} answered with over {MAX_RESPONSE // MIB} MiB")
        with suppress(ValueError):
            self.server_time = parsedate_to_datetime(response.headers.get("date", ""))
        return httpx.Response(response.status_code, headers=response.headers, content=bytes(body))

    def _retry_after(self, response: httpx.Response) -> float | None:
        """The seconds that the forge asks us to wait. GitHub reports a spent quota as 403."""
        if response.status_code not in (403, 429) and response.status_code < 500:
            return None
        headers = response.headers
        with suppress(KeyError, ValueError):
            return max(0, int(headers["retry-after"]))
        with suppress(KeyError, ValueError):
            if headers["x-ratelimit-remaining"] == "0":
                return max(0, int(headers["x-ratelimit-reset"]) - self.server_time.timestamp())
        return None

    def _error(
        self, request: httpx.Request, response: httpx.Response, *, is_rate_limited: bool
    ) -> ApiError:
        status = response.status_code
        reasons = [f"{request.method} {request.url} was answered {status}"]
        if response.is_redirect:
            reasons.append("it has moved, and redirects are not followed")
        elif is_rate_limited and status < 500:
            reasons.append("the token's quota is spent")
        elif status in _ADVICE:
            reasons.append(_ADVICE[status])
        with suppress(ValueError, KeyError, TypeError):
            message = str(response.json()["message"]).replace(self._auth.token(), "[token]")
            reasons.append(f'the forge says "{one_line(message, 300)}"')
        return ApiError("; ".join(reasons), status)

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise ForgeError(f"{self.url} did not answer in JSON; check its address") from None


class Resource:
    """One part of a forge's API, such as its comments."""

    def __init__(self, api: ApiClient) -> None:
        self._api = api


def _http_client(url: str, auth: TokenAuth) -> httpx.Client:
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
