"""A stand-in for `harness forge`, as the demo's `before` and `after` steps. It posts nothing.

Like the stand-in agent, it runs as a copy in the demo's folder, and imports nothing of Harness.
"""

import json
import os
import sys
import tomllib
from pathlib import Path
from typing import Any

Json = dict[str, Any]

REPOSITORY = "acme/shop"
_SCRIPT = tomllib.loads(Path(__file__).with_name("pull_requests.toml").read_text(encoding="utf-8"))
_VERDICTS = {
    f["title"]: f.get("team") for pull in _SCRIPT["pull_request"] for f in pull["findings"]
}


def check_out(workspace: Path) -> None:
    for pull in _SCRIPT["pull_request"]:
        file = workspace / pull["file"]
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(pull["code"], encoding="utf-8")


def review_facts(number: int, answer: str) -> Json:
    findings = [
        finding | {"id": f"F{n}", "end_line": finding["line"], "state": "open", "is_new": True}
        for n, finding in enumerate(json.loads(answer)["findings"], 1)
    ]
    link = f"https://forge.example/{REPOSITORY}/pulls/{number}"
    return {"repository": REPOSITORY, "link": link, "findings": findings}


def decided(facts: Json) -> Json:
    """The facts once the made-up team has fixed or dismissed each finding."""
    findings = [f | {"state": _VERDICTS[f["title"]] or "open"} for f in facts["findings"]]
    return facts | {"findings": findings}


def _note_original_findings() -> None:
    """What `harness forge checkout` leaves for a trial's report."""
    folder, run_id = (os.environ.get(f"HARNESS_ORIGINAL_{name}") for name in ("JOB_DIR", "RUN_ID"))
    if folder and (file := Path(folder, f"{run_id}.facts.json")).exists():
        facts = decided(json.loads(file.read_bytes()))
        states = [{"id": f["id"], "state": f["state"]} for f in facts["findings"]]
        known = {"original_findings": facts["findings"], "is_out_of_date": False}
        _leave_facts(facts | known | {"findings": states})


def _leave_facts(facts: Json) -> None:
    Path(os.environ["HARNESS_FACTS_FILE"]).write_text(json.dumps(facts))


def _main(verb: str) -> None:
    if verb == "checkout":
        check_out(Path(os.environ["HARNESS_WORKSPACE"]))
        _leave_facts({"repository": REPOSITORY})
        _note_original_findings()
    elif verb == "review" and os.environ["HARNESS_RUN_OUTCOME"] == "success":
        event = os.environ.get("HARNESS_EVENT_FILE")
        body = json.loads(Path(event).read_bytes())["webhook"]["body"] if event else {}
        answer = Path(os.environ["HARNESS_RESULT_FILE"]).read_text(encoding="utf-8")
        _leave_facts(review_facts(body.get("number", 1), answer))


if __name__ == "__main__":
    _main(sys.argv[1])
