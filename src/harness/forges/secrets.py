"""Keeping the secrets of a run's env files out of what it publishes."""

import re
from collections.abc import Iterable
from pathlib import Path

from harness.config.files import read_env
from harness.forges.errors import ForgeError

MIN_SECRET_LENGTH = 16

_URL = re.compile(r"[a-zA-Z][\w+.-]*://(?:(?P<user>[^/@\s]*)@)?[^?#\s]*(?:[?#](?P<query>\S+))?")
_PATH = re.compile(r"(~|\.{1,2})?/.*")
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*[\d+=])[A-Za-z0-9+/]+=*")


class Secrets:
    def __init__(self, env_files: Iterable[Path], token: str) -> None:
        self._names = {token.encode(): "the forge's token"}
        for path in env_files:
            try:
                variables = read_env(path)
            except ValueError:
                raise ForgeError(f"cannot read {path.name} to check for its secrets") from None
            for name, value in variables.items():
                for secret in _secrets_in(value.strip()):
                    if len(secret) >= MIN_SECRET_LENGTH:
                        self._names[secret.encode()] = f"the value of {name}"

    def find_in(self, content: bytes) -> str | None:
        """Names the first secret that `content` holds, without quoting it."""
        return next((name for secret, name in self._names.items() if secret in content), None)


def _secrets_in(value: str) -> list[str]:
    if url := _URL.fullmatch(value):
        password = (url["user"] or "").rpartition(":")[2]
        query_values = [field.partition("=")[2] for field in (url["query"] or "").split("&")]
        return [value, password, *query_values] if url["user"] or url["query"] else []
    return [] if _is_path(value) else [value]


def _is_path(value: str) -> bool:
    if not _PATH.fullmatch(value):
        return False
    if not _BASE64.fullmatch(value):
        return True
    # One base64 key in 64 starts with a slash. It is a path only if its first folder exists.
    parts = Path(value).parts
    return len(parts) > 2 and Path(*parts[:2]).is_dir()
