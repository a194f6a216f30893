"""Verbs for the daemon itself."""

import asyncio
import json
import os
import subprocess
import sys

import click

from harness.cli.calls import call, with_client
from harness.cli.help import Choice
from harness.cli.options import Options, verb
from harness.cli.output import print_fields, print_json, print_lines, print_result, warn
from harness.cli.progress import Progress
from harness.installation import harness_command
from harness.model.errors import CannotStart
from harness.model.records import omit_none
from harness.protocol.client import Client, Refused
from harness.protocol.messages import RunName, Status

_STATUS_LABELS = {
    "version": "version",
    "started_at": "started",
    "config": "config",
    "state": "state folder",
    "socket": "socket",
    "zone": "time zone",
    "webhook_url": "webhooks",
    "metrics_url": "metrics",
    "ssh_listen": "ssh",
}


@verb("daemon", runs_daemon=True)
@click.argument("action", type=Choice(["run", "stop", "status"]), default="run")
@click.option("--detach", "-d", is_flag=True, help="Run in the background.")
@click.option(
    "--drain", is_flag=True, help="With stop: wait for the runs in flight, and start none."
)
@click.option("--all", "everything", is_flag=True, help="With stop: end durable runs too.")
@click.option("--detached", is_flag=True, hidden=True)
def daemon(
    options: Options, action: str, detach: bool, drain: bool, everything: bool, detached: bool
) -> None:
    """Run the daemon without the cockpit, stop it, or ask how it is.

    With no argument, it runs. SIGHUP reloads its config, and SIGTERM or SIGINT stops it. Durable
    runs go on while it is stopped.

    $ harness daemon --detach
    $ harness daemon status
    $ harness daemon stop --drain
    """
    if (drain or everything) and action != "stop":
        raise click.UsageError("--drain and --all go with `harness daemon stop`.")
    if action == "status":
        _print_status(options, call(options, lambda daemon: daemon.status()))
    elif action == "stop":
        _stop(options, drain=drain, everything=everything)
    elif detach:
        _detach(options)
    else:
        from harness.daemon.headless import serve

        options.start_logging(options.paths.daemon_log if detached else None)
        asyncio.run(serve(options.settings(), _report_started if detached else lambda: None))


@verb("reload")
def reload(options: Options) -> None:
    """Have the daemon read its config again.

    A config with an error is refused, and the last good one stays in force.

    $ harness reload
    """
    status = call(options, lambda daemon: daemon.reload())
    for warning in status["config_warnings"]:
        warn(f"warning: {warning}")
    if keys := status["restart_needed"]:
        warn(f"restart the daemon to apply the change to {', '.join(keys)}")
    print_result(options, status, f"Reloaded {status['config']}.")


def _stop(options: Options, *, drain: bool, everything: bool) -> None:
    async def shut_down(client: Client) -> list[RunName]:
        stopping = await client.ops.shutdown(drain=drain, all=everything)
        if drain and not options.json:
            warn("draining: waiting for the runs in flight. Ctrl-C leaves it to finish by itself.")
        with Progress(options, "Draining" if drain else "Stopping"):
            await client.wait_closed()  # the daemon closes its socket last
        return stopping.get("left_running", [])

    left = with_client(options, shut_down)
    lines = ["The daemon has stopped."]
    if left:
        lines += [
            "These go on, and the next daemon takes them up:",
            *(f"  run {run['run_id']} of {run['name']}" for run in left),
            "To end them, start the daemon and run `harness daemon stop --all`.",
        ]
    print_result(options, omit_none(running=False, left_running=left or None), *lines)


def _detach(options: Options) -> None:
    argv = harness_command("daemon", "--detached", "--json")
    named = {"--config": options.config, "--socket": options.socket}
    argv += [f"{flag}={path}" for flag, path in named.items() if path] + options.daemon_flags()
    child = subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert child.stdout
    with child.stdout, Progress(options, "Starting"):
        # The child closes the pipe after it has reported that it started, or why it could not.
        report = json.loads(child.stdout.read() or "{}")
    if "error" in report:
        raise Refused(report | {"code": report["error"]})
    if not report:
        raise CannotStart("the daemon died as it started; run `harness daemon` to see why")
    status = call(options, lambda daemon: daemon.status())
    lines = [f"The daemon is running (pid {status['pid']})."]
    if "webhook_url" in status:
        lines.append(f"Webhooks: {status['webhook_url']}")
    print_result(options, status, *lines, f"Log: {options.log_file or options.paths.daemon_log}")


def _report_started() -> None:
    print_json({"running": True})
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
    os.chdir("/")


def _print_status(options: Options, status: Status) -> None:
    if options.json:
        print_json(status)
        return
    where = "embedded in another program" if status["embedded"] else "headless"
    rejections = status.get("listener_rejections", {})
    print_fields(
        [
            ("daemon", f"running, {where}, pid {status['pid']}"),
            *((label, status.get(key)) for key, label in _STATUS_LABELS.items()),
            *((key, "yes") for key in ("paused", "draining") if status.get(key)),
            ("harnesses", status["harnesses"]),
            ("sources", status["sources"]),
            ("turned away", ", ".join(f"{count} {why}" for why, count in rejections.items())),
            ("restart needed for", ", ".join(status["restart_needed"])),
        ]
    )
    if problem := status.get("state_problem"):
        print_lines("", f"Nothing starts until the daemon is restarted: {problem}.")
    if errors := status["config_errors"]:
        print_lines("", "The config was rejected, so the last good one is in force:", *errors)
