"""The demo that the cockpit opens on: traffic of every kind, for as long as it is watched."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, islice

import httpx

from harness.daemon.settings import Settings
from harness.demo.agent import PULL_REQUESTS
from harness.demo.channel_server import channel_server
from harness.demo.demo_home import Forge, demo_home
from harness.model.errors import HarnessError
from harness.paths import Paths
from harness.protocol.client import connect

_CONFIG = """\
concurrency = 4
queue_key = "{{trigger_event.payload.number}}"
keep_runs = 200

[harness.fix]
description = "A stand-in agent does what a comment asks, once you approve"
harness = "claude-code"
prompt = "Fix what the comment in $HARNESS_EVENT_FILE asks for."
triggers = ["webhook.forge"]
events = ["issue_comment"]
approval = true

[daemon]
max_concurrent_runs = 6
max_cost_per_day = 100.0

[channel.todos]
description = "An MCP server that rings when there is work"
url = "CHANNEL_URL"
subject = "auto"

[harness.triage]
description = "Answers each doorbell"
harness = "command"
argv = ["sh", "-c", "echo Labelling new issues...; sleep 2; echo Done."]
triggers = ["channel.todos"]
catch_up = true

[harness.backup]
description = "On a schedule; fails every other time"
harness = "command"
argv = ["sh", "-c", '''
  echo Copying the database...; sleep 1
  if [ $((HARNESS_RUN_ID % 2)) = 1 ]; then echo The backup volume is not mounted.; exit 3; fi
  echo Copied.''']
schedule = "@every 20s"
"""


@contextmanager
def live_demo() -> Iterator[Settings]:
    """Settings for a daemon that the caller is to start. Traffic begins once it has."""
    stopped = threading.Event()
    with channel_server(stopped) as url, demo_home(_CONFIG.replace("CHANNEL_URL", url)) as settings:
        senders = threading.Thread(
            target=lambda: asyncio.run(_send_until_stopped(settings.paths, stopped))
        )
        senders.start()
        try:
            yield replace(settings, environ={**settings.environ, "DEMO_PACE": "1.1"})
        finally:
            stopped.set()
            senders.join()


async def _send_until_stopped(paths: Paths, stopped: threading.Event) -> None:
    forge = asyncio.create_task(_keep_sending(paths))
    await asyncio.to_thread(stopped.wait)
    forge.cancel()


async def _keep_sending(paths: Paths) -> None:
    numbers = count(41)
    async with httpx.AsyncClient(trust_env=False) as http:
        while True:
            await asyncio.sleep(0.5)
            # The daemon may not be up yet, and the user is free to edit its config.
            with suppress(HarnessError, httpx.HTTPError, KeyError):
                async with connect(paths.socket) as client:
                    url = (await client.ops.status())["webhook_url"]
                await _one_round(Forge(paths, url, http), numbers)


async def _one_round(forge: Forge, numbers: Iterator[int]) -> None:
    opened = list(islice(numbers, 2 * len(PULL_REQUESTS)))
    first, last = opened[0], opened[-1]
    for number in opened:
        await forge.send(number, delivery_id=f"delivery-{number}")
        await asyncio.sleep(0.3)
    await forge.send(first, "issue_comment", action="created")
    for _ in range(12):  # a burst of pushes, of which only the last is reviewed
        await forge.send(last, action="synchronize")
        await asyncio.sleep(0.1)
    await forge.send(first, action="closed")
    await forge.send(first, delivery_id=f"delivery-{first}")
    await forge.send(first, forged=True)
    await asyncio.sleep(32)
