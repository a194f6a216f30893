"""Keeping the secrets of a run's env files out of what it publishes."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.config.files import read_env
from harness.forges.errors import ForgeError
from harness.model.secrets import find_secrets


class Secrets:
    def __init__(self, env_files: Iterable[Path], credentials: Mapping[str, str]) -> None:
        """`credentials` are the forge's, each with a name for it."""
        self._names = {secret.encode(): name for secret, name in credentials.items()}
        for path in env_files:
            try:
                found = find_secrets(read_env(path).items())
            except ValueError:
                raise ForgeError(f"cannot read {path.name} to check for its secrets") from None
            self._names |= {secret: f"the value of {name}" for secret, name in found.items()}

    def find_in(self, content: bytes) -> str | None:
        """Names the first secret that `content` holds, without quoting it."""
        return next((name for secret, name in self._names.items() if secret in content), None)
