"""Changes to config and env files: drafted in memory, checked by the loader, then saved."""

import codecs
import difflib
import hashlib
import io
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from harness.config.files import read_env, read_text, write_atomically
from harness.config.loader import Loader
from harness.config.model import Config
from harness.config.problems import ConfigError
from harness.model.errors import Conflict, Unavailable, UsageError
from harness.model.records import Json


class Draft:
    """One file as it was read, and its new text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.existed = path.exists()
        if self.existed:
            read_text(path)  # raises ValueError unless it is a text file within the size limit
        # The text comes from these same bytes, so that `save` notices any later change.
        self._bytes = self._on_disk()
        self.original = self.text = self._bytes.decode("utf-8-sig")

    @property
    def revision(self) -> str:
        return hashlib.sha256(self._bytes).hexdigest()[:32]

    def require_revision(self, revision: str) -> None:
        if revision != self.revision:
            raise self._conflict()

    def save(self) -> None:
        try:
            if self._on_disk() != self._bytes:
                raise self._conflict()
            self._write(self._encoded())
        except OSError as error:
            raise Unavailable(f"cannot write {self.path}: {error.strerror}") from error

    def restore(self) -> None:
        """Undo `save`."""
        if self.existed:
            self._write(self._bytes)
        else:
            self.path.resolve().unlink()

    def _encoded(self) -> bytes:
        return self.text.encode()

    def _write(self, data: bytes) -> None:
        write_atomically(self.path, data)

    def _on_disk(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def _conflict(self) -> Conflict:
        return Conflict(f"{self.path} changed on disk after it was read; nothing was written")


class ConfigDraft(Draft):
    def __init__(self, path: Path) -> None:
        try:
            super().__init__(path)
            tomllib.loads(self.text)
        except (OSError, ValueError, RecursionError) as error:
            reason = f"fix this file before changing it from here: {error}"
            raise ConfigError.in_file(path, reason) from None

    def table(self, section: str, name: str) -> Json | None:
        tables = tomllib.loads(self.text).get(section)
        table = tables.get(name) if isinstance(tables, dict) else None
        return table if isinstance(table, dict) else None

    def set_table(
        self,
        section: str,
        name: str,
        table: Json | None,
        comments: Mapping[str, str] = {},
        *,
        keep_comments: bool = True,
    ) -> None:
        from harness.config.splice import with_table  # imported late: tomlkit takes 1 MB

        self.text = with_table(
            self.text, section, name, table, comments, keep_comments=keep_comments
        )

    def set_setting(self, section: str, key: str, value: object) -> None:
        from harness.config.splice import with_setting

        self.text = with_setting(self.text, section, key, value)

    def diff(self) -> str:
        # No context: a neighbouring line may be a channel's header value.
        before, after = (re.split("\r?\n", text) for text in (self.original, self.text))
        name = self.path.name
        return "\n".join(difflib.unified_diff(before, after, name, name, n=0, lineterm=""))

    def _encoded(self) -> bytes:
        return self.text.encode("utf-8-sig" if self._bytes.startswith(codecs.BOM_UTF8) else "utf-8")


class EnvDraft(Draft):
    """An env file. Saving it makes it private, as it holds secrets."""

    def __init__(self, path: Path) -> None:
        try:
            super().__init__(path)
            self._saved = read_env(path) if self.existed else {}
        except ValueError as error:
            raise UsageError(str(error)) from None
        self.values = dict(self._saved)

    @property
    def changed(self) -> list[str]:
        """The variables that are new, different or gone."""
        names = self.values | self._saved
        return [name for name in names if self._saved.get(name) != self.values.get(name)]

    def save(self) -> None:
        """Each changed variable goes at the end. All other lines are kept, comments included."""
        newline = "\r\n" if "\r\n" in self.original else "\n"
        lines = parse_stream(io.StringIO(self.original, newline=""))
        self.text = "".join(line.original.string for line in lines if line.key not in self.changed)
        if self.text and not self.text.endswith("\n"):
            self.text += newline
        for name, value in self.values.items():
            if name in self.changed:
                self.text += f"{name}={_quoted(value)}{newline}"
        super().save()

    def _write(self, data: bytes) -> None:
        if self.existed:
            self.path.chmod(0o600)
        super()._write(data)


def _quoted(value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return value if re.fullmatch(r"[\w+/=:.@-]*", value) else f"'{escaped}'"


def load_with(
    main: Path, drafts: Iterable[ConfigDraft], env_drafts: Iterable[EnvDraft] = ()
) -> Config:
    """The config as it would be once the drafts were saved. Raises ConfigError."""
    texts = {draft.path: draft.text for draft in drafts}
    variables = {draft.path: draft.values for draft in env_drafts}
    return Loader(main, required=False, drafts=texts, env_drafts=variables).load()
