"""Users, repositories, and who may write to them."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from harness.forges.api.client import ApiClient, Resource
from harness.forges.errors import ApiError, ForgeError
from harness.model.records import Json

_WRITE_ROLES = ("write", "admin", "owner")


class User(NamedTuple):
    id: int
    login: str


NOBODY = User(0, "ghost")
"""A deleted account, or one that the forge does not name."""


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


class Access(Resource, ABC):
    def __init__(self, api: ApiClient, trusted: Collection[str] = ()) -> None:
        super().__init__(api)
        self._trusted = {login.casefold() for login in trusted}

    def may_write(self, repo: str, user: User) -> bool:
        if user == NOBODY:
            return False
        return user.login.casefold() in self._trusted or self._has_write_role(repo, user)

    def check_credentials(self) -> str:
        """Returns the bot's login. Raises ForgeError if the forge does not know it."""
        try:
            return self.token_owner().login
        except ApiError as error:
            if error.status != 404:
                raise
        raise ForgeError(f"there is no API at {self._api.url}; check the forge's kind and address")

    def check_roles(self, repo: str) -> None:
        """Raises ForgeError unless the token can tell who may write to the repository."""
        if not self._has_write_role(repo, self.token_owner()):
            raise ForgeError(f"the token cannot tell who may write to {repo}, or may not itself")

    @abstractmethod
    def token_owner(self) -> User: ...

    @abstractmethod
    def _has_write_role(self, repo: str, user: User) -> bool: ...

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

    def _has_write_role(self, repo: str, user: User) -> bool:
        login = quote(user.login, safe="")
        role = self._api.get_or_none(f"repos/{repo}/collaborators/{login}/permission")
        return role is not None and role["permission"] in _WRITE_ROLES


class GiteaAccess(GitHubAccess):
    def commit_author(self) -> Author:
        # Its no-reply domain is a setting, which the API does not tell.
        return Author(self._account["login"], self._account["email"])

    def check_roles(self, repo: str) -> None:
        if not self.repository(repo).may_administer:
            message = f"the token's owner must administer {repo}, to ask who has write access"
            raise ForgeError(message)
        writing, others = self._teams(repo)
        if others:
            self._require_visible(repo, writing)

    def _has_write_role(self, repo: str, user: User) -> bool:
        """Gitea's own answer leaves out what a team grants."""
        if super()._has_write_role(repo, user):
            return True
        writing, others = self._teams(repo)
        if not writing:
            return False
        # Few tokens may see a team's members. Every writer can be assigned, though, and whoever
        # else can is in one of the other teams.
        if all(each["id"] != user.id for each in self._api.get(f"repos/{repo}/assignees")):
            return False
        if not others or any(self._is_member(team, user) for team in writing):
            return True
        self._require_visible(repo, writing)
        return False

    def _teams(self, repo: str) -> tuple[list[Json], list[Json]]:
        """Those that may push, apart from the owners, and those that may not."""
        try:
            teams = self._api.get(f"repos/{repo}/teams") or []
        except ApiError as error:
            if error.status != 405:  # the repository is a person's
                raise
            teams = []
        writing: list[Json] = []
        others: list[Json] = []
        for team in teams:
            code_role = (team["units_map"] or {}).get("repo.code")
            if team["permission"] != "owner":
                may_push = team["permission"] == "admin" or code_role in _WRITE_ROLES
                (writing if may_push else others).append(team)
        return writing, others

    def _is_member(self, team: Json, user: User) -> bool:
        return self._can_get(f"teams/{team['id']}/members/{quote(user.login, safe='')}")

    def _require_visible(self, repo: str, teams: list[Json]) -> None:
        if hidden := [team["name"] for team in teams if not self._can_get(f"teams/{team['id']}")]:
            raise ForgeError(
                f"the token cannot tell who may write to {repo}: give it the scope "
                f"read:organization, and add its owner to the team {', '.join(hidden)}"
            )

    def _can_get(self, path: str) -> bool:
        try:
            self._api.get(path)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return False
        return True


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

    def _has_write_role(self, repo: str, user: User) -> bool:
        return self._access_level(repo, user) >= self.DEVELOPER

    def _access_level(self, repo: str, user: User) -> int:
        member = self._api.get_or_none(f"{gitlab_project(repo)}/members/all/{user.id}")
        return member["access_level"] if member and member["state"] == "active" else 0


def github_user(data: Json | None) -> User:
    """A deleted account is null."""
    return User(data["id"], data["login"]) if data else NOBODY


def gitlab_user(data: Json) -> User:
    return User(data["id"], data["username"])


def gitlab_project(repo: str) -> str:
    return f"projects/{quote(repo, safe='')}"


BY_FORGE: dict[str, type[GitHubAccess | GitLabAccess]]
BY_FORGE = {"github": GitHubAccess, "gitea": GiteaAccess, "gitlab": GitLabAccess}
