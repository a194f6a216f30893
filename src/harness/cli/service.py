"""`harness service`: keeping the daemon or a worker running under systemd or launchd."""

import os
import plistlib
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import click

from harness.agents import AGENTS
from harness.cli.help import Group
from harness.cli.options import Options, verb
from harness.cli.output import print_json, print_result, warn
from harness.cli.worker import as_arguments, read_flags, state_folder, worker_flags
from harness.installation import harness_command

_KEPT_VARIABLES = ("PATH", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "TZ", "LANG")
_OFTEN_NEEDED_VARIABLES = re.compile(
    r"(?i:(https?|all|no)_proxy)|SSH_AUTH_SOCK|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|\w+_CA_BUNDLE"
    r"|(ANTHROPIC|OPENAI|AWS|AZURE|GOOGLE|GEMINI)_\w+|CLAUDE_(CONFIG_DIR|CODE_(OAUTH|USE)_\w+)"
    r"|(GH|GITHUB|GITLAB|GITEA)_(TOKEN|HOST)|CODEX_HOME|DOCKER_HOST|KUBECONFIG"
)
_install = click.option(
    "--install", is_flag=True, help="Write the file to where the system looks for it."
)


class Program(NamedTuple):
    argv: list[str]
    log_file: Path | None
    """Its log, if no option names one. Used only by launchd, which keeps no journal."""
    unit: str = "harness"
    label: str = "local.harness.daemon"
    description: str = "event-triggered agent runs"
    drains: bool = False
    """True for a worker, which waits for its runs when stopped, and cannot reload."""


class Service(NamedTuple):
    path: Path
    content: str
    next_steps: list[str]


@verb(
    "service",
    runs_daemon=True,
    cls=Group,
    invoke_without_command=True,
    subcommand_metavar="[worker]",
)
@_install
def service(options: Options, install: bool) -> None:
    """Print a systemd user unit, or on macOS a launchd plist, that keeps the daemon running.

    It has this shell's PATH and config, and any daemon options that you give. It starts nothing.

    $ harness service --install
    """
    if click.get_current_context().invoked_subcommand:
        return
    paths = options.paths
    # The socket is named, as a service may not see the XDG_RUNTIME_DIR that this shell does.
    where = ["--config", str(paths.config), "--socket", str(paths.socket)]
    argv = harness_command("daemon", "run", *where, *options.daemon_flags())
    _write(options, Program(argv, None if options.log_file else paths.daemon_log), install)


@worker_flags
@verb("worker")
@_install
def worker_service(options: Options, install: bool, **given: Any) -> None:
    """Print a unit or a plist that keeps a worker running.

    It takes the options of `harness worker`.

    $ harness service worker --temporal hub:7233 --key-file workers.key --pool big
    """
    flags, paths = read_flags(given), options.paths
    argv = harness_command("worker", "--config", str(paths.config), *as_arguments(flags))
    program = Program(
        argv + options.log_flags(),
        None if options.log_file else state_folder(paths, flags) / "worker.log",
        unit=f"harness-worker-{flags.name}",
        label=f"local.harness.worker.{flags.name}",
        description=f"a worker in the pool {flags.pool}",
        drains=True,
    )
    outer = click.get_current_context().parent
    _write(options, program, install or bool(outer and outer.params["install"]))


assert isinstance(service, click.Group)
service.add_command(worker_service)


def _write(options: Options, program: Program, install: bool) -> None:
    environment = {name: value for name in _KEPT_VARIABLES if (value := os.environ.get(name))}
    build = launchd_agent if sys.platform == "darwin" else systemd_unit
    path, content, next_steps = build(program, environment)
    missing = _missing_variables()
    result = {"path": str(path), "content": content, "installed": install, "missing": missing}
    if missing and not options.json:
        warn(
            f"the service will not have these variables of this shell: "
            f"{', '.join(missing)}. Put those that your runs need in their env_file."
        )
    if not install:
        if options.json:
            print_json(result)
        else:
            click.echo(content, nl=False)
        return
    lines = [f"Wrote {path}"]
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and path.read_bytes() != content.encode():
        backup = path.replace(f"{path}.bak")
        lines.append(f"Kept the one that was there as {backup}")
    path.write_bytes(content.encode())
    print_result(options, result, *lines, "", "Next:", *(f"  {step}" for step in next_steps))


def _missing_variables() -> list[str]:
    """Names only. The values may be secrets, and others can read a unit."""
    keys = {key for agent in AGENTS.values() for key in agent.api_keys}
    names = (name for name, value in os.environ.items() if value)
    return sorted(name for name in names if name in keys or _OFTEN_NEEDED_VARIABLES.fullmatch(name))


def systemd_unit(program: Program, environment: dict[str, str]) -> Service:
    command = " ".join(_quoted(word).replace("$", "$$") for word in program.argv)
    lines = [
        *("[Unit]", f"Description=Harness: {program.description}", ""),
        *("[Service]", f"ExecStart={command}"),
        *([] if program.drains else ["ExecReload=/bin/kill -HUP $MAINPID"]),
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()),
        "# Only Harness is signalled. It sees to its runs itself, and some outlive it.",
        "KillMode=process",
        "# A run that the kernel kills for lack of memory must not take Harness with it.",
        "OOMPolicy=continue",
        f"TimeoutStopSec={'infinity' if program.drains else 30}",
        *("Restart=on-failure", "RestartSec=5", ""),
        *("[Install]", "WantedBy=default.target", ""),
    ]
    config_home = Path(environment.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    steps = [
        "systemctl --user daemon-reload",
        f"systemctl --user enable --now {program.unit}",
        "loginctl enable-linger  # to keep it running after you log out",
    ]
    return Service(config_home / f"systemd/user/{program.unit}.service", "\n".join(lines), steps)


def launchd_agent(program: Program, environment: dict[str, str]) -> Service:
    default_log = [f"--log-file={program.log_file}"] if program.log_file else []
    agent = {
        "Label": program.label,
        "ProgramArguments": program.argv + default_log,
        "EnvironmentVariables": environment,
        # Why it could not start, such as an error in the config. macOS always has this folder.
        "StandardErrorPath": str(Path.home() / f"Library/Logs/{program.label}.log"),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": 86400 if program.drains else 30,
        "AbandonProcessGroup": True,  # durable runs go on
        "ProcessType": "Interactive",  # or launchd throttles the CPU and disk of every run
    }
    path = Path.home() / f"Library/LaunchAgents/{program.label}.plist"
    steps = [f'launchctl bootstrap gui/{os.getuid()} "{path}"']
    return Service(path, plistlib.dumps(agent).decode(), steps)


def _quoted(word: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n", "\r": "\\r"}
    return f'"{word.translate(str.maketrans(escapes))}"'
