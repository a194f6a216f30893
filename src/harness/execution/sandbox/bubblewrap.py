"""What a sandboxed step sees, as a command line for bubblewrap."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from harness.execution.plan import Plan, RunGitScript
from harness.execution.sandbox.installs import SYSTEM, install_of, is_within
from harness.execution.sandbox.proxy import PORT, daemon_proxies
from harness.execution.script import MountSources, Network, RunFilePaths
from harness.execution.terminal import Command
from harness.model.errors import CannotStart
from harness.model.hosts import parse_host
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
    *("--new-session", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
)
_INHERITED = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TERM")


def find_bubblewrap(environ: Mapping[str, str]) -> str:
    if found := shutil.which("bwrap", path=environ.get("PATH", os.defpath)):
        return os.path.abspath(found)
    raise CannotStart("the sandbox needs bubblewrap, and bwrap was not found on the daemon's PATH")


def system_mounts() -> Iterator[str]:
    for path in map(str, SYSTEM):
        if os.path.dirname(path) == "/" and os.path.islink(path):
            yield from ("--symlink", os.readlink(path), path)
        elif os.path.exists(path):
            yield from ("--ro-bind", path, path)


class Sandbox:
    """Raises CannotStart if the settings would show something private."""

    def __init__(
        self,
        plan: Plan,
        paths: RunFilePaths,
        cwd: str,
        environ: Mapping[str, str],
        from_env_files: Mapping[str, str],
        agent_hosts: Sequence[str],
    ) -> None:
        assert plan.sandbox
        self._settings = settings = plan.sandbox
        self._paths = paths
        self._commits = any(step.action == RunGitScript("commit") for step in plan.steps)
        self._bubblewrap = find_bubblewrap(environ)
        self._home = settings.home or Path(paths.shim, "home")
        self.environ = {name: environ[name] for name in _INHERITED if name in environ}
        self.environ["PATH"] = f"{environ.get('PATH', '/bin')}:/usr/local/bin:/usr/bin:/bin"
        self._cwd = WORKSPACE if paths.workspace else cwd
        self._writable = [*([] if paths.workspace else [Path(cwd)]), *settings.write]
        state, home = Path(paths.log).parents[2], Path(environ.get("HOME") or "/")
        # A symlink could be pointed elsewhere, so both it and its target are private.
        self._private = {
            place
            for path in {state, home, plan.config_folder, *settings.private}
            for place in (path.resolve(), path.parent.resolve() / path.name)
            if str(place) != os.devnull
        }
        for path in settings.read:
            self._check("sandbox_read", path)
        for path in settings.write:
            self._check("sandbox_write", path)
        if not paths.workspace:
            self._check("workdir", Path(cwd))
        hosts = [*agent_hosts, *settings.hosts]
        self.network = Network(hosts, daemon_proxies({**environ, **from_env_files}))
        try:
            self._reaches_loopback = any(is_loopback(parse_host(host).name) for host in hosts)
        except ValueError:
            raise CannotStart("env_file: the address of the agent's API is not a URL") from None

    def mount_sources(self) -> MountSources:
        shim, shell = Path(self._paths.shim), shutil.which("/bin/bash") or "/bin/sh"
        files = {
            shim / "passwd": f"{USER}:x:{USER_ID}:{USER_ID}::{HOME}:{shell}\n",
            shim / "group": f"{USER}:x:{USER_ID}:\n",
            Path(self._paths.result): "",
            Path(self._paths.mounts): "",
        }
        if self._commits:
            files[Path(self._paths.commit)] = ""
        return MountSources([shim, self._home.parent, self._home], files)

    def confine(self, command: Command) -> Command:
        argv = [
            *(self._bubblewrap, *ISOLATION, *system_mounts(), *self._masks()),
            *self._install_mounts(command.argv[0], command.env["PATH"]),
            *self._named_mounts(),
            *self._run_mounts(command.env),
            *("--remount-ro", "/", "--chdir", self._cwd, "--", *command.argv),
        ]
        # Not as arguments, which every user of the machine can read.
        env = {**command.env, **self._variables()}
        return command._replace(argv=argv, env=env)

    def _check(self, key: str, path: Path) -> None:
        if not path.exists():
            raise CannotStart(f"{key}: {path} does not exist")
        if hidden := self._private_in(path):
            raise CannotStart(
                f"{key}: {path} would show {hidden} to the sandbox; name a folder without it"
            )
        for outer in self._writable:
            if is_within(path, [outer]) and not is_within(path.resolve(), [outer.resolve()]):
                raise CannotStart(f"{key}: {path} is a link that a run could have changed")

    def _private_in(self, folder: Path) -> Path | None:
        real = [folder.resolve()]
        return min((path for path in self._private if is_within(path, real)), default=None)

    def _masks(self) -> Iterator[str]:
        """Hide private paths that are inside the system's folders, such as /usr/local/etc."""
        covered: list[Path] = []
        for path in sorted(self._private):
            if is_within(path, SYSTEM) and not is_within(path, covered) and path.exists():
                covered.append(path)
                cover = ("--tmpfs",) if path.is_dir() else ("--ro-bind", os.devnull)
                yield from (*cover, str(path))

    def _install_mounts(self, program: str, search_path: str) -> Iterator[str]:
        install = install_of(program, search_path, [*self._writable, Path(self._paths.log).parent])
        shown = [*SYSTEM, *self._settings.read, *self._writable]
        for path in install.paths:
            if not is_within(path, shown) and not self._private_in(path):
                shown.append(path)
                yield from ("--ro-bind", str(path), str(path))
        for link, target in install.links.items():
            if not is_within(link, shown):
                yield from ("--symlink", str(target), str(link))

    def _named_mounts(self) -> Iterator[str]:
        flags = dict.fromkeys(self._settings.read, "--ro-bind")
        flags |= dict.fromkeys(self._writable, "--bind")
        for path in sorted(flags):  # so that an inner one is not covered by an outer one
            yield from (flags[path], str(path), str(path))

    def _run_mounts(self, env: Mapping[str, str]) -> Iterator[str]:
        yield from ("--bind", str(self._home), HOME, "--setenv", "HARNESS_JOB_DIR", RUN_FOLDER)
        for name in ("passwd", "group"):
            yield from ("--ro-bind", f"{self._paths.shim}/{name}", f"/etc/{name}")
        for name, flag, place in (
            ("HARNESS_WORKSPACE", "--bind", WORKSPACE),
            ("HARNESS_EVENT_FILE", "--ro-bind", f"{RUN_FOLDER}/event.json"),
            ("HARNESS_PROMPT_FILE", "--ro-bind", f"{RUN_FOLDER}/prompt.txt"),
            ("HARNESS_CONTEXT_FILE", "--ro-bind", f"{RUN_FOLDER}/context.txt"),
            ("HARNESS_SCHEMA_FILE", "--ro-bind", SCHEMA_FILE),
            ("HARNESS_RESULT_FILE", "--bind", f"{RUN_FOLDER}/result.txt"),
            ("HARNESS_COMMIT_FILE", "--bind", f"{RUN_FOLDER}/commit.txt"),
        ):
            if name in env:
                yield from (flag, env[name], place, "--setenv", name, place)

    def _variables(self) -> dict[str, str]:
        proxy = f"http://127.0.0.1:{PORT}"
        # Unless a loopback host is listed, loopback can only mean the run's own server.
        direct = "" if self._reaches_loopback else "localhost,127.0.0.1,::1"
        names = {"HTTPS_PROXY": proxy, "HTTP_PROXY": proxy, "NO_PROXY": direct}
        names |= {name.lower(): value for name, value in names.items()}
        return names | {"HOME": HOME, "USER": USER, "LOGNAME": USER, "NODE_USE_ENV_PROXY": "1"}
