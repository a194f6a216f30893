"""Users, repositories, and who may write to them."""

from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from harness.forges.api.client import Resource
from harness.model.records import Json


class User(NamedTuple):
    id: int
    login: str


class Repository(NamedTuple):
    name: str
    """As the forge spells it, such as `team/app`."""
    default_branch: str
    may_write: bool
    may_administer: bool


class Author(NamedTuple):
    """A name and an address that link a commit to an account."""

    name: str
    email: str


class Access(Resource):
    @cached_property
    def _account(self) -> Json:
        account: Json = self._api.get("user")
        return account


class GitHubAccess(Access):
    def token_owner(self) -> User:
        return github_user(self._account)

    def commit_author(self) -> Author:
        me, host = self.token_owner(), str(urlsplit(self._api.url).hostname).removeprefix("api.")
        return Author(me.login, f"{me.id}+{me.login}@users.noreply.{host}")

    def repository(self, repo: str) -> Repository:
        data = self._api.get(f"repos/{repo}")
        may = data.get("permissions", {})
        return Repository(
            data["full_name"], data["default_branch"], may.get("push"), may.get("admin")
        )

    def may_write(self, repo: str, user: User) -> bool:
        login = quote(user.login, safe="")
        role = self._api.get_or_none(f"repos/{repo}/collaborators/{login}/permission")
        return role is not None and role["permission"] in ("write", "admin", "owner")


class GiteaAccess(GitHubAccess):
    def commit_author(self) -> Author:
        # Its no-reply domain is a setting, which the API does not tell.
        return Author(self._account["login"], self._account["email"])


class GitLabAccess(Access):
    DEVELOPER, MAINTAINER = 30, 40

    def token_owner(self) -> User:
        return gitlab_user(self._account)

    def commit_author(self) -> Author:
        return Author(self._account["username"], self._account["commit_email"])

    def repository(self, repo: str) -> Repository:
        data = self._api.get(gitlab_project(repo))
        # The project's own `permissions` leaves out what a shared group grants.
        level = self._access_level(repo, self.token_owner())
        name, default_branch = data["path_with_namespace"], data.get("default_branch")
        return Repository(name, default_branch, level >= self.DEVELOPER, level >= self.MAINTAINER)

    def may_write(self, repo: str, user: User) -> bool:
        return self._access_level(repo, user) >= self.DEVELOPER

    def _access_level(self, repo: str, user: User) -> int:
        member = self._api.get_or_none(f"{gitlab_project(repo)}/members/all/{user.id}")
        return member["access_level"] if member and member["state"] == "active" else 0


def github_user(data: Json | None) -> User:
    """A deleted account is null."""
    return User(data["id"], data["login"]) if data else User(0, "ghost")


def gitlab_user(data: Json) -> User:
    return User(data["id"], data["username"])


def gitlab_project(repo: str) -> str:
    return f"projects/{quote(repo, safe='')}"


BY_FORGE: dict[str, type[GitHubAccess | GitLabAccess]]
BY_FORGE = {"github": GitHubAccess, "gitea": GiteaAccess, "gitlab": GitLabAccess}
