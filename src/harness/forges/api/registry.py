"""The forges by name, and the variables that choose one."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from harness.forges.api.auth import TokenAuth
from harness.forges.api.forge import Forge, ForgeKind
from harness.forges.api.gitea import GITEA
from harness.forges.api.github import GITHUB
from harness.forges.api.gitlab import GITLAB
from harness.forges.targets import is_repository_name
from harness.model.errors import UsageError

FORGES = {"github": GITHUB, "gitea": GITEA, "forgejo": GITEA, "gitlab": GITLAB}
KIND, URL, TOKEN = "FORGE", "FORGE_URL", "FORGE_TOKEN"
APP_ID, APP_KEY_FILE = "FORGE_APP_ID", "FORGE_APP_KEY_FILE"
TRUSTED = "FORGE_TRUSTED"
START_LABEL, START_LABELS = "agent", "FORGE_START_LABELS"
"""A label that starts a recipe, and the variable that lists any others."""
REPO = "FORGE_REPO"
"""The repository of a run that has no event."""

_BASE_URL = re.compile(r"(?ai)https?://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w.~%/-]*)?")


def parse_base_url(text: str, what: str) -> str:
    """Drops a final slash. The error does not quote the text, which may hold a password."""
    if not _BASE_URL.fullmatch(url := text.strip()):
        raise UsageError(
            f"{what} must be an address such as https://example.com, with no password or query"
        )
    return url.rstrip("/")


def parse_repository_name(text: str) -> str:
    if not is_repository_name(name := text.strip().strip("/").removesuffix(".git")):
        raise UsageError("name a repository by its path on the forge, as in team/app")
    return name


def forge_kind(name: str) -> ForgeKind:
    if name not in FORGES:
        raise UsageError(f"the forge must be one of {', '.join(FORGES)}")
    return FORGES[name]


def is_app(variables: Mapping[str, str]) -> bool:
    return bool(variables.get(APP_ID) or variables.get(APP_KEY_FILE))


def open_forge(variables: Mapping[str, str], folder: Path = Path()) -> Forge:
    """`folder` is where the path of an App's key starts."""
    needed = (KIND, URL, APP_ID, APP_KEY_FILE) if is_app(variables) else (KIND, URL, TOKEN)
    if missing := [name for name in needed if not variables.get(name)]:
        raise UsageError(f"set {', '.join(missing)} in steps_env_file, or a poll's env_file")
    kind, url = forge_kind(variables[KIND]), parse_base_url(variables[URL], URL)
    trusted = re.findall(r"[^\s,@]+", variables.get(TRUSTED, ""))
    if is_app(variables):
        from harness.forges.api.github_app import AppForge  # slow to import

        if kind is not GITHUB:
            raise UsageError(f"only GitHub has Apps; set {TOKEN} in place of {APP_ID}")
        key_file = folder / os.path.expanduser(variables[APP_KEY_FILE])
        return AppForge(url, variables[APP_ID].strip(), key_file, trusted)
    # Checked here, because httpx's error for a bad header would quote the token.
    if not re.fullmatch("[!-~]+", variables[TOKEN]):
        raise UsageError(f"{TOKEN} holds a space or a character that no token has; paste it again")
    return Forge(kind, url, TokenAuth(variables[TOKEN]), trusted)
