"""Calling the daemon, and the arguments whose names it completes."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from harness.cli.options import Options
from harness.cli.output import warn
from harness.model.errors import HarnessError
from harness.protocol.client import Client, NoDaemon, connect
from harness.protocol.operations import Operations

T = TypeVar("T")


def with_client(options: Options, work: Callable[[Client], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with connect(options.paths.socket) as client:
            if options.paths.config_named:
                _require_config(options, (await client.ops.status())["config"])
            return await work(client)

    return asyncio.run(connected())


def _require_config(options: Options, served: str) -> None:
    """Refuse a daemon with another config, where the same name may mean another harness."""
    paths = options.paths
    if os.path.realpath(served) != os.path.realpath(paths.config):
        raise NoDaemon(
            f"the daemon on {paths.socket} serves {served}, not {paths.config}; "
            "leave out --config, or name the right daemon with --socket"
        )


def call(options: Options, operation: Callable[[Operations], Awaitable[T]]) -> T:
    return with_client(options, lambda client: operation(client.ops))


def call_for_listing(options: Options, operation: Callable[[Operations], Awaitable[T]]) -> T:
    """Like `call`, with a warning if the daemon has rejected the config that is on disk."""

    async def listing(daemon: Operations) -> T:
        if errors := (await daemon.status())["config_errors"]:
            warn("the config was rejected, so the last good one is in force:", *errors)
        return await operation(daemon)

    return call(options, listing)


def _complete(
    names: Callable[[Operations], Awaitable[list[str]]],
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
        try:
            known = call(context.ensure_object(Options), names)
        except HarnessError:
            return []
        return [name for name in known if name.startswith(typed)]

    return complete


async def _harnesses(daemon: Operations) -> list[str]:
    return [harness["name"] for harness in await daemon.list()]


async def _profiles(daemon: Operations) -> list[str]:
    return [profile["name"] for profile in await daemon.profiles()]


async def _sources(daemon: Operations) -> list[str]:
    return [source["source"] for source in await daemon.triggers()]


harness_name = click.argument("name", shell_complete=_complete(_harnesses))
any_harness_name = click.argument("name", required=False, shell_complete=_complete(_harnesses))
run_option = click.option(
    "--run", "run_id", type=click.IntRange(0, 2**62), metavar="ID", help="One run."
)
profile_name = click.argument("name", shell_complete=_complete(_profiles))
source_name = click.argument("source", required=False, shell_complete=_complete(_sources))
