"""One forge's token, webhook and poll, which all the recipes on that forge share."""

import itertools
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from harness.config.files import read_text
from harness.config.installer import Installer, Setting
from harness.config.raw_table import strings
from harness.forges.api.forge import Forge
from harness.forges.api.github import GITHUB
from harness.forges.api.registry import (
    APP_ID,
    APP_KEY_FILE,
    KIND,
    START_LABEL,
    START_LABELS,
    TOKEN,
    URL,
    forge_kind,
    is_app,
    open_forge,
    parse_base_url,
    parse_repository_name,
)
from harness.forges.errors import ApiError, ForgeError
from harness.forges.poll import ON_REQUEST
from harness.model.errors import UsageError
from harness.model.records import Json
from harness.model.units import is_loopback, rfc3339
from harness.recipes import request as inputs
from harness.recipes.catalog import recipe_of
from harness.recipes.event_filters import distinct, repos_in, set_repos
from harness.recipes.forge_webhooks import Destination, subscribe, unsubscribe
from harness.recipes.listener import ensure_listener, route_url, signed_webhook
from harness.recipes.request import MissingInput, RecipeRequest
from harness.schemes import SCHEMES

HOOK_URL, HOOK_SECRET = "FORGE_HOOK_URL", "FORGE_HOOK_SECRET"
POLL_ALONE, POLL_BESIDE_WEBHOOK = "1m", "10m"


