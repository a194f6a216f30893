"""Stands in for `claude`, `codex`, `crush` and the command `worker`. Files in $HOME steer it.

stubborn  ignore SIGTERM
stdout    print this
exit      exit with this code
hold      wait until this file is gone, or until release/<harness>.<run_id> gives an exit code
"""

import json
import os
import signal
import sys
import time

home = os.environ["HOME"]
run = f"{os.path.basename(os.environ['HARNESS_JOB_DIR'])}.{os.environ.get('HARNESS_RUN_ID')}"


def told(name):
    try:
        with open(f"{home}/{name}", "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


if told("stubborn") is not None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
seen = {
    "argv": [os.path.basename(sys.argv[0]), *sys.argv[1:]],
    "env": dict(os.environ),
    "cwd": os.getcwd(),
    "pid": os.getpid(),
    "stdin": None if sys.stdin.isatty() else sys.stdin.buffer.read().decode(),
}
os.write(1, told("stdout") or f"working on {run}\n".encode())
with open(f"{home}/seen/.{run}", "w") as file:
    json.dump(seen, file)
os.replace(f"{home}/seen/.{run}", f"{home}/seen/{run}")
while told("hold") is not None and not told(f"release/{run}"):
    time.sleep(0.005)
sys.exit(int(told(f"release/{run}") or told("exit") or 0))
