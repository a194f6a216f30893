"""What a sandboxed step sees, as a command line for bubblewrap."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from harness.agents import AGENTS
from harness.execution.plan import Plan, RunGitScript
from harness.execution.sandbox.authorities import Authorities
from harness.execution.sandbox.installs import Install
from harness.execution.sandbox.limits import memory_folders
from harness.execution.sandbox.private import PrivatePaths
from harness.execution.sandbox.proxy import daemon_proxies
from harness.execution.sandbox.system import System, is_within
from harness.execution.sandbox.variables import inherited, proxy_variables
from harness.execution.script import MountSources, Network, RunFilePaths
from harness.execution.terminal import Command
from harness.model.errors import CannotStart
from harness.model.hosts import parse_host
from harness.model.text import one_line
from harness.model.units import is_loopback

WORKSPACE = "/workspace"
RUN_FOLDER = "/run/harness"
SCHEMA_FILE = f"{RUN_FOLDER}/schema.json"
HOME = f"{RUN_FOLDER}/home"
# Not root: as root, claude refuses to skip permissions, and codex cannot make its own sandbox.
USER, USER_ID = "harness", "1000"
ISOLATION = (
    *("--uid", USER_ID, "--gid", USER_ID),
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent"),
    *("--new-session", "--proc", "/proc", "--dev", "/dev"),
)
_CERTIFICATES = f"{RUN_FOLDER}/certificates"


def find_bubblewrap(environ: Mapping[str, str]) -> str:
    if found := shutil.which("bwrap", path=environ.get("PATH", os.defpath)):
        return os.path.abspath(found)
    raise CannotStart("the sandbox needs bubblewrap, and bwrap was not found on the daemon's PATH")


def why_no_sandbox(environ: Mapping[str, str]) -> str | None:
    """Tries to make one, and gives the reason if that fails."""
    try:
        argv = [find_bubblewrap(environ), *ISOLATION, *System().mounts(), "/bin/sh", "-c", ":"]
        done = subprocess.run(argv, env={}, capture_output=True, timeout=10, check=False)
    except (CannotStart, OSError, subprocess.TimeoutExpired):
        return "it does not run"
    said = one_line(done.stderr.decode(errors="replace").strip())
    return said or f"exit {done.returncode}" if done.returncode else None


class Sandbox:
    """Raises CannotStart if the settings would show something private."""

    def __init__(
        self,
        plan: Plan,
        paths: RunFilePaths,
        cwd: str,
        environ: Mapping[str, str],
        from_env_files: Mapping[str, str],
        key_files: Iterable[Path],
        agent_hosts: Sequence[str],
    ) -> None:
        assert plan.sandbox
        self._settings = settings = plan.sandbox
        self._paths = paths
        self._commits = any(step.action == RunGitScript("commit") for step in plan.steps)
        self._bubblewrap = find_bubblewrap(environ)
        self._home = settings.home or Path(paths.shim, "home")
        self._cwd = WORKSPACE if paths.workspace else cwd
        self._writable = [*([] if paths.workspace else [Path(cwd)]), *settings.write]
        self._system = System()
        self._shown = [*self._system.paths, *settings.read, *self._writable]
        self._own_home = Path(environ.get("HOME") or "/")
        self._state = Path(paths.log).parents[2]
        private = [self._state, plan.config_folder, *settings.private, *key_files]
        self._private = PrivatePaths(private, self._own_home)
        self._agent = AGENTS.get(plan.kind)
        self._installed: list[Path] = []
        """What the steps' programs have brought."""
        outer_env = {**environ, **from_env_files}
        self._authorities = Authorities(outer_env, _CERTIFICATES, self._writable)
        self.environ = inherited(environ, self._shown)
        for path in settings.read:
            self._check("sandbox_read", path)
        for path in settings.write:
            self._check("sandbox_write", path)
        if not paths.workspace:
            self._check("workdir", Path(cwd))
        hosts = [*agent_hosts, *settings.hosts]
        self.network = Network(hosts, daemon_proxies(outer_env))
        try:
            self._reaches_loopback = any(is_loopback(parse_host(host).name) for host in hosts)
        except ValueError:
            raise CannotStart("env_file: the address of the agent's API is not a URL") from None

    def mount_sources(self) -> MountSources:
        shim, shell = Path(self._paths.shim), shutil.which("/bin/bash") or "/bin/sh"
        texts = {
            shim / "passwd": f"{USER}:x:{USER_ID}:{USER_ID}::{HOME}:{shell}\n",
            shim / "group": f"{USER}:x:{USER_ID}:\n",
            Path(self._paths.result): "",
            Path(self._paths.mounts): "",
        }
        if self._commits:
            texts[Path(self._paths.commit)] = ""
        certificates = shim / "certificates"
        files = {path: text.encode() for path, text in texts.items()}
        files |= {certificates / name: data for name, data in self._authorities.files.items()}
        folders = [shim, certificates, self._home.parent, self._home]
        return MountSources(folders, files, self._home, self._home_links())

    def confine(self, command: Command, *, read_only: bool = False) -> Command:
        """With `read_only`, the command cannot change the folder that it works in."""
        covered = self._hidden_system_paths()
        # These are in memory too, and have no limit.
        sealed = ["/dev", *(str(path) for path in covered if path.is_dir()), "/"]
        argv = [
            *(self._bubblewrap, *ISOLATION),
            *memory_folders(self._bubblewrap, self._settings.tmp_size),
            *self._system.mounts(),
            *(word for path in covered for word in _cover(path)),
            *self._install_mounts(command.argv[0], command.env["PATH"]),
            *self._named_mounts(read_only),
            *self._run_mounts(command.env, read_only),
            *(word for folder in sealed for word in ("--remount-ro", folder)),
            *("--chdir", self._cwd, "--", *command.argv),
        ]
        # Not as arguments, which every user of the machine can read.
        given = self._authorities.added_to(command.env)
        env = {
            **given,
            # Unless a loopback host is listed, loopback can only mean the run's own server.
            **proxy_variables(given, proxy_loopback=self._reaches_loopback),
            "HOME": HOME,
            "USER": USER,
            "LOGNAME": USER,
        }
        return command._replace(argv=argv, env=env, max_tasks=self._settings.processes)

    def _check(self, key: str, path: Path) -> None:
        if not path.exists():
            raise CannotStart(f"{key}: {path} does not exist")
        if hidden := self._private.shown_by(path):
            raise CannotStart(
                f"{key}: {path} would show {hidden} to the sandbox; name a folder without it"
            )
        if folder := self._private.around(path):
            raise CannotStart(f"{key}: {path} is inside {folder}, which is private; move it out")
        for outer in self._writable:
            if is_within(path, [outer]) and not is_within(path.resolve(), [outer.resolve()]):
                raise CannotStart(f"{key}: {path} is a link that a run could have changed")

    def _hidden_system_paths(self) -> list[Path]:
        """Private paths that are inside the system's folders, such as /usr/local/etc."""
        hidden: list[Path] = []
        for path in sorted({*self._private.paths, *self._system.secrets()}):
            is_shown = is_within(path, self._system.paths) and not is_within(path, hidden)
            if is_shown and path.exists():
                hidden.append(path)
        return hidden

    def _install_mounts(self, program: str, search_path: str) -> Iterator[str]:
        install = Install(program, search_path, self._own_home, [*self._writable, self._state])
        support = [self._agent.support_files] if self._agent and self._agent.support_files else []
        shown = list(self._shown)
        for path in (*install.paths, *support):
            if not is_within(path, shown) and not self._private.shown_by(path):
                shown.append(path)
                self._installed.append(path)
                yield from ("--ro-bind", str(path), str(path))
        for link, target in install.links.items():
            if not is_within(link, shown):
                yield from ("--symlink", str(target), str(link))

    def _home_links(self) -> dict[Path, Path]:
        """Tools look for their folders under $HOME, which is not the daemon's."""
        paths = sorted({*self._settings.read, *self._settings.write, *self._installed})
        own = [path for path in paths if path.is_relative_to(self._own_home)]
        return {path.relative_to(self._own_home): path for path in own}

    def _named_mounts(self, read_only: bool) -> Iterator[str]:
        flags = dict.fromkeys(self._settings.read, "--ro-bind")
        flags |= dict.fromkeys(self._writable, "--bind")
        if read_only and not self._paths.workspace:
            flags[Path(self._cwd)] = "--ro-bind"
        for path in sorted(flags):  # so that an inner one is not covered by an outer one
            yield from (flags[path], str(path), str(path))

    def _run_mounts(self, env: Mapping[str, str], read_only: bool) -> Iterator[str]:
        yield from ("--bind", str(self._home), HOME, "--setenv", "HARNESS_JOB_DIR", RUN_FOLDER)
        if self._authorities.files:
            yield from ("--ro-bind", f"{self._paths.shim}/certificates", _CERTIFICATES)
        for name in ("passwd", "group"):
            yield from ("--ro-bind", f"{self._paths.shim}/{name}", f"/etc/{name}")
        for name, flag, place in (
            ("HARNESS_WORKSPACE", "--ro-bind" if read_only else "--bind", WORKSPACE),
            ("HARNESS_EVENT_FILE", "--ro-bind", f"{RUN_FOLDER}/event.json"),
            ("HARNESS_PROMPT_FILE", "--ro-bind", f"{RUN_FOLDER}/prompt.txt"),
            ("HARNESS_CONTEXT_FILE", "--ro-bind", f"{RUN_FOLDER}/context.txt"),
            ("HARNESS_SCHEMA_FILE", "--ro-bind", SCHEMA_FILE),
            ("HARNESS_RESULT_FILE", "--bind", f"{RUN_FOLDER}/result.txt"),
            ("HARNESS_COMMIT_FILE", "--bind", f"{RUN_FOLDER}/commit.txt"),
        ):
            if name in env:
                yield from (flag, env[name], place, "--setenv", name, place)


def _cover(path: Path) -> tuple[str, ...]:
    return ("--tmpfs", str(path)) if path.is_dir() else ("--ro-bind", os.devnull, str(path))
