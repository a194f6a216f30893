"""Load a config, embed a daemon, and follow one run: python embed.py CONFIG HARNESS"""

import asyncio
import sys
import tempfile
from pathlib import Path

import harness


async def run_once(socket: Path, name: str) -> str:
    async with harness.connect(socket) as client:
        async for event in client.events():
            if event["type"] == "snapshot":  # subscribed, so nothing can be missed from here on
                await client.call("trigger", name=name)
            elif event["type"] == "job_run_finished" and event["name"] == name:
                return str(event["outcome"])
    return "the daemon went away"


def main(path: str, name: str) -> None:
    try:
        config = harness.load_config(path)
        print("harnesses:", ", ".join(config.harnesses))
        with (
            tempfile.TemporaryDirectory() as state,
            harness.EmbeddedDaemon(config.path, state=state) as daemon,
        ):
            print("outcome:", asyncio.run(run_once(daemon.socket, name)))
    except harness.HarnessError as error:
        sys.exit(f"{error.code}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
