"""A stand-in for Claude Code. It calls no model, and prints a script in the same stream format.

It runs as a copy in the demo's folder, so it imports nothing of Harness.
"""

import json
import os
import sys
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

Message = dict[str, Any]


class PullRequest(NamedTuple):
    title: str
    file: str
    plan: str
    search: str
    found: str
    tests: int
    review: str = ""
    trouble: str = ""


_SCRIPT = tomllib.loads(Path(__file__).with_name("pull_requests.toml").read_text(encoding="utf-8"))
PULL_REQUESTS = [PullRequest(**table) for table in _SCRIPT["pull_request"]]


def pull_request(number: int) -> PullRequest:
    return PULL_REQUESTS[(number - 1) % len(PULL_REQUESTS)]


def review(number: int) -> Iterator[Message]:
    pull = pull_request(number)
    module = Path(pull.file).stem
    yield from _begin(f"Reviewing pull request #{number}.")
    changed = f"{pull.file} | {pull.tests} +++++---\ntests/test_{module}.py | 9 +++"
    yield from _use("Bash", changed, command="git diff --stat base...HEAD")
    yield _say(pull.plan)
    yield from _use("Grep", pull.found, pattern=pull.search)
    yield from _use("Bash", _test_report(pull), failed=bool(pull.trouble), command="pytest -q")
    if pull.review:
        yield _say(pull.review)
    yield _result(pull.review, cost=0.11 + pull.tests / 100)


def fix(number: int) -> Iterator[Message]:
    old = "    while True:\n        try:"
    new = "    for attempt in range(MAX_TRIES):\n        body.seek(0)\n        try:"
    answer = "The upload now **gives up after `MAX_TRIES`**, and rewinds the body before each try."
    yield from _begin(f"Fixing pull request #{number}.")
    yield from _use(
        "Edit", "Updated.", file_path="storage/upload.py", old_string=old, new_string=new
    )
    yield from _use("Bash", _test_report(PULL_REQUESTS[0]), command="pytest -q")
    yield _say(answer)
    yield _result(answer, cost=0.64)


def _begin(task: str) -> Iterator[Message]:
    yield {"type": "system", "subtype": "init", "model": "a stand-in; no model is called"}
    yield _say(task)


def _say(words: str) -> Message:
    return _turn("assistant", type="text", text=words)


def _use(tool: str, output: str, *, failed: bool = False, **arguments: str) -> Iterator[Message]:
    yield _turn("assistant", type="tool_use", name=tool, input=arguments)
    yield _turn("user", type="tool_result", content=output, is_error=failed)


def _turn(role: str, **block: object) -> Message:
    return {"type": role, "message": {"content": [block]}}


def _test_report(pull: PullRequest) -> str:
    if pull.trouble:
        return f"{'E' * pull.tests}\n{pull.trouble}\n{pull.tests} errors in 0.31s"
    return f"{'.' * pull.tests}\n\x1b[32m{pull.tests} passed\x1b[0m in 1.84s"


def _result(answer: str, cost: float) -> Message:
    return {
        "type": "result",
        "subtype": "success" if answer else "error_max_turns",
        "result": answer,
        "num_turns": 4,
        "total_cost_usd": round(cost, 2),
        "usage": {"input_tokens": round(cost * 44_000), "output_tokens": round(cost * 2_300)},
    }


def _main() -> None:
    path = os.environ.get("HARNESS_EVENT_FILE")
    number = json.loads(Path(path).read_bytes())["webhook"]["body"].get("number", 1) if path else 1
    # Varied, so that runs which start together do not print in lockstep.
    pause = float(os.environ.get("DEMO_PACE", "0")) * (1 + number % 4 / 5)
    for message in (fix if sys.argv[-1].startswith("Fix") else review)(number):
        print(json.dumps(message), flush=True)
        time.sleep(pause)
        # The printed tour keeps a run in flight for as long as this file is there.
        while os.path.exists("hold"):
            time.sleep(0.02)


if __name__ == "__main__":
    _main()
