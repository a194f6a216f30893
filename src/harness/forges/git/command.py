"""Running git in a repository of our own, with no outside config and no hooks."""

import base64
import io
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from harness.forges.api.forge import Forge
from harness.forges.errors import ForgeError, TryLater
from harness.model.text import one_line

_INHERITED_VARIABLES = (
    *("PATH", "TMPDIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH"),
    *("HTTPS_PROXY", "https_proxy", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy"),
)
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsync": "loose-object",
    "core.fsyncMethod": "batch",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
}
# Git exits 128 for every failure, so only its words tell an outage from a refusal.
_OUTAGE = re.compile(
    r"^(fatal|error): .*(returned error: (408|429|5\d\d)|Could not resolve|Failed to connect"
    r"|Couldn't connect|Connection (refused|reset)|[Tt]imed out|Timeout was reached|too slow"
    r"|Empty reply|(Recv|Send) failure|RPC failed; curl|early EOF|unexpected disconnect"
    r"|non-properly terminated|SSL_ERROR_SYSCALL|CONNECT.* 5\d\d|5\d\d from proxy)",
    re.MULTILINE,
)
_REFUSAL = re.compile(r"returned error: (?!408|429)[34]\d\d")
_PROGRESS = re.compile(r"(?:remote: )?([A-Z][a-z]+ (?:objects|deltas)): +(\d+%?)")


class GitError(ForgeError):
    def __init__(self, command: str, output: str) -> None:
        super().__init__(f"git {command} failed: {one_line(' '.join(output.split()), 1000)}")
        self.output = output


class Git:
    """Only for a bare repository, or a workspace that no agent has been in yet."""

    def __init__(self, folder: Path, objects: Path | None = None) -> None:
        """`objects` is a folder to read and write in place of the repository's own."""
        self.folder = folder
        self._objects = objects

    @classmethod
    def init(cls, folder: Path, *flags: str, borrow: Path | None = None) -> Self:
        """Create a repository, which can also read the objects in the folder `borrow`."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        git = cls(folder)
        git.run("init", "--quiet", "--template=", *flags)
        if borrow:
            git_folder = folder if "--bare" in flags else folder / ".git"
            (git_folder / "objects/info/alternates").write_bytes(os.fsencode(borrow) + b"\n")
        return git

    def run(self, *args: str, stdin: bytes = b"", settings: Mapping[str, str] = {}) -> bytes:
        with self._start(args, settings) as process:
            output, errors = process.communicate(stdin)
        if process.returncode:
            raise GitError(args[0], errors.decode(errors="replace"))
        return output

    def fields(self, *args: str, stdin: bytes = b"") -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.run(*args, stdin=stdin)).split("\0")[:-1]

    def run_with_token(self, forge: Forge, repo: str, *args: str) -> bytes:
        with _access(forge, repo) as settings:
            return self.run(*args, settings=settings)

    def clone(
        self, forge: Forge, repo: str, *args: str, on_progress: Callable[[str], None]
    ) -> None:
        """`on_progress` gets such text as "receiving objects 45%"."""
        errors = []
        with _access(forge, repo) as settings:
            with self._start(("clone", "--progress", *args), settings) as process:
                assert process.stderr
                # As text, a carriage return ends a line too.
                lines = io.TextIOWrapper(process.stderr, errors="replace")
                for line in lines:
                    if progress := _PROGRESS.match(line):
                        on_progress(f"{progress[1].lower()} {progress[2]}")
                    elif not line.startswith("Cloning into"):
                        errors.append(line)
            if process.returncode:
                raise GitError("clone", "".join(errors))

    def resolve(self, ref: str) -> str:
        return self.run("rev-parse", "--verify", f"{ref}^{{commit}}").decode().strip()

    def tree(self, commit: str) -> str:
        return self.run("rev-parse", "--verify", f"{commit}^{{tree}}").decode().strip()

    def is_ancestor(self, ancestor: str, commit: str) -> bool:
        try:
            self.run("merge-base", "--is-ancestor", ancestor, commit)
        except GitError:
            return False
        return True

    def _start(self, args: Sequence[str], settings: Mapping[str, str]) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *args],
                cwd=self.folder,
                env=self._environment(_SETTINGS | dict(settings)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError:
            raise ForgeError("git is not on the daemon's PATH; install it") from None

    def _environment(self, settings: Mapping[str, str]) -> dict[str, str]:
        variables = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
        if authorities := os.environ.get("SSL_CERT_FILE"):  # so that git trusts what the API does
            variables.setdefault("GIT_SSL_CAINFO", authorities)
        if self._objects:
            variables["GIT_OBJECT_DIRECTORY"] = str(self._objects)
        for index, (key, value) in enumerate(settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        # With no HOME, git reads none of the user's config either.
        return variables | {
            "GIT_CONFIG_COUNT": str(len(settings)),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CEILING_DIRECTORIES": str(self.folder.parent),
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_DEFAULT_HASH": "sha1",
            "GIT_DEFAULT_REF_FORMAT": "files",
        }


@contextmanager
def _access(forge: Forge, repo: str) -> Iterator[dict[str, str]]:
    """Settings that send the token only to the forge's address. An outage becomes TryLater."""
    credential = base64.b64encode(f"x-access-token:{forge.auth.token(repo)}".encode()).decode()
    try:
        yield {f"http.{forge.url}/.extraHeader": f"Authorization: Basic {credential}"}
    except GitError as error:
        if _OUTAGE.search(error.output) and not _REFUSAL.search(error.output):
            raise TryLater(str(error)) from None
        raise
