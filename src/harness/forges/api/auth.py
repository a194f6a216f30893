"""How requests to a forge are authenticated."""

from collections.abc import Generator

import httpx


class TokenAuth(httpx.Auth):
    """A fixed token. For one that expires, override `token`, which git and the API both call."""

    def __init__(self, token: str) -> None:
        self._token = token

    def token(self) -> str:
        return self._token

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        request.headers["Authorization"] = f"Bearer {self.token()}"
        yield request
