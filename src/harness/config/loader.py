"""From files to a Config, reporting every error at once."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from harness.config import files, rules
from harness.config.channel_table import ChannelTable, StdioChannelTable, channel_errors
from harness.config.daemon_tables import DaemonTable, ProfileTable, ServerTable, TuiTable
from harness.config.document import Document
from harness.config.fields import LoadContext, resolve_path
from harness.config.file_warnings import EnvWarnings, exposed_secrets
from harness.config.harness_table import HarnessTable
from harness.config.model import AnySource, Config
from harness.config.problems import ConfigError, Hints, Problem
from harness.config.program_table import PollTable
from harness.config.recipe import RecipeUse, read_recipe
from harness.config.references import SOURCE_KINDS, TriggerReferences
from harness.config.webhook_table import WebhookTable, webhook_errors
from harness.config.workers_table import FILE_KEYS, WorkersTable, workers_errors
from harness.model.records import Json
from harness.paths import Paths, StrPath

MAX_TABLES = 20_000
_ANYWHERE = ("harness", *SOURCE_KINDS)
_MAIN_ONLY = ("server", "daemon", "profile", "tui", "workers")
_IN_A_DROP_IN = dict.fromkeys(
    _MAIN_ONLY, "a drop-in holds only harness and source tables; move this to the main file"
)
_IN_THE_MAIN_FILE = {"project": "belongs in a repository's own harness.toml, for `harness up`"}


def load_config(path: StrPath | None = None) -> Config:
    """Read and check a config, by default the user's. Raises ConfigError."""
    paths = Paths.find(config=path)
    return Loader(paths.config, required=paths.config_named).load()


class _Declared(NamedTuple):
    document: Document
    where: tuple[str, str]
    table: Json


