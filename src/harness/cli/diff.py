"""`harness diff`."""

import os
import sys
from pathlib import Path

import click

from harness.changes.summary import summarize
from harness.cli.arguments import harness_name, one_run
from harness.cli.calls import call
from harness.cli.options import Options, verb
from harness.cli.output import print_coloured, print_json, warn
from harness.model.errors import UnknownRun
from harness.model.text import one_line

_COLOURS = {"+": "green", "-": "red", "@": "cyan", "#": "yellow"}


@verb("diff")
@harness_name
@one_run(required=True)
def diff(options: Options, name: str, run_id: int) -> None:
    """Print what a run changed in its workspace, as a patch.

    $ harness diff fix 12
    $ harness diff fix 12 > fix.patch
    """
    location = call(options, lambda daemon: daemon.logs(name=name, run_id=run_id))
    if not (path := location.get("changes_file")):
        why = "only an agent or command that may edit a workspace leaves them"
        why = "they are saved when its work ends" if location["live"] else why
        raise UnknownRun(f"run {run_id} of {name} has no saved changes; {why}")
    if options.json:
        patch = Path(path).read_bytes().decode(errors="replace")
        files, added, removed, _ = summarize(path)
        print_json({"files": files, "added": added, "removed": removed, "patch": patch})
    elif os.path.getsize(path):
        _print_patch(path)
    else:
        warn(f"run {run_id} of {name} changed nothing")


def _print_patch(path: str) -> None:
    """A pipe gets every byte. On a terminal, control characters are shown and not obeyed."""
    patch = Path(path).read_bytes()
    if not sys.stdout.isatty():
        click.echo(patch, nl=False)
        return
    for line in patch.decode(errors="replace").removesuffix("\n").split("\n"):
        shown = one_line(line.expandtabs(4))
        print_coloured(click.style(shown, fg=_COLOURS.get(line[:1]), bold=line.startswith("diff ")))
