"""The `harness` command. Internal: its verbs, flags and JSON are the public surface."""

import io
import os
import sys
from importlib import import_module

import click

from harness.cli.options import DAEMON_OPTIONS, SHARED_OPTIONS, Options
from harness.cli.output import fail
from harness.model.errors import HarnessError, UsageError
from harness.version import __version__

# A verb's module is imported only when it is used, so that `harness list` starts at once.
_MODULES = {
    "setup": ("init", "check", "schema", "doctor", "completion"),
    "add": ("add", "remove"),
    "demo": ("demo",),
    "daemon": ("daemon", "reload"),
    "tui": ("tui",),
    "listings": ("list", "jobs", "describe", "triggers", "deliveries", "runs"),
    "stats": ("stats",),
    "watching": ("logs", "attach", "events"),
    "diff": ("diff",),
    "firing": ("trigger", "replay", "publish", "start", "stop", "restart"),
    "retry": ("retry", "set-aside"),
    "trials": ("try", "trials"),
    "queue": ("queue", "cancel", "approve", "pause", "resume"),
    "webhook": ("webhook",),
    "forge": ("forge",),
    "groups": ("profiles", "use-profile", "up", "down"),
    "worker": ("worker", "workers"),
    "service": ("service",),
}
_VERBS = {verb: module for module, verbs in _MODULES.items() for verb in verbs}


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _VERBS:
            return None
        members = vars(import_module(f"harness.cli.{_VERBS[cmd_name]}")).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)


@click.group(
    cls=_Verbs,
    params=[option.build() for option in (*SHARED_OPTIONS, *DAEMON_OPTIONS)],
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="harness %(version)s")
@click.pass_context
def harness(context: click.Context) -> None:
    """Start a fresh, recorded run of an AI agent from a webhook, an MCP channel or a clock.

    With no verb, opens the cockpit. New here? Try `harness demo`, then `harness init`.
    """
    if context.invoked_subcommand is None:
        context.invoke(import_module("harness.cli.tui").tui)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Known before parsing, so that a mistake in the arguments is reported as JSON too.
    options = Options(json="--json" in sys.argv[1:])
    try:
        sys.exit(harness.main(prog_name="harness", obj=options, standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        verb = error.ctx.command_path if error.ctx else "harness"
        fail(options, UsageError(f"{error.format_message()} See `{verb} --help`."), status=2)
    except HarnessError as error:
        fail(options, error)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(130)
    except OSError as error:
        about = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        fail(options, HarnessError(f"{about}{error.strerror or error}"))
