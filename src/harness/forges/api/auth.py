"""How requests to a forge are authenticated."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator

import httpx


class Auth(httpx.Auth, ABC):
    repo: str | None = None
    """The repository that the run is about, once that is known."""

    @abstractmethod
    def token(self, repo: str | None) -> str:
        """For a request about `repo`, by git or to the API."""

    @abstractmethod
    def secrets(self) -> dict[str, str]:
        """What must never be published, each with a name for it."""

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        found = re.search("/repos/([^/]+/[^/]+)", request.url.path)
        request.headers["Authorization"] = f"Bearer {self.token(found[1] if found else None)}"
        yield request


class TokenAuth(Auth):
    def __init__(self, token: str) -> None:
        self._token = token

    def token(self, repo: str | None) -> str:
        return self._token

    def secrets(self) -> dict[str, str]:
        return {self._token: "the forge's token"}
