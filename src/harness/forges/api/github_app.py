"""Acting as a GitHub App. Its key signs a JWT, which buys an hour's token for one repository."""

import time
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple
from urllib.parse import quote

import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from harness.config.files import read_text
from harness.forges.api.access import GitHubAccess, Repository, User
from harness.forges.api.auth import Auth, TokenAuth
from harness.forges.api.client import ApiClient
from harness.forges.api.forge import Forge
from harness.forges.api.github import GITHUB, WRITE_PERMISSIONS
from harness.forges.errors import ApiError, ForgeError
from harness.model.errors import UsageError
from harness.model.records import Json

TOKEN_SECONDS = 50 * 60
"""When a token is replaced, which is well before GitHub ends it."""
_MUST_WRITE = ("contents", "issues", "pull_requests", "statuses")


class _JwtAuth(Auth):
    def __init__(self, app_id: str, key_file: Path) -> None:
        self._app_id = app_id
        try:
            self._pem = read_text(key_file)
        except ValueError:  # whose text would quote the key, if that was given as the path
            raise UsageError("FORGE_APP_KEY_FILE does not name a file that can be read") from None
        try:
            # Checking its primes would take longer than all else that a step does.
            key = load_pem_private_key(
                self._pem.encode(), None, unsafe_skip_rsa_key_validation=True
            )
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, RSAPrivateKey):
            raise UsageError(f"{key_file} is not the App's private key, as GitHub's .pem holds it")
        self._key = key

    def token(self, repo: str | None) -> str:
        now = int(time.time())
        # GitHub allows ten minutes, and its clock may differ by a minute either way.
        claims = {"iss": self._app_id, "iat": now - 60, "exp": now + 9 * 60}
        return jwt.encode(claims, self._key, "RS256")

    def secrets(self) -> dict[str, str]:
        # The last line may be so short that other text holds it by chance.
        lines = (line for line in self._pem.split() if len(line) >= 32)
        return dict.fromkeys(lines, "the App's private key")


class _Grant(NamedTuple):
    token: str
    permissions: dict[str, str]
    made_at: float


class AppAuth(Auth):
    def __init__(self, api_url: str, app_id: str, key_file: Path) -> None:
        self._jwt = _JwtAuth(app_id, key_file)
        self._api = ApiClient(api_url, self._jwt, {})
        self._grants: dict[str, _Grant] = {}
        self._lock = RLock()  # a checkout fetches in a second thread
        self._last_repo: str | None = None

    def token(self, repo: str | None) -> str:
        """A request that names no repository gets the run's token, or else the last one used."""
        usual = self.repo or self._last_repo
        try:
            return self.grant(repo or usual or "").token
        except ApiError as error:
            if error.status != 404 or usual in (None, repo) or not repo:
                raise
        # Any token can read a public fork, where the App is not installed.
        return self.grant(str(usual)).token

    def secrets(self) -> dict[str, str]:
        tokens = (grant.token for grant in self._grants.values())
        return self._jwt.secrets() | dict.fromkeys(tokens, "the forge's token")

    @cached_property
    def login(self) -> str:
        return f"{self._get('app', f'there is no API at {self._api.url}')['slug']}[bot]"

    def grant(self, repo: str) -> _Grant:
        assert repo, "an App has no token until a repository is named"
        with self._lock:
            grant = self._grants.get(repo.lower())
            if not grant or abs(time.time() - grant.made_at) > TOKEN_SECONDS:
                grant = self._grants[repo.lower()] = self._new_grant(repo)
            self._last_repo = repo
        return grant

    def _new_grant(self, repo: str) -> _Grant:
        self._api.was_redirected = False
        installation = self._get(
            f"repos/{repo}/installation", f"the App is not installed on {repo}"
        )
        path = f"app/installations/{installation['id']}/access_tokens"
        scope: Json = {"repositories": [repo.rpartition("/")[2]]}
        if self._api.was_redirected:  # it has another name now, which only a token can ask for
            lookup = self._api.post(path, {"permissions": {"metadata": "read"}})["token"]
            found = ApiClient(self._api.url, TokenAuth(lookup), {}).get(f"repos/{repo}")
            scope = {"repository_ids": [found["id"]]}
        made = self._api.post(path, scope)
        return _Grant(made["token"], made["permissions"], time.time())

    def _get(self, path: str, if_missing: str) -> Any:
        try:
            return self._api.get(path)
        except ApiError as error:
            advice = {
                401: "GitHub refused the App: check FORGE_APP_ID, its key and this machine's clock",
                404: if_missing,
            }
            if error.status not in advice:
                raise
            raise ApiError(advice[error.status], error.status) from None


class AppForge(Forge):
    def __init__(self, url: str, app_id: str, key_file: Path, trusted: Sequence[str]) -> None:
        auth = AppAuth(GITHUB.api_url(url), app_id, key_file)
        super().__init__(GITHUB, url, auth, trusted)
        self.access = AppAccess(self.api, trusted, auth)
        self.needs = f"the App needs {WRITE_PERMISSIONS}, and read access to actions and checks"


class AppAccess(GitHubAccess):
    """An App is nobody's collaborator. It has the permissions that it was installed with."""

    def __init__(self, api: ApiClient, trusted: Collection[str], auth: AppAuth) -> None:
        super().__init__(api, trusted)
        self._auth = auth

    def check_credentials(self) -> str:
        return self._auth.login

    def repository(self, repo: str) -> Repository:
        may = self._auth.grant(repo).permissions
        may_write, has_hooks = (may.get(n) == "write" for n in ("contents", "repository_hooks"))
        return super().repository(repo)._replace(may_write=may_write, may_administer=has_hooks)

    def check_roles(self, repo: str) -> None:
        may = self._auth.grant(repo).permissions
        if missing := [name for name in _MUST_WRITE if may.get(name) != "write"]:
            raise ForgeError(f"the App lacks write access to {', '.join(missing)} on {repo}")

    def _has_write_role(self, repo: str, user: User) -> bool:
        return super()._has_write_role(repo, user) or user.id == self.token_owner().id

    @cached_property
    def _account(self) -> Json:
        account: Json = self._api.get(f"users/{quote(self._auth.login)}")
        return account
