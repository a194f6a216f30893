"""Running git in a repository of our own, with no outside config and no hooks."""

import base64
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from harness.forges.api.forge import Forge
from harness.forges.errors import ForgeError
from harness.model.text import one_line

_INHERITED_VARIABLES = (
    *("PATH", "TMPDIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH"),
    *("HTTPS_PROXY", "https_proxy", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy"),
)
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "gc.autoDetach": "false",
    "maintenance.autoDetach": "false",
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
}


class Git:
    """Only for a bare repository, or a workspace that no agent has been in yet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def init(cls, folder: Path, *flags: str) -> Self:
        """Create the repository, or leave it as it is if it exists."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        git = cls(folder)
        git.run("init", "--quiet", "--template=", "--initial-branch=pull", *flags)
        return git

    def run(self, *args: str, stdin: bytes = b"", settings: Mapping[str, str] = {}) -> bytes:
        try:
            process = subprocess.run(
                ["git", *args],
                cwd=self.folder,
                env=self._environment(_SETTINGS | dict(settings)),
                input=stdin,
                capture_output=True,
            )
        except FileNotFoundError:
            raise ForgeError("git is not on the daemon's PATH; install it") from None
        if process.returncode:
            message = " ".join(process.stderr.decode(errors="replace").split())
            raise ForgeError(f"git {args[0]} failed: {one_line(message, 1000)}")
        return process.stdout

    def run_with_token(self, forge: Forge, *args: str) -> None:
        """Git gets the token through its environment, and sends it only to the forge's address."""
        credential = base64.b64encode(f"x-access-token:{forge.auth.token()}".encode()).decode()
        header = {f"http.{forge.url}/.extraHeader": f"Authorization: Basic {credential}"}
        self.run(*args, settings=header)

    def resolve(self, ref: str) -> str:
        return self.run("rev-parse", "--verify", f"{ref}^{{commit}}").decode().strip()

    def is_ancestor(self, ancestor: str, commit: str) -> bool:
        try:
            self.run("merge-base", "--is-ancestor", ancestor, commit)
        except ForgeError:
            return False
        return True

    def _environment(self, settings: Mapping[str, str]) -> dict[str, str]:
        variables = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        if authorities := os.environ.get("SSL_CERT_FILE"):  # so that git trusts what the API does
            variables.setdefault("GIT_SSL_CAINFO", authorities)
        for index, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        # With no HOME, git reads none of the user's config either.
        return variables | {
            "GIT_CONFIG_COUNT": str(len(settings)),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CEILING_DIRECTORIES": str(self.folder.parent),
            "GIT_TERMINAL_PROMPT": "0",
        }
