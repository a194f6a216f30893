"""The `harness` command. Internal: its verbs, flags and JSON are the public surface."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

import click

from harness.cli.help import Group, write_rows
from harness.cli.index import HEADINGS, SYNONYMS, VERBS
from harness.cli.options import DAEMON_OPTIONS, SHARED_OPTIONS, Options
from harness.cli.output import fail
from harness.model.errors import HarnessError, UsageError
from harness.version import __version__

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class _Verbs(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in VERBS:
            return None
        members = vars(import_module(f"harness.cli.{VERBS[cmd_name].module}")).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)

    def suggest(self, ctx: click.Context, typed: str) -> str:
        meant = SYNONYMS.get(typed)
        return f" Did you mean {meant!r}?" if meant else super().suggest(ctx, typed)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, VERBS))
        for heading, entries in HEADINGS.items():
            write_rows(formatter, heading, ((e.name.ljust(width), e.summary) for e in entries))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        entries = (entry for entry in VERBS.values() if entry.name.startswith(incomplete))
        verbs = [CompletionItem(entry.name, help=entry.summary) for entry in entries]
        return verbs + click.Command.shell_complete(self, ctx, incomplete)


@click.group(
    cls=_Verbs,
    # The daemon's options are for the cockpit here, and `harness tui --help` lists them.
    params=[
        *(option.build() for option in SHARED_OPTIONS),
        *(option.build(hidden=True) for option in DAEMON_OPTIONS),
    ],
    subcommand_metavar="[VERB] [ARGS]...",
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="harness %(version)s")
@click.pass_context
def harness(context: click.Context) -> None:
    """Start a fresh, recorded run of an AI agent from a webhook, an MCP channel or a clock.

    A harness is a named agent or command in your config. A triggered one runs once for each event
    or scheduled time, and a resident one stays running.

    New here? Try `harness demo`. `harness VERB --help` has each verb's options and examples.
    """
    if context.invoked_subcommand is None:
        context.invoke(import_module("harness.cli.tui").tui)


def main() -> None:
    atexit.register(gc.freeze)  # or Python spends a tenth of a short verb on its last collections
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
