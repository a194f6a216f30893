"""Matching a trial's findings with the original's, and what the report says of them."""

import json

import pytest

from harness.trials import text
from harness.trials.findings import FEW_FINDINGS, Finding, Original, match
from harness.trials.markdown import to_markdown
from harness.trials.report import build_report
from tests.forges.review.conftest import answer, finding


def at(line, end_line=None, path="app.py", title="It breaks"):
    return Finding(path, line, end_line or line, "major", title)


@pytest.mark.parametrize(
    ("reported", "matches"),
    [
        (at(11, title="Other words"), True),
        (at(1, 99), True),
        (at(7), True),
        (at(15, 20), True),
        (at(1, 6), False),
        (at(16), False),
        (at(10, 12, path="lib/app.py"), False),
    ],
)
def test_the_rule(reported, matches):
    assert bool(match([at(10, 12)], [reported])) is matches


def test_each_is_paired_once_and_the_closest_first():
    assert match([at(10), at(12)], [at(1, 99)]) == {at(10): at(1, 99)}
    assert match([at(10), at(13)], [at(12), at(9)]) == {at(10): at(9), at(13): at(12)}


def test_what_the_pull_request_had_already_is_not_new():
    original = Original({at(50): "fixed"}, earlier=[at(10), at(20, title="Moved")])

    judged = original.compare([at(11, title="A"), at(90, title="MOVED"), at(70, title="B")])

    assert [(f.line, f.kind) for f in judged] == [(50, "fixed_missed"), (70, "new")]


@pytest.fixture
def report(tmp_path):
    """Of one event, whose original posted findings with these states on lines 10, 20 and so on."""

    def run(name, run_id, result, facts):
        files = {key: tmp_path / f"{name}.{run_id}.{key}" for key in ("result_file", "facts_file")}
        files["result_file"].write_text(result or "")
        files["facts_file"].write_text(json.dumps(facts))
        record = {"name": name, "run_id": run_id, "original": 1, "trigger": "manual"}
        ending = {
            "outcome": "success" if result else "failed",
            "started_at": "2030-01-01T00:00:00Z",
        }
        return record | ending | {key: str(path) for key, path in files.items()}

    def report(states, changed, unchanged=(), is_out_of_date=False):
        known = [
            finding(10 * n, end_line=10 * n, id=f"F{n}", state=state, is_new=True)
            for n, state in enumerate(states, 1)
        ]
        facts = {"original_findings": known, "is_out_of_date": is_out_of_date}
        runs = {
            name: [run(name, n, result, facts) for n, result in enumerate(results, 1)]
            for name, results in {"changed": changed, "unchanged": unchanged}.items()
        }
        count = len(changed) + len(unchanged)
        about = {"trial_id": 1, "harness": "review", "state": "finished", "changes": {}}
        sizes = {"events": 1, "repeat": len(changed), "runs": count, "completed": count}
        return build_report(about | sizes | runs | {"originals": [run("review", 1, "{}", {})]})

    return report


def total(report, name):
    return next(total for total in report.totals if total.name == name)


def test_repeats_give_each_count_its_spread(report):
    both, one = answer(finding(10), finding(20)), answer(finding(10))

    made = report(["fixed", "dismissed"], changed=[one, answer()], unchanged=[both, both])

    found, raised = total(made, "fixed_found_again"), total(made, "dismissed_raised_again")
    assert (found.original, found.changed.mean, found.verdict) == (1, 0.5, "within spread")
    assert (raised.original, raised.changed.high, raised.verdict) == (1, 0, "lower")
    [missed] = dict(text.sections(made))["Fixed by the team, and missed"]
    assert (missed["ID"], missed["WHERE"], missed["RUNS"]) == ("F1", "app.py:10", "1 of 2")


@pytest.mark.parametrize("result", [None, "It looks good."])
def test_a_run_that_made_no_review_has_missed_everything(report, result):
    made = report(["fixed"], [result])

    assert total(made, "fixed_missed").changed.mean == 1
    assert "1 run made no review, and counted as finding nothing." in made.notes


@pytest.mark.parametrize("dismissed", [FEW_FINDINGS - 1, FEW_FINDINGS])
def test_it_says_when_they_are_too_few(report, dismissed):
    made = report(["fixed"] * FEW_FINDINGS + ["dismissed"] * dismissed, [answer()])

    assert any("too few" in note for note in made.notes) is (dismissed < FEW_FINDINGS)


def test_it_says_when_the_states_are_old(report):
    assert "The forge did not say" in report(["open"], [answer()], is_out_of_date=True).notes[-1]


def test_a_new_finding_stays_text_in_markdown(report):
    made = report([], [answer(finding(title="@dev a|b", path="/merge\n.py"))])

    assert r"| `/merge\n.py:10` | blocker | `@dev a¦b` |" in to_markdown(made)
