"""Arguments and options that name a harness, a source, a profile or a run."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from harness.cli import completion
from harness.cli.options import Decorator

ID = click.IntRange(0, 2**62)
ID.name = "ID"  # for the message that a word is not a valid one

harness_name = click.argument("name", shell_complete=completion.harnesses)
any_harness_name = click.argument("name", required=False, shell_complete=completion.harnesses)
profile_name = click.argument("name", shell_complete=completion.profiles)
source_name = click.argument("source", required=False, shell_complete=completion.sources)


def run_option(help: str, name: str = "run_id", *, multiple: bool = False) -> Decorator:
    return click.option(
        "--run",
        name,
        type=ID,
        metavar="RUN_ID",
        multiple=multiple,
        help=help,
        shell_complete=completion.runs,
    )


def one_run(*, required: bool) -> Decorator:
    """Gives a verb `run_id`, which may be typed after the harness's name, or as `--run`."""
    argument = click.argument(
        "run_id",
        type=ID,
        required=False,
        metavar="RUN_ID" if required else "[RUN_ID]",
        shell_complete=completion.runs,
    )
    option = run_option("Another way to give the run.", "flagged")

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def with_run(*args: Any, run_id: int | None, flagged: int | None, **rest: Any) -> None:
            given = {run_id, flagged} - {None}
            if len(given) > 1:
                raise click.UsageError("RUN_ID and --run name different runs.")
            if required and not given:
                raise click.UsageError("Missing argument 'RUN_ID'. `harness runs` lists them.")
            function(*args, run_id=next(iter(given), None), **rest)

        return argument(option(with_run))

    return decorate
