"""`harness doctor`'s checks of each forge. The command makes them, as the daemon knows no forge."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from harness.config.files import read_env
from harness.config.model import Config
from harness.config.program_table import PollTable
from harness.config.recipe import copied_recipe
from harness.daemon.doctor.finding import Finding
from harness.forges.api.forge import Forge
from harness.forges.api.registry import FORGES, KIND, REPO, open_forge, parse_repository_name
from harness.forges.errors import ApiError, ForgeError, TryLater
from harness.model.errors import HarnessError
from harness.recipes.forge_source import HOOK_URL


@dataclass
class _Needs:
    """What the config needs of one repository."""

    subject: str
    """The first table that names it."""
    add_command: str | None = None
    has_events: bool = False
    """Whether a filter or a poll names it. A schedule works under an old name too."""
    checks_senders: bool = False
    has_webhook: bool = False
    hook_events: list[str] = field(default_factory=list)


@dataclass
class _Connection:
    """The variables that choose a forge and a token, and the repositories that they are for."""

    subject: str
    env_file: str
    variables: Mapping[str, str]
    folder: Path
    """Where its steps start."""
    repos: dict[str, _Needs] = field(default_factory=dict)


def check_forges(config: Config) -> Iterator[Finding]:
    for connection in _Connections(config).found:
        try:
            yield from _check_connection(connection)
        except TryLater as error:
            fix = "check FORGE_URL and the network, or ask again later"
            yield Finding("error", "forge_down", connection.subject, str(error), fix)
        except HarnessError as error:
            fix = f"correct the forge's address or token in {connection.env_file}"
            yield Finding("error", "forge_token", connection.subject, str(error), fix)


class _Connections:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.found: list[_Connection] = []
        for name, harness in config.harnesses.items():
            if not harness.runs_on:  # otherwise its env files are on a worker
                self._add_harness(name)
        for reference, source in config.sources.items():
            if isinstance(source, PollTable) and source.enabled:
                self._add_poll(reference, source)

    def _add_harness(self, name: str) -> None:
        harness, subject = self._config.harnesses[name], f"harness.{name}"
        try:
            files = {str(path): read_env(path) for path in harness.steps_env_file}
        except ValueError:  # which another check reports
            return
        variables = {key: value for values in files.values() for key, value in values.items()}
        if KIND not in variables:
            return
        scheduled = variables.pop(REPO, None)
        env_file = next(path for path, values in files.items() if KIND in values)
        repos = self._connection(subject, env_file, variables).repos
        if scheduled:
            repos.setdefault(scheduled, _Needs(subject))
        if not (kind := FORGES.get(variables[KIND])):
            return
        add_command = self._add_command(name)
        has_webhook = any(trigger.startswith("webhook.") for trigger in harness.triggers)
        checks_senders = any("authorize" in step for step in harness.before)
        listed = (paths.get(kind.pull_request_event.repo, ()) for paths in harness.match)
        for repo in (repo for values in listed for repo in values if isinstance(repo, str)):
            needs = repos.setdefault(repo, _Needs(subject))
            needs.add_command = needs.add_command or add_command
            needs.has_events = True
            needs.checks_senders |= checks_senders
            # A harness that was written by hand may have its events from an organisation's hook.
            if add_command and has_webhook and HOOK_URL in variables:
                needs.has_webhook = True
                # 0.2.0's tables need only the fewer subscriptions that it gave their webhook.
                if name in self._config.recipes:
                    needs.hook_events += harness.events or []

    def _add_poll(self, reference: str, poll: PollTable) -> None:
        if poll.argv[1:3] == ["forge", "poll"] and KIND in poll.launch.env:
            repos = self._connection(reference, str(poll.env_file), poll.launch.env).repos
            for repo in _option_values(poll.argv, "--repo"):
                repos.setdefault(repo, _Needs(reference)).has_events = True

    def _connection(self, subject: str, env_file: str, variables: Mapping[str, str]) -> _Connection:
        if not (same := [each for each in self.found if each.variables == variables]):
            folder = self._config.origins.get(subject, self._config.path).parent
            self.found.append(_Connection(subject, env_file, variables, folder))
        return same[0] if same else self.found[-1]

    def _add_command(self, name: str) -> str | None:
        """The command that sets the harness up again, if one set it up."""
        use = self._config.recipes.get(name)
        recipe = use.own["recipe"] if use else copied_recipe(self._config.harnesses[name])
        if not recipe:
            return None
        return f"harness add {recipe}" + ("" if recipe == name else f" --name {name}")


def _option_values(argv: Sequence[str], option: str) -> Iterator[str]:
    for previous, word in pairwise(argv):
        if previous == option or word.startswith(f"{option}="):
            yield word.removeprefix(f"{option}=")


def _check_connection(connection: _Connection) -> Iterator[Finding]:
    with _environment(connection.variables):
        forge = open_forge(os.environ, connection.folder)
        forge.access.check_credentials()
        for repo, needs in connection.repos.items():
            try:
                yield from _check_repo(forge, parse_repository_name(repo), needs)
            except TryLater:
                raise
            except HarnessError as error:
                fix = f"give the bot access to {repo}; {forge.needs}"
                yield Finding("error", "forge_repository", needs.subject, str(error), fix)


def _check_repo(forge: Forge, repo: str, needs: _Needs) -> Iterator[Finding]:
    name = forge.access.repository(repo).name
    add_again = needs.add_command and f"run `{needs.add_command}`"
    if needs.has_events and name.casefold() != repo.casefold():
        message = f"{repo} is now named {name}, and a webhook's events carry the new name"
        fix = add_again or "write the new name in the config"
        yield Finding("error", "forge_renamed", needs.subject, message, fix)
    if needs.checks_senders:
        forge.access.check_roles(name)
    if needs.has_webhook and (problem := _webhook_problem(forge, name, needs.hook_events)):
        yield Finding("error", "forge_webhook", needs.subject, problem, str(add_again))


def _webhook_problem(forge: Forge, repo: str, events: list[str]) -> str | None:
    url = os.environ[HOOK_URL]
    try:
        hooks = forge.webhooks.find(repo, url)
    except ApiError as error:
        raise ForgeError(f"the token cannot see the webhooks of {repo}: {error}") from None
    if not hooks:
        return f"{repo} has no webhook to {url}"
    if not (active := [hook for hook in hooks if hook.is_active]):
        return f"the webhook of {repo} is turned off"
    wanted = forge.webhooks.subscriptions_for(events)
    if missing := wanted.difference(*(hook.subscriptions for hook in active)):
        return f"the webhook of {repo} does not send {', '.join(sorted(missing))}"
    return None


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """As a step has it. The standard library reads SSL_CERT_FILE and proxies only from there."""
    original = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(original)
