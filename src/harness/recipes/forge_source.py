"""How a forge's events reach a recipe: one webhook or one poll, which its recipes share."""

import itertools
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from urllib.parse import urlsplit

from harness.config.secret_file import new_secret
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
from harness.recipes.listener import NEVER_REFUSE, ensure_listener, route_url
from harness.recipes.plan import Change, Key, Plan
from harness.recipes.request import MissingInput, Request

HOOK_URL, HOOK_SECRET = "FORGE_HOOK_URL", "FORGE_HOOK_SECRET"


class ForgeSource:
    def __init__(self, plan: Plan, request: Request) -> None:
        if not request.forge:
            raise MissingInput(inputs.FORGE, "name the kind of forge, with --forge")
        self.kind = forge_kind(request.forge)
        if not (url := request.url or self.kind.public_url):
            raise MissingInput(inputs.URL, "give the forge's address, with --url")
        if not request.repos:
            raise MissingInput(inputs.REPOS, "name at least one repository, with --repo")
        self._plan, self._request = plan, request
        self._asked = [parse_repository_name(repo) for repo in request.repos]
        url = parse_base_url(url, "the forge's address")
        if url.lower().startswith("http:") and not is_loopback(urlsplit(url).hostname or ""):
            plan.warnings.append(f"{url} has no TLS, so the token travels in the clear")
        name = _source_name(plan, request.forge, url)
        self.env_file, self.webhook, self.poll = f"{name}.env", f"webhook.{name}", f"poll.{name}"
        self._env = plan.env(self.env_file).values
        self._env |= {KIND: request.forge, URL: url}
        self._old_url = self._env.get(HOOK_URL) if plan.table(self.webhook) else None
        self._hook_url = route_url(request.hook_url, name) if request.hook_url else self._old_url

    def connect(self) -> tuple[str, list[str]]:
        """Plan the source. Returns its reference, and all the harness's repositories."""
        self._take_token()
        forge = open_forge(self._env)
        if forge.api.get_or_none("user") is None:
            raise ForgeError(f"there is no API at {forge.api.url}; check --forge and --url")
        checked = [self._checked(forge, repo) for repo in self._asked]
        repos = _distinct(self._repos_of([self._plan.harness]), checked)
        if self._hook_url:
            self._add_webhook(forge, self._hook_url, repos)
            return self.webhook, repos
        self._add_poll(forge, repos)
        return self.poll, repos

    def _take_token(self) -> None:
        token = self._request.token or self._request.environ.get(TOKEN) or self._env.get(TOKEN)
        if not token:
            message = f"set {TOKEN} to a token with {self.kind.token_needs}"
            raise MissingInput(
                inputs.TOKEN._replace(help=f"It needs {self.kind.token_needs}."), message
            )
        self._env[TOKEN] = token.strip()

    def _checked(self, forge: Forge, name: str) -> str:
        repo = forge.access.repository(name)
        if not repo.may_write:
            raise ForgeError(f"the token's owner has no write access to {repo.name}")
        if not repo.may_administer and (self._hook_url or self.kind.roles_need_admin):
            purpose = "add its webhook" if self._hook_url else "ask who has write access"
            raise ForgeError(f"the token's owner must administer {repo.name}, to {purpose}")
        return repo.name

    def _repos_of(self, harnesses: Sequence[str]) -> list[str]:
        tables = (self._plan.table(f"harness.{name}") or {} for name in harnesses)
        path = self.kind.pull_request_event.repo
        listed = (parse_paths(table.get("match", {})).get(path, ()) for table in tables)
        return [repo for repos in listed for repo in repos if isinstance(repo, str)]

    def _add_webhook(self, forge: Forge, url: str, repos: list[str]) -> None:
        plan, bindings = self._plan, self._plan.before.bindings
        ensure_listener(plan, self._request, url)
        self._env[HOOK_URL] = url
        self._env.setdefault(HOOK_SECRET, new_secret(self.kind.name))
        if not plan.table(self.webhook):
            keys = [
                Key("verify", self.kind.name),
                Key("env_file", self.env_file),
                Key("secret", f"${{{HOOK_SECRET}}}"),
                Key("events", [self.kind.pull_request_event.name, self.kind.comment_event.name]),
                Key("subject", "auto"),
                *NEVER_REFUSE,
            ]
            plan.add_table(self.webhook, f"Pull requests and comments from {forge.url}.", keys)
        if bindings.get(self.poll) == [plan.harness]:
            plan.remove_table(self.poll)
        # A hook on any other repository may hold a secret that is long gone.
        hooked = self._repos_of(bindings.get(self.webhook, []))
        moved = self._old_url not in (None, url)
        for repo in _distinct(repos, hooked if moved else []):
            exists = forge.webhooks.find(repo, url)
            if moved or not (exists and repo in hooked):
                what = f"the webhook of {repo}, to {url}"
                change = Change("update" if exists or (moved and repo in hooked) else "add", what)
                plan.add_remote(change, partial(self._register, forge, repo, url))

    def _register(self, forge: Forge, repo: str, url: str, undo: ExitStack) -> None:
        secret, old_url = self._env[HOOK_SECRET], self._old_url
        forge.webhooks.remove(repo, url)
        forge.webhooks.add(repo, url, secret)
        undo.callback(forge.webhooks.remove, repo, url)
        if old_url and old_url != url and forge.webhooks.find(repo, old_url):
            forge.webhooks.remove(repo, old_url)
            undo.callback(forge.webhooks.add, repo, old_url, secret)

    def _add_poll(self, forge: Forge, repos: list[str]) -> None:
        table = self._plan.table(self.poll)
        polled = [word.removeprefix("--repo=") for word in table["argv"]] if table else []
        if not (new := [f"--repo={repo}" for repo in repos if repo not in polled]):
            return
        # A repository that has been polled goes on from its own cursor.
        since = f"--since={rfc3339(forge.api.server_time)}"
        if table:
            argv = [word for word in table["argv"] if not word.startswith("--since=")]
            self._plan.update_table(self.poll, argv=[*argv, *new, since])
            return
        keys = [
            Key("argv", ["harness", "forge", "poll", *new, since]),
            Key("env_file", self.env_file),
            Key("every", "1m"),
            Key("backfill", True, "The first poll fires for what has happened since --since."),
            Key("subject", "{{trigger_event.payload.subject}}"),
        ]
        self._plan.add_table(self.poll, f"Asks {forge.url} for pull requests and comments.", keys)


def _source_name(plan: Plan, kind: str, url: str) -> str:
    """The forge's kind, numbered if something else has that name."""

    def is_ours_or_free(name: str) -> bool:
        env = plan.env(f"{name}.env")
        is_declared = plan.table(f"webhook.{name}") or plan.table(f"poll.{name}")
        return env.values.get(URL) == url or not (env.existed or is_declared)

    numbered = (f"{kind}-{number}" for number in itertools.count(2))
    return next(filter(is_ours_or_free, itertools.chain([kind], numbered)))


def _distinct(*lists: list[str]) -> list[str]:
    return list(dict.fromkeys(itertools.chain(*lists)))
