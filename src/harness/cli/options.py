"""Options that work before or after the verb. Each has a `HARNESS_*` variable."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.core import ParameterSource

from harness.cli.help import Choice, Command, CommonOption
from harness.model.units import Address, parse_address
from harness.paths import Paths

if TYPE_CHECKING:
    from harness.daemon.settings import Settings

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


@dataclass
class Options:
    config: str | None = None
    socket: str | None = None
    json: bool = False
    log_level: str = "info"
    log_file: str | None = None
    webhook_listen: Address | None = None
    ssh: bool | None = None
    ssh_listen: Address | None = None

    def __post_init__(self) -> None:
        self._from_flags: set[str] = set()

    @property
    def paths(self) -> Paths:
        return Paths.find(self.config, self.socket)

    def settings(self, paths: Paths | None = None) -> "Settings":
        from harness.daemon.settings import Settings

        return Settings(paths or self.paths, self.webhook_listen, self.ssh, self.ssh_listen)

    def daemon_flags(self) -> list[str]:
        """These options as flags, for a daemon in another process."""
        flags = self.log_flags()
        if self.webhook_listen:
            flags.append(f"--webhook-listen={self.webhook_listen}")
        if self.ssh_listen:
            flags.append(f"--ssh-listen={self.ssh_listen}")
        if self.ssh is not None:
            flags.append("--ssh" if self.ssh else "--no-ssh")
        return flags

    def log_flags(self) -> list[str]:
        flags = [f"--log-level={self.log_level}"]
        if self.log_file:
            flags.append(f"--log-file={Path(self.log_file).expanduser().absolute()}")
        return flags

    def start_logging(self, default_file: Path | None) -> None:
        from harness import log

        file = Path(self.log_file).expanduser() if self.log_file else default_file
        log.configure(self.log_level, file)

    def store(self, context: click.Context, parameter: click.Parameter, value: object) -> None:
        """A flag overrides its variable, whether it comes before or after the verb."""
        name = str(parameter.name)
        source = context.get_parameter_source(name)
        if source is ParameterSource.COMMANDLINE:
            self._from_flags.add(name)
        elif source is not ParameterSource.ENVIRONMENT or name in self._from_flags:
            return
        setattr(self, name, value)


class _SharedOption(NamedTuple):
    flags: str
    help: str
    metavar: str | None = None
    type: Any = None

    def build(self, *, hidden: bool = False) -> click.Option:
        name = self.flags.partition("/")[0].removeprefix("--")
        return CommonOption(
            [self.flags],
            hidden=hidden,
            help=self.help,
            metavar=self.metavar,
            type=self.type,
            is_flag=True if self.metavar is None else None,
            envvar=f"HARNESS_{name.replace('-', '_').upper()}",
            show_envvar=True,  # so that an error in its value names the variable
            expose_value=False,
            callback=lambda context, *rest: context.ensure_object(Options).store(context, *rest),
        )


def checked(parse: Callable[[str], object]) -> Callable[[str], object]:
    """A parameter type from a parser, whose ValueError says what was expected."""

    def convert(text: str) -> object:
        try:
            return parse(text)
        except ValueError as error:
            raise click.BadParameter(f"{error}.") from None

    return convert


def choice_option(flag: str, choices: Iterable[str], help: str, **settings: Any) -> Decorator:
    """Its choices are listed in its description, which can wrap."""
    listed = [str(choice) for choice in choices]
    settings.setdefault("metavar", flag.rpartition("-")[2].upper())
    return click.option(
        flag,
        type=Choice(listed),
        help=f"{help}: {', '.join(listed[:-1])} or {listed[-1]}.",
        **settings,
    )


since_option = click.option(
    "--since", metavar="WHEN", help="Only from then on: a duration such as 2h, a date, or a time."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask before going on.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Say what it would do, and change nothing."
)

_ADDRESS = checked(parse_address)
_LEVELS = Choice(["debug", "info", "warning", "warn", "error"], case_sensitive=False)
SHARED_OPTIONS = (
    _SharedOption("--config", "Use this config file.", "FILE", click.Path(readable=False)),
    _SharedOption(
        "--socket", "Use the daemon on this control socket.", "PATH", click.Path(readable=False)
    ),
    _SharedOption("--json", "Print JSON, for programs."),
)
LOG_OPTIONS = (
    _SharedOption("--log-level", "debug, info (the default), warning or error.", "LEVEL", _LEVELS),
    _SharedOption(
        "--log-file", "Write the log here, and not to stderr.", "FILE", click.Path(readable=False)
    ),
)
DAEMON_OPTIONS = (
    *LOG_OPTIONS,
    _SharedOption("--webhook-listen", "Take webhooks on this address.", "HOST:PORT", _ADDRESS),
    _SharedOption("--ssh/--no-ssh", "Serve the cockpit over SSH."),
    _SharedOption("--ssh-listen", "The address for SSH.", "HOST:PORT", _ADDRESS),
)


def verb(
    name: str, *, runs_daemon: bool = False, cls: type[Command] = Command, **settings: Any
) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command that takes the shared options, and is given them as its first argument."""

    def decorate(function: Callable[..., Any]) -> click.Command:
        command: click.Command = click.command(name, cls, **settings)(
            click.make_pass_decorator(Options, ensure=True)(function)
        )
        shared = (*SHARED_OPTIONS, *DAEMON_OPTIONS) if runs_daemon else SHARED_OPTIONS
        command.params += [option.build() for option in shared]
        return command

    return decorate
