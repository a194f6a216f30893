"""A change to the config, its env files and other systems, made whole or not at all."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, NamedTuple

from harness.config.drafts import ConfigDraft, Draft, EnvDraft, load_with
from harness.config.model import Config
from harness.model.records import Json

Action = Literal["add", "update", "remove"]


class Change(NamedTuple):
    action: Action
    what: str
    """A description for the operator. It never holds a secret."""


class Setting(NamedTuple):
    """A key of a new table, with its value and the comment above it."""

    name: str
    value: object
    comment: str = ""


RemoteChange = Callable[[ExitStack], None]
"""Changes another system, such as a forge, and pushes its own undo onto the stack."""


class Installer:
    """Collects changes in memory. Nothing is touched until `apply`."""

    def __init__(self, config: Path) -> None:
        self.before = load_with(config, [])
        self.warnings: list[str] = []
        self.notes: list[str] = []
        """What is left for the operator to do."""
        self._changes: list[Change] = []
        self._touched: dict[str, None] = {}
        self._drafts: dict[Path, ConfigDraft] = {}
        self._env_drafts: dict[Path, EnvDraft] = {}
        self._secret_files: list[Draft] = []
        self._remote: list[RemoteChange] = []

    @property
    def changes(self) -> list[Change]:
        """Empty if everything is in place already."""
        variables = (
            Change("update" if env.existed else "add", f"{', '.join(env.changed)} in {env.path}")
            for env in self._env_drafts.values()
            if env.changed
        )
        return [*variables, *self._changes]

    @property
    def diff(self) -> str:
        """The changes to config files. Env files hold secrets, and are left out."""
        return "\n".join(filter(None, (draft.diff() for draft in self._drafts.values())))

    def check(self) -> Config:
        """The config as it will be. Raises ConfigError."""
        return load_with(self.before.path, self._drafts.values(), self._env_drafts.values())

    def apply(self) -> Config:
        """Check the result, then make every change, or undo those made so far if one fails."""
        config = self.check()
        # Env files go first, so that a running daemon never reads a table without its secret.
        files = [*self._secret_files, *(env for env in self._env_drafts.values() if env.changed)]
        files += [draft for draft in self._drafts.values() if draft.text != draft.original]
        with ExitStack() as undo:
            for change in self._remote:
                change(undo)
            for file in files:
                file.save()
                undo.callback(file.restore)
            undo.pop_all()
        return config

    def write_main_file(self, text: str) -> None:
        self._draft(self.before.path).text = text

    def env(self, name: str) -> EnvDraft:
        """An env file beside the config."""
        path = self.before.path.with_name(name)
        if path not in self._env_drafts:
            self._env_drafts[path] = EnvDraft(path)
        return self._env_drafts[path]

    def write_secret_file(self, name: str, text: str) -> Path:
        """A file beside the config, such as a private key. Returns its path."""
        draft = Draft(self.before.path.with_name(name))
        if text != draft.original:
            draft.text = text
            self._secret_files.append(draft)
            self._changes.append(Change("update" if draft.existed else "add", str(draft.path)))
        return draft.path

    def table(self, reference: str) -> Json | None:
        section, _, name = reference.partition(".")
        return self._draft_of(reference).table(section, name)

    def harness_tables(self) -> dict[str, Json]:
        """Each harness's table as it is drafted, by name."""
        every = self.before.origins | self._touched
        references = (reference for reference in every if reference.startswith("harness."))
        tables = {ref.removeprefix("harness."): self.table(ref) for ref in references}
        return {name: table for name, table in tables.items() if table}

    def add_table(self, reference: str, comment: str, keys: Sequence[Setting]) -> None:
        comments = {"": comment} | {key.name: key.comment for key in keys}
        self._set("add", reference, {key.name: key.value for key in keys}, comments)

    def update_table(self, reference: str, **keys: object) -> None:
        """Its other keys stay as the operator left them."""
        self.replace_table(reference, (self.table(reference) or {}) | keys)

    def replace_table(self, reference: str, table: Json) -> None:
        if table != self.table(reference):
            self._set("update", reference, table)

    def remove_table(self, reference: str) -> None:
        self._set("remove", reference, None)

    def set_listener(self, address: str) -> None:
        self._draft(self.before.path).set_setting("server", "webhook_listen", address)
        action: Action = "update" if self.before.server.webhook_listen else "add"
        self._changes.append(Change(action, f"the listener on {address}"))

    def add_remote(self, change: Change, make: RemoteChange) -> None:
        self._changes.append(change)
        self._remote.append(make)

    def _set(
        self,
        action: Action,
        reference: str,
        table: Json | None,
        comments: Mapping[str, str] = {},
    ) -> None:
        section, _, name = reference.partition(".")
        draft = self._draft_of(reference)
        draft.set_table(section, name, table, comments, keep_comments=False)
        if reference not in self._touched:
            self._changes.append(Change(action, f"[{reference}] in {draft.path}"))
        self._touched[reference] = None

    def _draft_of(self, reference: str) -> ConfigDraft:
        """The draft of the file that declares a table. A new table goes in the main file."""
        return self._draft(self.before.origins.get(reference, self.before.path))

    def _draft(self, path: Path) -> ConfigDraft:
        if path not in self._drafts:
            self._drafts[path] = ConfigDraft(path)
        return self._drafts[path]
