"""Verbs for getting a config right. None needs a daemon."""

import os
import sys
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from harness.cli.calls import call
from harness.cli.help import Choice
from harness.cli.options import Options, verb
from harness.cli.output import print_json, print_lines, print_result, styled, warn
from harness.cli.progress import Progress
from harness.model.text import one_line, plural
from harness.protocol.client import NoDaemon
from harness.protocol.messages import Finding


@verb("init")
def init(options: Options) -> None:
    """Write a starter config, and an env file with a fresh secret.

    It overwrites nothing. An env file that is there already gains a line.

    $ harness init
    """
    from harness.config.starter import write_starter
    from harness.execution.sandbox.bubblewrap import why_no_sandbox

    config = options.paths.config
    created = write_starter(config, has_sandbox=not why_no_sandbox(os.environ))
    if created:
        lines = [f"Created {path}" for path in created]
        steps = {
            "harness daemon --detach": "start the daemon",
            "harness webhook send hello": "send it a signed delivery",
            "harness logs hello": "read what the run printed",
            "harness": "open the cockpit",
        }
    else:
        lines = [f"{config} exists, and was left alone."]
        steps = {"harness check": "see whether it loads"}
    lines += ["", "Next:", *(f"  {command:<28}# {purpose}" for command, purpose in steps.items())]
    print_result(options, {"config": str(config), "created": list(map(str, created))}, *lines)


@verb("check")
def check(options: Options) -> None:
    """Validate the config, and report every error in it.

    It needs no daemon.

    $ harness check
    $ harness check --config draft.toml
    """
    from harness.config.loader import Loader

    paths = options.paths
    config = Loader(paths.config, required=paths.config_named).load()
    counts = {"harnesses": len(config.harnesses), "sources": len(config.sources)}
    if options.json:
        print_json({"ok": True, "config": str(config.path), **counts, "warnings": config.warnings})
        return
    for warning in config.warnings:
        warn(f"warning: {warning}")
    if config.path.exists():
        found = f"{plural(counts['harnesses'], 'harness')}, {plural(counts['sources'], 'source')}"
        print_lines(f"{config.path} is valid: {found}.")
    else:
        print_lines(
            f"There is no {config.path}, so no harnesses. `harness init` writes a starter config."
        )


@verb("schema")
def schema(options: Options) -> None:
    """Print the config's JSON Schema, for an editor to complete keys with.

    $ harness schema > harness.schema.json
    """
    from harness.config.schema import json_schema

    print_json(json_schema())


@verb("doctor", runs_daemon=True)
def doctor(options: Options) -> None:
    """Find what would keep a run from starting, and say how to fix it.

    Exits 1 if it finds an error; warnings alone leave it 0.

    $ harness doctor
    """
    with Progress(options, "Checking"):
        findings = _diagnose(options)
    if options.json:
        print_json(findings)
    else:
        subjects: dict[tuple[str, str, str], list[str]] = {}
        for finding in findings:
            said = finding["severity"], finding["message"], finding["fix"]
            subjects.setdefault(said, []).append(finding["subject"])
        for (severity, message, fix), names in subjects.items():
            about = one_line(f"{', '.join(names)}: {message}")
            click.echo(f"{styled(severity)}: {about}")
            if fix:
                print_lines(f"  fix: {fix}")
        to_fix = sum(severity != "note" for severity, _, _ in subjects)
        print_lines(f"{plural(to_fix, 'finding')}." if to_fix else "Nothing to fix.")
    sys.exit(any(finding["severity"] == "error" for finding in findings))


def _diagnose(options: Options) -> list[Finding]:
    config = options.paths.config
    try:
        findings = call(options, lambda daemon: daemon.doctor())
        config = Path(call(options, lambda daemon: daemon.status())["config"])
    except NoDaemon:
        from harness.daemon.doctor.diagnose import diagnose_stopped

        findings = [finding.view() for finding in diagnose_stopped(options.settings())]
    return findings + _forge_findings(config)


def _forge_findings(path: Path) -> list[Finding]:
    from harness.config.loader import Loader
    from harness.config.problems import ConfigError
    from harness.recipes.doctor import check_forges

    try:
        config = Loader(path, required=False).load()
    except ConfigError:  # which is a finding already
        return []
    return [finding.view() for finding in check_forges(config)]


@verb("completion")
@click.argument("shell", type=Choice(["bash", "zsh", "fish"]))
def completion(options: Options, shell: str) -> None:
    """Print a completion script for a shell.

    It completes verbs, flags, harnesses, sources, recipes and IDs. For bash or zsh, put one of the
    first two examples in the shell's startup file.

    $ eval "$(harness completion bash)"
    $ eval "$(harness completion zsh)"
    $ harness completion fish > ~/.config/fish/completions/harness.fish
    """
    script = get_completion_class(shell)
    assert script
    root = click.get_current_context().find_root().command
    click.echo(script(root, {}, "harness", "_HARNESS_COMPLETE").source())
