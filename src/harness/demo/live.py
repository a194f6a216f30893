"""The demo that the cockpit opens on: a made-up past, and traffic for as long as it is watched."""

import asyncio
import shlex
import shutil
import sysconfig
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
from harness.demo.history import make_history
from harness.model.errors import HarnessError
from harness.paths import Paths
from harness.protocol.client import connect

_CONFIG = """\
concurrency = 4
queue_key = "{{trigger_event.payload.number}}"
keep_runs = 500
workspace = true
access = "read"
before = [["forge", "checkout"]]
after = [["forge", "review"]]

[harness.fix]
description = "A stand-in agent does what a comment asks, once you approve"
harness = "claude-code"
prompt = "Fix what the comment in $HARNESS_EVENT_FILE asks for."
triggers = ["webhook.forge"]
events = ["issue_comment"]
approval = true

[harness.nightly]
description = "A stand-in agent fixes a bug, which is published once you approve"
harness = "claude-code"
prompt = "Fix one bug that a review has found."
schedule = "0 3 * * *"
workspace = true
before = [["forge", "checkout"]]
after = [["forge", "open-pr"]]
approval = "result"

[daemon]
max_concurrent_runs = 6
max_cost_per_day = 500.0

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
"""


@contextmanager
def live_demo() -> Iterator[Settings]:
    """Settings for a daemon that the caller is to start. Traffic begins once it has."""
    stopped = threading.Event()
    with channel_server(stopped) as url, demo_home(_CONFIG.replace("CHANNEL_URL", url)) as settings:
        first_number = asyncio.run(make_history(settings))
        senders = threading.Thread(
            target=lambda: asyncio.run(_send_until_stopped(settings.paths, first_number, stopped))
        )
        senders.start()
        try:
            yield replace(settings, environ={**settings.environ, "DEMO_PACE": "1.1"})
        finally:
            stopped.set()
            senders.join()


def shell_guide(paths: Paths) -> list[str]:
    scripts = shlex.quote(sysconfig.get_path("scripts"))
    return [
        "While the demo is open, its made-up history can be used from another shell:",
        *([] if shutil.which("harness") else [f"  PATH={scripts}:$PATH"]),
        f"  export HARNESS_SOCKET={shlex.quote(str(paths.socket))}",
        "  harness stats review",
        "  harness try review --set 'prompt=Skip minor points. Check the tests.'",
        'No model is called: a stand-in heeds only the words "minor" and "test".',
    ]


async def _send_until_stopped(paths: Paths, first_number: int, stopped: threading.Event) -> None:
    forge = asyncio.create_task(_keep_sending(paths, count(first_number)))
    await asyncio.to_thread(stopped.wait)
    forge.cancel()


async def _keep_sending(paths: Paths, numbers: Iterator[int]) -> None:
    async with httpx.AsyncClient(trust_env=False) as http:
        while True:
            await asyncio.sleep(0.5)
            # The daemon may not be up yet, and the user is free to edit its config.
            with suppress(HarnessError, httpx.HTTPError, KeyError):
                async with connect(paths.socket) as client:
                    url = (await client.ops.status())["webhook_url"]
                await _one_round(Forge(paths, url, http), numbers)


async def _one_round(forge: Forge, numbers: Iterator[int]) -> None:
    opened = list(islice(numbers, len(PULL_REQUESTS)))
    first, last = opened[0], opened[-1]
    comment = {"body": "/fix Give the retry an upper bound, and rewind the body."}
    await forge.send(1, "issue_comment", action="created", comment=comment)
    for number in opened:
        await forge.send(number, delivery_id=f"delivery-{number}")
        await asyncio.sleep(0.3)
    for _ in range(12):  # a burst of pushes, of which only the last is reviewed
        await forge.send(last, action="synchronize")
        await asyncio.sleep(0.1)
    await forge.send(first, action="closed")
    await forge.send(first, delivery_id=f"delivery-{first}")
    await forge.send(first, forged=True)
    for _ in range(10):  # slowly, so as to leave slots for retries and trials
        await asyncio.sleep(20)
        await forge.send(next(numbers))
