"""Calling the daemon."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from harness.cli.options import Options
from harness.cli.output import warn
from harness.protocol.client import Client, NoDaemon, Refused, connect
from harness.protocol.messages import Status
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
    if not _is_our_config(options, served):
        raise NoDaemon(
            f"the daemon on {paths.socket} serves {served}, not {paths.config}; "
            "leave out --config, or name the right daemon with --socket"
        )


def _is_our_config(options: Options, served: str) -> bool:
    return os.path.realpath(served) == os.path.realpath(options.paths.config)


def call(options: Options, operation: Callable[[Operations], Awaitable[T]]) -> T:
    return with_client(options, lambda client: operation(client.ops))


def call_for_listing(options: Options, operation: Callable[[Operations], Awaitable[T]]) -> T:
    """Like `call`, with a warning if the daemon has rejected the config that is on disk."""

    async def listing(daemon: Operations) -> T:
        if errors := (await daemon.status())["config_errors"]:
            warn("the config was rejected, so the last good one is in force:", *errors)
        return await operation(daemon)

    return call(options, listing)


def reload_if_serving(options: Options) -> Status | None:
    """Reload a daemon that runs this config, without waiting for its file watcher."""
    with suppress(NoDaemon, Refused):
        if _is_our_config(options, call(options, lambda daemon: daemon.status())["config"]):
            return call(options, lambda daemon: daemon.reload())
    return None