class ForgeSource:
    """Draft the harnesses first. `sync` then fits the sources and the forge to them."""

    def __init__(self, installer: Installer, name: str) -> None:
        self.name, self._installer = name, installer
        self.env_file, self.webhook, self.poll = f"{name}.env", f"webhook.{name}", f"poll.{name}"
        self._env = installer.env(self.env_file).values
        self.kind = forge_kind(self._env[KIND])
        self._old: Destination | None = None
        if installer.table(self.webhook) and {HOOK_URL, HOOK_SECRET} <= self._env.keys():
            self._old = Destination(self._env[HOOK_URL], self._env[HOOK_SECRET])
        self._url = self._old.url if self._old else None
        # Only these are known to have a webhook with the current secret.
        self._hooked = list(self._events_by_repo(self.webhook))
        self._checked: set[str] = set()
        self._gone: list[str] = []

    @classmethod
    def of_harness(cls, installer: Installer, name: str) -> Self | None:
        """The one that `harness add` wired a harness to."""
        harness = installer.before.harnesses.get(name)
        paths = harness.steps_env_file if harness else []
        envs = (installer.env(path.name) for path in paths if path.suffix == ".env")
        found = next((env for env in envs if {KIND, URL} <= env.values.keys()), None)
        return cls(installer, found.path.stem) if found else None

    @classmethod
    def requested(cls, installer: Installer, request: RecipeRequest) -> Self:
        url = request.url or (forge_kind(request.forge).public_url if request.forge else None)
        if not url and (known := cls._only_one_in_use(installer, request.forge)):
            return known
        if not request.forge:
            raise MissingInput(inputs.FORGE, "name the kind of forge, with --forge")
        if not url:
            raise MissingInput(inputs.URL, "give the forge's address, with --url")
        url = parse_base_url(url, "the forge's address")
        if url.lower().startswith("http:") and not is_loopback(urlsplit(url).hostname or ""):
            installer.warnings.append(f"{url} has no TLS, so the token travels in the clear")
        name = _source_name(installer, request.forge, url)
        installer.env(f"{name}.env").values |= {KIND: request.forge, URL: url}
        return cls(installer, name)

    @classmethod
    def _only_one_in_use(cls, installer: Installer, kind: str | None) -> Self | None:
        """Of that kind, if one is given."""
        sources = filter(None, (cls.of_harness(installer, n) for n in installer.before.harnesses))
        found = {each.name: each for each in sources if kind in (None, each._env[KIND])}
        return found.popitem()[1] if len(found) == 1 else None

    @cached_property
    def forge(self) -> Forge:
        return open_forge(self._env, self._installer.before.path.parent)

    def users(self, *sources: str) -> dict[str, Json]:
        """The harnesses that these sources fire, by default either of the two."""
        wanted = set(sources or (self.webhook, self.poll))
        tables = self._installer.harness_tables().items()
        return {name: table for name, table in tables if wanted & {*strings(table.get("triggers"))}}

    def connect(self, request: RecipeRequest) -> None:
        """Take the request's token and address, and follow any repository that was renamed."""
        if self.kind is GITHUB and is_app(request.environ):
            self._take_app(request.environ)
        elif not is_app(self._env):
            self._take_token(request.token or request.environ.get(TOKEN) or self._env.get(TOKEN))
        elif request.token or request.environ.get(TOKEN):
            self._installer.warnings.append(
                f"the token is not used; to give up the App, delete its lines in {self.env_file}"
            )
        self.forge.access.check_credentials()
        if request.hook_url:
            self._url = route_url(request.hook_url, self.name)
        if self._url:
            ensure_listener(self._installer, request, self._url)
        self._follow_renames()

    def _take_token(self, token: str | None) -> None:
        if not token:
            raise MissingInput(
                inputs.TOKEN._replace(help=f"It needs {self.kind.token_needs}."),
                f"set {TOKEN} to a token with {self.kind.token_needs}",
            )
        self._env[TOKEN] = token.strip()

    def _take_app(self, environ: Mapping[str, str]) -> None:
        """Its key is copied beside the config, so that the download can be deleted."""
        self._env |= {name: environ[name] for name in (APP_ID, APP_KEY_FILE) if environ.get(name)}
        self._env.pop(TOKEN, None)
        if not self._env.keys() >= {APP_ID, APP_KEY_FILE}:
            raise UsageError(f"set both {APP_ID} and {APP_KEY_FILE}")
        if given := environ.get(APP_KEY_FILE):
            self.forge = open_forge(self._env)
            key = read_text(Path(given).expanduser())
            copy = self._installer.write_secret_file(f"{self.name}.app-key.pem", key)
            self._env[APP_KEY_FILE] = str(copy)

    def check_repo(self, typed: str, *, has_events: bool) -> str:
        """Raise unless the token can do its work there. Returns the forge's own name for it."""
        repo = self.forge.access.repository(parse_repository_name(typed))
        if not repo.may_write:
            raise ForgeError(f"the bot has no write access to {repo.name}; {self.forge.needs}")
        if has_events:
            if self._url and not repo.may_administer:
                raise ForgeError(
                    f"the bot must administer {repo.name}, to add its webhook; {self.forge.needs}"
                )
            self.forge.access.check_roles(repo.name)
        self._checked.add(repo.name)
        return repo.name

    def triggers_for(self, table: Json) -> list[str]:
        """A harness's triggers, with this forge's sources as they now are."""
        ours = [self.webhook, self.poll] if self._url else [self.poll]
        if "recipe" not in table:  # 0.2.0's steps would handle an event from each source
            ours = ours[:1]
        others = (t for t in table.get("triggers", []) if t not in (self.webhook, self.poll))
        return [*ours, *others]

    def sync(self) -> None:
        if self._url and not self._old:
            for name, table in self.users().items():
                if "recipe" in table:
                    self._installer.update_table(
                        f"harness.{name}", triggers=self.triggers_for(table)
                    )
        self._sync_webhook()
        self._sync_poll()
        self.release()

    def release(self) -> None:
        """Take away whatever no harness uses any more."""
        installer = self._installer
        users = self.users(self.webhook).values()
        if self._old and all(repos_in(table, self.kind) for table in users):
            in_use = self._events_by_repo(self.webhook)
            for repo in (repo for repo in self._hooked if repo not in in_use):
                unsubscribe(installer, self.forge, repo, self._old)
        for source in (self.webhook, self.poll):
            if installer.table(source) and not self.users(source):
                installer.remove_table(source)
        if not installer.table(self.webhook):
            self._env.pop(HOOK_URL, None)
            self._env.pop(HOOK_SECRET, None)
        self._set_polled_repos()
        self._set_start_labels()

    def _set_start_labels(self) -> None:
        """So that `harness forge label` adds none that starts a recipe."""
        tables = ((name, table) for name, table in self.users().items() if "recipe" in table)
        entries = (entry for each in tables for entry in recipe_of(self._installer, *each).needs.on)
        known = [name.strip() for name in self._env.get(START_LABELS, "").split(",")]
        wanted = (entry.label for entry in entries if entry.label != START_LABEL)
        if new := distinct(label for label in wanted if label and label not in known):
            self._env[START_LABELS] = ",".join(filter(None, [*known, *new]))

    def _events_by_repo(self, source: str) -> dict[str, list[str]]:
        events: dict[str, list[str]] = {}
        for table in self.users(source).values():
            for repo in repos_in(table, self.kind):
                events.setdefault(repo, []).extend(strings(table.get("events")))
        return events

    def _follow_renames(self) -> None:
        users = self.users()
        known = distinct(repo for table in users.values() for repo in repos_in(table, self.kind))
        renamed = dict(self._new_names(known))
        self._hooked = [renamed.get(repo, repo) for repo in self._hooked]
        for name, table in users.items():
            repos = (renamed.get(repo, repo) for repo in repos_in(table, self.kind))
            set_repos(table, self.kind, distinct(repos))
            self._installer.replace_table(f"harness.{name}", table)

    def _new_names(self, repos: list[str]) -> Iterator[tuple[str, str]]:
        for repo in repos:
            try:
                name = self.forge.access.repository(repo).name
            except ApiError as error:
                if error.status != 404:
                    raise
                self._gone.append(repo)
                self._installer.warnings.append(f"{repo} is gone, or the token cannot see it")
            else:
                if name != repo:
                    self._installer.notes.append(f"{repo} is now named {name}.")
                    yield repo, name

    def _sync_webhook(self) -> None:
        users = self.users(self.webhook).values()
        if not (self._url and users):
            return
        self._env[HOOK_URL] = self._url
        recipes = (table for table in users if "recipe" in table)
        ours = {repo for table in recipes for repo in repos_in(table, self.kind)} | self._checked
        secret = self._env.setdefault(HOOK_SECRET, SCHEMES[self.kind.name].new_secret())
        for repo, events in self._events_by_repo(self.webhook).items():
            old, new = self._old if repo in self._hooked else None, Destination(self._url, secret)
            # A harness that was written by hand may have its events from an organisation's hook.
            if repo not in self._gone and (repo in ours or old != new):
                subscribe(self._installer, self.forge, repo, events, old, new)
        events = distinct(event for table in users for event in strings(table.get("events")))
        if not (table := self._installer.table(self.webhook)):
            keys = signed_webhook(self.kind.name, self.env_file, HOOK_SECRET)
            self._installer.add_table(self.webhook, "", [*keys, Setting("events", events)])
        elif "events" in table:
            self._installer.update_table(self.webhook, events=distinct(table["events"] + events))

    def _sync_poll(self) -> None:
        if not (users := self.users(self.poll)):
            return
        is_backup = users.keys() <= self.users(self.webhook).keys()
        every = POLL_BESIDE_WEBHOOK if is_backup else POLL_ALONE
        if not (table := self._installer.table(self.poll)):
            keys = [
                Setting("argv", ["harness", "forge", "poll"]),
                Setting("env_file", self.env_file),
                Setting("every", every),
                Setting("backfill", True, "The first poll fires for what happened after --since."),
                Setting("subject", "{{trigger_event.payload.subject}}"),
            ]
            self._installer.add_table(self.poll, "", keys)
        elif table.get("every") in (POLL_ALONE, POLL_BESIDE_WEBHOOK):
            self._installer.update_table(self.poll, every=every)

    def _set_polled_repos(self) -> None:
        if not (table := self._installer.table(self.poll)):
            return
        argv: list[str] = table["argv"]
        old = [word for word in argv if word.startswith("--repo=")]
        wanted = [f"--repo={repo}" for repo in self._events_by_repo(self.poll)]
        if all(repos_in(user, self.kind) for user in self.users(self.poll).values()):
            argv = [word for word in argv if word in wanted or word not in old]
        if new := [word for word in wanted if word not in old]:
            # A repository that has been polled goes on from its own cursor.
            argv = [word for word in argv if not word.startswith("--since=")]
            argv += [*new, f"--since={rfc3339(self.forge.api.server_time)}"]
        self._installer.update_table(self.poll, argv=self._with_kinds(argv))

    def _with_kinds(self, argv: list[str]) -> list[str]:
        """Have the poll look for the kinds of event that its recipes need."""
        users = self.users(self.poll)
        tables = {name: table for name, table in users.items() if "recipe" in table}
        recipes = [recipe_of(self._installer, *each) for each in tables.items()]
        kinds = {entry.event for recipe in recipes for entry in recipe.needs.on}
        wanted = [f"--on={kind}" for kind in ON_REQUEST if kind in kinds]
        if tables == users:  # a harness that was written by hand may need others
            argv = [word for word in argv if word in wanted or not word.startswith("--on=")]
        return argv + [word for word in wanted if word not in argv]


def _source_name(installer: Installer, kind: str, url: str) -> str:
    """The forge's kind, numbered if something else has that name."""

    def is_ours_or_free(name: str) -> bool:
        env = installer.env(f"{name}.env")
        is_declared = installer.table(f"webhook.{name}") or installer.table(f"poll.{name}")
        return env.values.get(URL) == url or not (env.existed or is_declared)

    numbered = (f"{kind}-{number}" for number in itertools.count(2))
    return next(filter(is_ours_or_free, itertools.chain([kind], numbered)))
