"""A trial's findings, matched with those that the team fixed or dismissed. No model judges them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from harness.forges.errors import ForgeError
from harness.model.facts import MAX_FACTS
from harness.model.text import plural
from harness.model.units import MIB
from harness.protocol.trials import TrialRun
from harness.store.files import read_untrusted

NEAR = 3
"""Two findings in one file match if their lines overlap, or are at most this far apart."""
FEW_FINDINGS = 20
MAX_RESULT = 4 * MIB

Kind = Literal[
    "fixed_found_again",
    "fixed_missed",
    "dismissed_raised_again",
    "dismissed_dropped",
    "undecided_found_again",
    "undecided_dropped",
    "new",
]

_KINDS: dict[str, tuple[Kind, Kind]] = {
    "fixed": ("fixed_found_again", "fixed_missed"),
    "dismissed": ("dismissed_raised_again", "dismissed_dropped"),
    "open": ("undecided_found_again", "undecided_dropped"),
    "withdrawn": ("undecided_found_again", "undecided_dropped"),
}
"""By an original finding's state: what it counts as if the trial has it, and if it has not."""


@dataclass(frozen=True)
class Finding:
    path: str
    line: int
    end_line: int
    severity: str
    title: str
    id: str | None = None
    """The original's. A new finding has none."""
    kind: Kind = "new"

    def is_near(self, other: "Finding") -> bool:
        gap = max(self.line, other.line) - min(self.end_line, other.end_line)
        return self.path == other.path and gap <= NEAR


@dataclass(frozen=True)
class Original:
    posted: dict[Finding, str]
    """What the original run posted, with each one's state now."""
    earlier: list[Finding]
    """What the pull request had already, and its agent was told not to repeat."""
    is_out_of_date: bool = False

    def compare(self, reported: Sequence[Finding]) -> list[Finding]:
        """Each posted finding with its kind, and then the new ones."""
        pairs = match(list(self.posted), reported)
        judged = []
        for finding, state in self.posted.items():
            if_found, if_not = _KINDS[state]
            judged.append(replace(finding, kind=if_found if finding in pairs else if_not))
        unpaired = (finding for finding in reported if finding not in pairs.values())
        return judged + [finding for finding in unpaired if not self._had_already(finding)]

    def _had_already(self, finding: Finding) -> bool:
        """An earlier finding's lines are those of an older commit, so its title counts too."""
        name = finding.path, finding.title.casefold()
        return any(finding.is_near(f) or (f.path, f.title.casefold()) == name for f in self.earlier)


def match(originals: Sequence[Finding], reported: Sequence[Finding]) -> dict[Finding, Finding]:
    """Pairs each finding at most once, beginning with those that are closest together."""
    near = [(old, new) for old in originals for new in reported if old.is_near(new)]
    pairs: dict[Finding, Finding] = {}
    for old, new in sorted(near, key=lambda pair: _distance(*pair)):
        if old not in pairs and new not in pairs.values():
            pairs[old] = new
    return pairs


def _distance(old: Finding, new: Finding) -> int:
    return abs(old.line - new.line) + abs(old.end_line - new.end_line)


def read_original(run: TrialRun) -> Original | None:
    """From the facts that `checkout` left with a trial's run. None unless it is of a review."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        facts = json.loads(read_untrusted(Path(run["facts_file"]), MAX_FACTS))
        posted, earlier = {}, []
        for fact in facts["original_findings"]:
            fields = ("path", "line", "end_line", "severity", "title", "id")
            finding = Finding(*(fact[name] for name in fields))
            if fact["is_new"]:
                posted[finding] = fact["state"]
            else:
                earlier.append(finding)
        return Original(posted, earlier, facts["is_out_of_date"])
    return None


def first_original(runs: Sequence[TrialRun]) -> Original | None:
    """Each run of one event has a copy."""
    return next(filter(None, map(read_original, runs)), None)


def read_reported(run: TrialRun, paths: Sequence[str]) -> list[Finding] | None:
    """None if the run made no review. `paths` are the spellings to prefer."""
    from harness.forges.review.answer import parse_answer  # pydantic is slow to import

    if run["outcome"] == "success":
        with suppress(OSError, KeyError, ForgeError):
            text = read_untrusted(Path(run["result_file"]), MAX_RESULT)
            reported = parse_answer(text.decode("utf-8-sig", errors="replace")).reported(paths)
            return [Finding(f.path, f.line, f.end_line, f.severity, f.title) for f in reported]
    return None


def judge(run: TrialRun) -> list[Finding] | None:
    """None if the run is not of a review. One that failed has found nothing."""
    if original := read_original(run):
        paths = [finding.path for finding in (*original.posted, *original.earlier)]
        return original.compare(read_reported(run, paths) or [])
    return None if "original" in run else read_reported(run, [])


def counts(findings: Sequence[Finding]) -> dict[str, int]:
    return {kind: sum(finding.kind == kind for finding in findings) for kind in get_args(Kind)}


def notes(runs_by_event: Sequence[Sequence[TrialRun]]) -> Iterator[str]:
    reviews = [(runs, original) for runs in runs_by_event if (original := first_original(runs))]
    if not (originals := [original for _, original in reviews]):
        return
    yield f"Findings match if they are in one file, and at most {NEAR} lines apart."
    states = [state for original in originals for state in original.posted.values()]
    fixed, dismissed = states.count("fixed"), states.count("dismissed")
    if min(fixed, dismissed) < FEW_FINDINGS:
        have = f"The team fixed {fixed} of these findings, and dismissed {dismissed}"
        yield f"{have}. Under {FEW_FINDINGS} of a kind are too few to mean much."
    if failed_runs := sum(read_reported(run, []) is None for runs, _ in reviews for run in runs):
        yield f"{plural(failed_runs, 'run')} made no review, and counted as finding nothing."
    if stale := sum(original.is_out_of_date for original in originals):
        unknown = f"The forge did not say what became of the findings of {plural(stale, 'event')}"
        yield f"{unknown}, so those count as undecided. The runs' logs say why."
