"""The source of a forge's events: one webhook or one poll, shared by all its recipes."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from urllib.parse import urlsplit

from harness.config.installer import Change, Installer, Setting
from harness.forges.api.forge import Forge
from harness.forges.api.registry import (
    KIND,
    TOKEN,
    URL,
    forge_kind,
    open_forge,
    parse_base_url,
    parse_repository_name,
)
from harness.forges.errors import ForgeError
from harness.model.units import is_loopback, rfc3339
from harness.payloads.filters import parse_paths
from harness.recipes import request as inputs
from harness.recipes.listener import PERMISSIVE_LIMITS, ensure_listener, route_url
from harness.recipes.request import MissingInput, RecipeRequest
from harness.schemes import SCHEMES

HOOK_URL, HOOK_SECRET = "FORGE_HOOK_URL", "FORGE_HOOK_SECRET"


class ForgeSource:
    def __init__(self, installer: Installer, request: RecipeRequest) -> None:
        if not request.forge:
            raise MissingInput(inputs.FORGE, "name the kind of forge, with --forge")
        self.kind = forge_kind(request.forge)
        if not (url := request.url or self.kind.public_url):
            raise MissingInput(inputs.URL, "give the forge's address, with --url")
        if not request.repos:
            raise MissingInput(inputs.REPOS, "name at least one repository, with --repo")
        self._installer, self._request = installer, request
        self._requested_repos = [parse_repository_name(repo) for repo in request.repos]
        url = parse_base_url(url, "the forge's address")
        if url.lower().startswith("http:") and not is_loopback(urlsplit(url).hostname or ""):
            installer.warnings.append(f"{url} has no TLS, so the token travels in the clear")
        name = _source_name(installer, request.forge, url)
        self.env_file, self.webhook, self.poll = f"{name}.env", f"webhook.{name}", f"poll.{name}"
        self._env = installer.env(self.env_file).values
        self._env |= {KIND: request.forge, URL: url}
        self._old_url = self._env.get(HOOK_URL) if installer.table(self.webhook) else None
        self._hook_url = route_url(request.hook_url, name) if request.hook_url else self._old_url

    def connect(self) -> tuple[str, list[str]]:
        """Draft the source. Returns its reference, and all the harness's repositories."""
        self._store_token()
        forge = open_forge(self._env)
        if forge.api.get_or_none("user") is None:
            raise ForgeError(f"there is no API at {forge.api.url}; check --forge and --url")
        checked = [self._require_access(forge, repo) for repo in self._requested_repos]
        repos = _distinct(self._repos_of([self._request.recipe]), checked)
        if self._hook_url:
            self._add_webhook(forge, self._hook_url, repos)
            return self.webhook, repos
        self._add_poll(forge, repos)
        return self.poll, repos

    def _store_token(self) -> None:
        token = self._request.token or self._request.environ.get(TOKEN) or self._env.get(TOKEN)
        if not token:
            message = f"set {TOKEN} to a token with {self.kind.token_needs}"
            raise MissingInput(
                inputs.TOKEN._replace(help=f"It needs {self.kind.token_needs}."), message
            )
        self._env[TOKEN] = token.strip()

    def _require_access(self, forge: Forge, name: str) -> str:
        repo = forge.access.repository(name)
        if not repo.may_write:
            raise ForgeError(f"the token's owner has no write access to {repo.name}")
        if not repo.may_administer and (self._hook_url or self.kind.roles_need_admin):
            purpose = "add its webhook" if self._hook_url else "ask who has write access"
            raise ForgeError(f"the token's owner must administer {repo.name}, to {purpose}")
        return repo.name

    def _repos_of(self, harnesses: Sequence[str]) -> list[str]:
        tables = (self._installer.table(f"harness.{name}") or {} for name in harnesses)
        path = self.kind.pull_request_event.repo
        listed = (parse_paths(table.get("match", {})).get(path, ()) for table in tables)
        return [repo for repos in listed for repo in repos if isinstance(repo, str)]

    def _add_webhook(self, forge: Forge, url: str, repos: list[str]) -> None:
        installer, bindings = self._installer, self._installer.before.bindings
        ensure_listener(installer, self._request, url)
        self._env[HOOK_URL] = url
        self._env.setdefault(HOOK_SECRET, SCHEMES[self.kind.name].new_secret())
        if not installer.table(self.webhook):
            keys = [
                Setting("verify", self.kind.name),
                Setting("env_file", self.env_file),
                Setting("secret", f"${{{HOOK_SECRET}}}"),
                Setting(
                    "events", [self.kind.pull_request_event.name, self.kind.comment_event.name]
                ),
                Setting("subject", "auto"),
                *PERMISSIVE_LIMITS,
            ]
            installer.add_table(self.webhook, f"Pull requests and comments from {forge.url}.", keys)
        if bindings.get(self.poll) == [self._request.recipe]:
            installer.remove_table(self.poll)
        # Only these are known to have a hook with the current secret. Any other gets a new hook.
        hooked = self._repos_of(bindings.get(self.webhook, []))
        moved = self._old_url not in (None, url)
        for repo in _distinct(repos, hooked if moved else []):
            exists = forge.webhooks.find(repo, url)
            if moved or not (exists and repo in hooked):
                what = f"the webhook of {repo}, to {url}"
                change = Change("update" if exists or (moved and repo in hooked) else "add", what)
                installer.add_remote(change, partial(self._register, forge, repo, url))

    def _register(self, forge: Forge, repo: str, url: str, undo: ExitStack) -> None:
        secret, old_url = self._env[HOOK_SECRET], self._old_url
        forge.webhooks.remove(repo, url)
        forge.webhooks.add(repo, url, secret)
        undo.callback(forge.webhooks.remove, repo, url)
        if old_url and old_url != url and forge.webhooks.find(repo, old_url):
            forge.webhooks.remove(repo, old_url)
            undo.callback(forge.webhooks.add, repo, old_url, secret)

    def _add_poll(self, forge: Forge, repos: list[str]) -> None:
        table = self._installer.table(self.poll)
        polled = [word.removeprefix("--repo=") for word in table["argv"]] if table else []
        if not (new := [f"--repo={repo}" for repo in repos if repo not in polled]):
            return
        # A repository that has been polled goes on from its own cursor.
        since = f"--since={rfc3339(forge.api.server_time)}"
        if table:
            argv = [word for word in table["argv"] if not word.startswith("--since=")]
            self._installer.update_table(self.poll, argv=[*argv, *new, since])
            return
        keys = [
            Setting("argv", ["harness", "forge", "poll", *new, since]),
            Setting("env_file", self.env_file),
            Setting("every", "1m"),
            Setting("backfill", True, "The first poll fires for what has happened since --since."),
            Setting("subject", "{{trigger_event.payload.subject}}"),
        ]
        self._installer.add_table(
            self.poll, f"Asks {forge.url} for pull requests and comments.", keys
        )


def _source_name(installer: Installer, kind: str, url: str) -> str:
    """The forge's kind, numbered if something else has that name."""

    def is_ours_or_free(name: str) -> bool:
        env = installer.env(f"{name}.env")
        is_declared = installer.table(f"webhook.{name}") or installer.table(f"poll.{name}")
        return env.values.get(URL) == url or not (env.existed or is_declared)

    numbered = (f"{kind}-{number}" for number in itertools.count(2))
    return next(filter(is_ours_or_free, itertools.chain([kind], numbered)))


def _distinct(*lists: list[str]) -> list[str]:
    return list(dict.fromkeys(itertools.chain(*lists)))
