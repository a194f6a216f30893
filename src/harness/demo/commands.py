"""The demo's commands: an ordinary script that reads its event file."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any


def triage(event: Any) -> int:
    print(f"Doorbell: {event['channel']['content']}" if event else "Draining the queue.")
    time.sleep(2)
    print("Done.")
    return 0


def backup(event: Any) -> int:
    print("Copying the database...")
    time.sleep(1)
    if int(os.environ["HARNESS_RUN_ID"]) % 2:
        print("\x1b[31mThe backup volume is not mounted.\x1b[0m (It fails every other time.)")
        return 3
    print("Copied.")
    return 0


if __name__ == "__main__":
    path = os.environ.get("HARNESS_EVENT_FILE")
    task = {"triage": triage, "backup": backup}[sys.argv[1]]
    sys.exit(task(json.loads(Path(path).read_bytes()) if path else None))
