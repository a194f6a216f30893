"""A stand-in for Claude Code. It calls no model, and prints a script in the same stream format.

Its findings follow a few words of the prompt, so that a trial has something to measure.
It runs as a copy in the demo's folder, so it imports nothing of Harness.
"""

import json
import os
import random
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
    review: str
    code: str
    findings: list[Message]


_SCRIPT = tomllib.loads(Path(__file__).with_name("pull_requests.toml").read_text(encoding="utf-8"))
PULL_REQUESTS = [PullRequest(**table) for table in _SCRIPT["pull_request"]]

_BUG = "    while True:\n        try:"
_FIX = "    for attempt in range(MAX_TRIES):\n        body.seek(0)\n        try:"


def pull_request(number: int) -> PullRequest:
    return PULL_REQUESTS[(number - 1) % len(PULL_REQUESTS)]


def review(number: int, prompt: str = "", luck: random.Random | None = None) -> Iterator[Message]:
    """With `luck`, its cost and its minor findings vary, as a real agent's do."""
    pull = pull_request(number)
    findings = list(_findings(pull, prompt.lower(), luck))
    yield from _read_the_change(number)
    yield from _use("Bash", _test_report(pull), command="pytest -q")
    yield _say(pull.review)
    cost = (0.11 + pull.tests / 100) * (luck.uniform(0.8, 1.2) if luck else 1)
    yield _result(json.dumps({"summary": pull.review, "findings": findings}), cost)


def run_out_of_turns(number: int) -> Iterator[Message]:
    tests = pull_request(number).tests
    error = "ConnectionError: nothing listens on localhost:6379"
    yield from _read_the_change(number)
    report = f"{'E' * tests}\n{error}\n{tests} errors in 0.31s"
    yield from _use("Bash", report, failed=True, command="pytest -q")
    yield _result("", cost=0.11 + tests / 100) | {"subtype": "error_max_turns"}


def fail_to_log_in(number: int) -> Iterator[Message]:
    error = "Invalid API key"
    yield from _begin(error)
    yield _result(error, cost=0) | {"is_error": True, "api_error_status": 401, "num_turns": 1}


def fix(number: int) -> Iterator[Message]:
    answer = "The upload now **gives up after `MAX_TRIES`**, and rewinds the body before each try."
    yield from _begin(f"Fixing pull request #{number}.")
    yield from _use(
        "Edit", "Updated.", file_path=PULL_REQUESTS[0].file, old_string=_BUG, new_string=_FIX
    )
    yield from _use("Bash", _test_report(PULL_REQUESTS[0]), command="pytest -q")
    yield _say(answer)
    yield _result(answer, cost=0.64)


def fixed(code: str) -> str:
    return code.replace(_BUG, _FIX)


def _read_the_change(number: int) -> Iterator[Message]:
    pull = pull_request(number)
    yield from _begin(f"Reviewing pull request #{number}.")
    changed = f"{pull.file} | {pull.tests} +++++---\ntests/test_{Path(pull.file).stem}.py | 9 +++"
    yield from _use("Bash", changed, command="git diff --stat base...HEAD")
    yield _say(pull.plan)
    yield from _use("Grep", pull.found, pattern=pull.search)


def _findings(pull: PullRequest, prompt: str, luck: random.Random | None) -> Iterator[Message]:
    for finding in pull.findings:
        if "asked_by" in finding:
            is_reported = finding["asked_by"] in prompt
        elif finding["severity"] == "minor":
            is_reported = "minor" not in prompt and (luck is None or luck.random() < 0.85)
        else:
            is_reported = True
        if is_reported:
            said = ("line", "severity", "title", "body", "suggestion")
            yield {"path": pull.file} | {field: finding.get(field) for field in said}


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
    return f"{'.' * pull.tests}\n\x1b[32m{pull.tests} passed\x1b[0m in 1.84s"


def _result(answer: str, cost: float) -> Message:
    return {
        "type": "result",
        "subtype": "success",
        "result": answer,
        "num_turns": 4,
        "total_cost_usd": round(cost, 2),
        "usage": {"input_tokens": round(cost * 44_000), "output_tokens": round(cost * 2_300)},
    }


def event_number() -> int:
    path = os.environ.get("HARNESS_EVENT_FILE")
    body = json.loads(Path(path).read_bytes())["webhook"]["body"] if path else {}
    return int(body.get("number", 1))


def _main() -> None:
    number, prompt = event_number(), sys.argv[-1]
    # Varied, so that runs which start together do not print in lockstep.
    pause = float(os.environ.get("DEMO_PACE", "0")) * (1 + number % 4 / 5)
    if os.environ.get("HARNESS_TRIAL"):  # someone is waiting for its report
        pause /= 10
    messages = review(number, prompt, random.Random())
    if os.environ.get("HARNESS_NAME") != "review" and prompt.startswith("Fix"):
        messages = fix(number)
        if (file := Path(PULL_REQUESTS[0].file)).exists():
            file.write_text(fixed(file.read_text()))
    for message in messages:
        print(json.dumps(message), flush=True)
        time.sleep(pause)
        # The printed tour keeps a run in flight for as long as this file is there.
        while os.path.exists("hold"):
            time.sleep(0.02)


if __name__ == "__main__":
    _main()
