"""A daemon that has a process to itself."""

import asyncio
import gc
import signal
from collections.abc import Callable

from harness import log
from harness.daemon.daemon import running
from harness.daemon.settings import Settings


async def serve(settings: Settings, on_ready: Callable[[], None]) -> None:
    """Until SIGTERM, SIGINT or a client's request. SIGHUP reloads."""
    loop, stop_early = asyncio.get_running_loop(), asyncio.Event()
    loop.set_exception_handler(log.loop_fault)
    stops = (signal.SIGTERM, signal.SIGINT)
    # A signal does not interrupt startup, so that the shutdown is orderly.
    for number in stops:
        loop.add_signal_handler(number, stop_early.set)
    loop.add_signal_handler(signal.SIGHUP, lambda: None)
    async with running(settings) as daemon:
        for number in stops:
            loop.add_signal_handler(number, daemon.stop_requested.set)
        loop.add_signal_handler(signal.SIGHUP, daemon.request_reload)
        gc.freeze()  # the collector need not scan the imported modules again
        on_ready()
        if not stop_early.is_set():
            await daemon.stop_requested.wait()
