"""Verbs for workers: running one, and listing them."""

import asyncio
import os
import signal
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli.calls import call
from harness.cli.options import LOG_OPTIONS, Options, verb
from harness.cli.output import Row, print_listing, relative_time
from harness.model.errors import UsageError
from harness.paths import Paths
from harness.protocol.messages import Worker

if TYPE_CHECKING:
    from harness.config.workers_table import WorkerFlags
    from harness.workers.worker import Settings

_FILE = click.Path(readable=False)
_FLAGS = (
    click.option("--temporal", metavar="HOST:PORT", required=True, help="Where Temporal is."),
    click.option(
        "--key-file",
        metavar="FILE",
        type=_FILE,
        required=True,
        help="The same key as the daemon's.",
    ),
    click.option(
        "--pool",
        metavar="NAME",
        required=True,
        help="The pool to join, as a harness's `runs_on` names it.",
    ),
    click.option("--slots", metavar="N", type=int, help="How many runs at once. The default is 1."),
    click.option(
        "--name", metavar="NAME", help="The worker's name. The default is this machine's."
    ),
    click.option(
        "--namespace", metavar="NAME", help='The Temporal namespace. The default is "default".'
    ),
    click.option(
        "--api-key-file", metavar="FILE", type=_FILE, help="A file with an API key for Temporal."
    ),
    click.option(
        "--tls", is_flag=True, help="Use TLS. The other TLS flags and an API key imply it."
    ),
    click.option(
        "--tls-ca-file", metavar="FILE", type=_FILE, help="Trust this authority for Temporal."
    ),
    click.option("--tls-cert-file", metavar="FILE", type=_FILE, help="A client certificate."),
    click.option("--tls-key-file", metavar="FILE", type=_FILE, help="That certificate's key."),
)


def worker_flags(command: click.Command) -> click.Command:
    shared, command.params = command.params, []
    for flag in _FLAGS:
        flag(command)
    command.params += [*shared, *(option.build() for option in LOG_OPTIONS)]
    return command


def read_flags(flags: dict[str, Any]) -> "WorkerFlags":
    """Check the flags by the rules for `[workers]`. Raises UsageError."""
    from pydantic import ValidationError

    from harness.config.fields import LoadContext
    from harness.config.workers_table import WorkerFlags, workers_errors

    given = {key: value for key, value in flags.items() if value is not None and value is not False}
    given.setdefault("name", socket.gethostname().partition(".")[0])
    if not (errors := list(workers_errors(given))):
        try:
            return WorkerFlags.model_validate(given, context=LoadContext(Path.cwd(), {}))
        except ValidationError as error:
            errors = [(str(detail["loc"][0]), detail["msg"]) for detail in error.errors()]
    key, reason = errors[0]
    reason = reason.removeprefix("Value error, ").replace("Input should", "must")
    raise UsageError(f"--{key.replace('_', '-')}: {reason}" if key else reason)


def as_arguments(flags: "WorkerFlags") -> list[str]:
    """The inverse of `read_flags`, with every path in full."""
    given = ((f"--{key.replace('_', '-')}", value) for key, value in flags if value)
    return [flag if value is True else f"{flag}={value}" for flag, value in given]


def state_folder(paths: Paths, flags: "WorkerFlags") -> Path:
    return paths.state / "workers" / flags.name


@worker_flags
@verb("worker")
def worker(options: Options, **flags: Any) -> None:
    """Carry out runs for a daemon on another machine, through Temporal.

    SIGTERM or SIGINT drains it: it takes no more runs, and exits when its own are over. A second
    signal ends it at once, and leaves its runs for its next start to adopt.

    $ harness worker --temporal hub:7233 --key-file workers.key --pool big
    """
    checked = read_flags(flags)

    from harness.daemon.host import raise_descriptor_limit
    from harness.workers.worker import Settings

    paths = options.paths
    state = state_folder(paths, checked)
    options.start_logging(None)
    raise_descriptor_limit()
    asyncio.run(_work(Settings(checked, state, paths.config.parent, dict(os.environ))))


async def _work(settings: "Settings") -> None:
    from harness import log
    from harness.workers.worker import running_worker

    loop, signals = asyncio.get_running_loop(), asyncio.Semaphore(0)
    loop.set_exception_handler(log.loop_fault)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, signals.release)
    async with running_worker(settings) as worker:
        await signals.acquire()
        drained = asyncio.create_task(worker.drain())
        second_signal = asyncio.create_task(signals.acquire())
        await asyncio.wait([drained, second_signal], return_when=asyncio.FIRST_COMPLETED)
        drained.cancel()
        second_signal.cancel()
    log.info("stopped")


@verb("workers")
def workers(options: Options) -> None:
    """List each worker's pool, slots and runs, and when it was last heard from.

    $ harness workers
    """
    found = call(options, lambda daemon: daemon.workers())
    if_empty = "No worker has joined. `harness worker --help` says how one does."
    print_listing(options, found, _worker_row, if_empty)


def _worker_row(worker: Worker) -> Row:
    return {
        "WORKER": worker["name"],
        "POOL": worker["pool"],
        "STATE": worker["state"],
        "SLOTS": f"{len(worker['runs'])}/{worker['slots']}" if worker["slots"] else None,
        "LAST HEARD": relative_time(worker["last_heard_at"]),
        "RUNS": ", ".join(f"{run['name']} #{run['run_id']}" for run in worker["runs"]),
        "DETAIL": worker.get("error"),
    }