class Loader:
    """Loads a config once."""

    def __init__(
        self,
        path: Path,
        *,
        required: bool,
        drafts: Mapping[Path, str] = {},
        env_drafts: Mapping[Path, dict[str, str]] = {},
        tables: Mapping[str, Json] = {},
    ) -> None:
        """Drafts are read in place of their files, to check a change before it is saved.

        `tables`, by reference, are read in place of the tables with those names.
        """
        self.seen: dict[Path, files.Fingerprint] = {}
        """The fingerprint of each file that the result depends on, from just before it was read."""
        self._required = required
        self._drafts = drafts
        self._tables = tables
        self._env_files = dict(env_drafts)
        self._config = Config(path)
        self._documents: list[Document] = []
        self._unreadable: list[Problem] = []
        self._env_warnings = EnvWarnings(self._watch)
        self._declared: dict[str, _Declared] = {}

    def load(self) -> Config:
        config = self._config
        self._watch(config.path)
        main = self._open(config.path)
        main.allow_only(_ANYWHERE + _MAIN_ONLY, _IN_THE_MAIN_FILE)
        self._read_settings(main)
        self._read_workers(main)
        self._collect(main, (*_ANYWHERE, "profile"))
        self._read_drop_ins(main)
        self._read_sources()
        self._read_harnesses()
        self._read_profiles()
        errors = [p for d in self._documents for p in sorted(d.errors, key=lambda p: p.line)]
        if errors or self._unreadable:
            raise ConfigError(self._unreadable + errors)
        config.problems = [p for document in self._documents for p in document.warnings]
        config.problems += self._env_warnings.line_warnings
        return config

    def _open(self, path: Path) -> Document:
        try:
            if path in self._drafts:
                text = self._drafts[path]
            elif path == self._config.path and not self._required and not path.exists():
                text = ""
            else:
                text = files.read_text(path)
        except ValueError as error:
            raise ConfigError.in_file(path, str(error)) from None
        document = Document(path, text, LoadContext(path.parent, self._env_files, self._read_env))
        self._documents.append(document)
        return document

    def _watch(self, path: Path) -> None:
        if path not in self.seen:
            self.seen[path] = files.fingerprint(path)

    def _watch_named_files(self, document: Document, table: Json, *keys: str) -> None:
        for path in map(table.get, keys):
            if isinstance(path, str) and "\0" not in path:
                self._watch(resolve_path(document.path.parent, path))

    def _read_env(self, path: Path) -> dict[str, str]:
        self._watch(path)
        return files.read_env(path)

    def _read_settings(self, main: Document) -> None:
        config, server = self._config, main.data.get("server", {})
        errors = rules.server_errors(server) if isinstance(server, dict) else ()
        config.server = main.validate(ServerTable, ("server",), server, errors) or config.server
        daemon, tui = main.data.get("daemon", {}), main.data.get("tui", {})
        config.daemon = main.validate(DaemonTable, ("daemon",), daemon) or config.daemon
        config.tui = main.validate(TuiTable, ("tui",), tui) or config.tui
        if config.server.authorized_keys_file:
            self._watch(config.server.authorized_keys_file)

    def _read_workers(self, main: Document) -> None:
        if (table := main.data.get("workers")) is None:
            return
        keys = table if isinstance(table, dict) else {}
        where = ("workers",)
        self._watch_named_files(main, keys, *FILE_KEYS)
        self._config.workers = workers = main.validate(
            WorkersTable, where, table, workers_errors(keys)
        )
        if workers:
            main.add_warnings(where, exposed_secrets("key_file", workers.key_file))

    def _read_drop_ins(self, main: Document) -> None:
        match main.data:
            case {"server": {"harness_d": str(name)}} if name.strip() and "\0" not in name:
                folder = resolve_path(main.path.parent, name)
            case _:
                return
        self._watch(folder)
        try:
            found = files.drop_ins(folder)
            for path in files.misnamed_drop_ins(folder):
                reason = f"{path} is not read; end its name in .toml, in lower case"
                main.warn(("server",), "harness_d", reason)
        except OSError as error:
            reason = f"cannot list the folder {folder}: {error.strerror}"
            main.error(("server",), "harness_d", reason)
            return
        drafted = (path for path in self._drafts if path.parent == folder)
        self._config.drop_ins = sorted({*found, *drafted} - {main.path})
        for path in self._config.drop_ins:
            try:
                document = self._open(path)
            except ConfigError as error:
                self._unreadable += error.problems
                continue
            document.allow_only(_ANYWHERE, _IN_A_DROP_IN | _IN_THE_MAIN_FILE)
            self._collect(document, _ANYWHERE)

    def _collect(self, document: Document, sections: tuple[str, ...]) -> None:
        for section in (section for section in document.data if section in sections):
            for name, table in document.named_tables(section):
                reference, where = f"{section}.{name}", (section, name)
                if first := self._config.origins.get(reference):
                    document.error(where, "", f"is already declared in {first}")
                    continue
                table = self._tables.get(reference, table)
                self._declared[reference] = _Declared(document, where, table)
                self._config.origins[reference] = document.path
        if len(self._declared) > MAX_TABLES:
            reason = f"a config holds at most {MAX_TABLES:,} tables"
            raise ConfigError.in_file(document.path, reason)

    def _declared_in(self, *sections: str) -> dict[str, _Declared]:
        return {ref: entry for ref, entry in self._declared.items() if entry.where[0] in sections}

    def _read_sources(self) -> None:
        endpoints: dict[object, str] = {}
        for reference, (document, where, table) in self._declared_in(*SOURCE_KINDS).items():
            if not (source := _validate_source(document, where, table)):
                continue
            self._config.sources[reference] = source
            if isinstance(source, ChannelTable):
                first = endpoints.setdefault(source.endpoint, reference)
                if first != reference:
                    reason = "two sessions would swallow each other's notifications"
                    document.error(where, "url", f"is the same endpoint as {first}: {reason}")
            document.add_warnings(where, self._env_warnings.of_source(source))

    def _read_harnesses(self) -> None:
        for reference, entry in self._declared_in("harness").items():
            if "recipe" in entry.table:
                self._apply_recipe(reference, entry)
        tables = {name: entry.table for name, entry in self._declared_in(*_ANYWHERE).items()}
        references = TriggerReferences(tables)
        for reference, (document, where, table) in self._declared_in("harness").items():
            errors = chain(rules.harness_errors(table), references.errors(reference))
            if harness := document.validate(HarnessTable, where, table, errors):
                self._config.harnesses[where[1]] = harness
                document.add_warnings(where, rules.harness_warnings(table))
                if harness.schedule and harness.schedule.warning:
                    document.warn(where, "schedule", harness.schedule.warning)
                if not harness.runs_on:
                    document.add_warnings(where, self._env_warnings.of_harness(harness))
                elif "workers" not in self._documents[0].data:
                    document.error(where, "runs_on", "needs a [workers] table in the main file")
                continue
            # The error may be in a prompt file, so a change to that must cause a reload.
            self._watch_named_files(document, table, "prompt_file", "prompt_template_file")

    def _apply_recipe(self, reference: str, entry: _Declared) -> None:
        document, where, table = entry
        folder = document.path.parent
        self._watch_named_files(document, table, "prompt_file")
        try:
            recipe = read_recipe(table["recipe"], folder, self._watch)
            table, inherited = recipe.under(table, folder)
        except ValueError as error:
            document.error(where, "recipe", str(error))
            del self._declared[reference]  # without its recipe's keys, it would give false errors
            return
        self._declared[reference] = entry._replace(table=table)
        self._config.recipes[where[1]] = RecipeUse(recipe, entry.table, inherited)
        document.inherit(where, inherited, recipe.file)

    def _read_profiles(self) -> None:
        harnesses = {entry.where[1]: entry.table for entry in self._declared_in("harness").values()}
        hints = Hints(harnesses)
        autostarted = None
        for reference, (document, where, table) in self._declared_in("profile").items():
            errors = rules.profile_errors(table, harnesses, hints)
            if profile := document.validate(ProfileTable, where, table, errors):
                self._config.profiles[where[1]] = profile
                if profile.autostart and autostarted:
                    reason = f"is set on {autostarted} too, and only one profile is active"
                    document.error(where, "autostart", reason)
                elif profile.autostart:
                    autostarted = reference


def _validate_source(document: Document, where: tuple[str, str], table: Json) -> AnySource | None:
    match where[0]:
        case "webhook":
            return document.validate(WebhookTable, where, table, webhook_errors(table))
        case "poll":
            return document.validate(PollTable, where, table)
        case _ if "argv" in table:
            return document.validate(StdioChannelTable, where, table, channel_errors(table))
    return document.validate(ChannelTable, where, table, channel_errors(table))
