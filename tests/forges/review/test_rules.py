from dataclasses import replace

import pytest

from harness.forges.review.findings import Finding, fingerprint, merge
from harness.forges.review.state import MAX_DIFF, Change, Decision, ReviewState, decide, verdict

F1 = Finding("a.py", 5, 5, "major", "It leaks", fingerprint=fingerprint("f(x)"), number=1)
REVIEWED = Change("commit", "main", "diff")


@pytest.mark.parametrize(
    ("state", "changes", "is_posted"),
    [
        ("open", {}, False),
        ("dismissed", {}, False),
        ("fixed", {}, True),
        ("withdrawn", {}, True),
        ("dismissed", {"title": "Other words", "line": 90}, False),
        ("dismissed", {"title": "Other words", "fingerprint": fingerprint("\tf( x )\r\n")}, False),
        ("dismissed", {"title": "it LEAKS", "fingerprint": fingerprint("g()")}, False),
        ("dismissed", {"title": "Other words", "fingerprint": fingerprint("g()")}, True),
        ("dismissed", {"severity": "minor"}, False),
        ("dismissed", {"severity": "blocker"}, True),
        ("dismissed", {"path": "b.py"}, True),
    ],
)
def test_whether_a_reported_finding_is_new(state, changes, is_posted):
    merged = merge([replace(F1, state=state)], {}, [replace(F1, number=0, **changes)], 2)

    assert [f.id for f in merged] == (["F1", "F2"] if is_posted else ["F1"])


def test_findings_with_no_code_under_them_are_not_alike_for_that():
    earlier = replace(F1, fingerprint=fingerprint(" \n"))

    assert len(merge([earlier], {}, [replace(earlier, title="Other")], 2)) == 2


@pytest.mark.parametrize(
    ("before", "said", "after"),
    [
        ("open", None, "open"),
        ("open", "open", "open"),
        ("open", "fixed", "fixed"),
        ("open", "withdrawn", "withdrawn"),
        ("dismissed", "open", "dismissed"),
        ("dismissed", "fixed", "dismissed"),
        ("fixed", "open", "fixed"),
    ],
)
def test_what_a_review_may_say_of_an_earlier_finding(before, said, after):
    states = {"F9": "fixed"} | ({"F1": said} if said else {})

    assert merge([replace(F1, state=before)], states, [], 2)[0].state == after


def test_the_most_severe_get_the_first_numbers_and_may_share_a_line():
    reported = [replace(F1, severity=severity) for severity in ("minor", "blocker", "major")]

    numbered = [(f.id, f.severity) for f in merge([], {}, reported, 4)]

    assert numbered == [("F4", "blocker"), ("F5", "major"), ("F6", "minor")]


@pytest.mark.parametrize(
    ("severity", "state", "fail_on", "base", "expected"),
    [
        ("blocker", "open", "blocker", "main", "failure"),
        ("blocker", "dismissed", "blocker", "main", "success"),
        ("major", "open", "blocker", "main", "success"),
        ("major", "open", "major", "main", "failure"),
        ("minor", "open", "major", "main", "success"),
        ("minor", "fixed", "blocker", "release", "pending"),
    ],
)
def test_the_verdict(severity, state, fail_on, base, expected):
    findings = [replace(F1, severity=severity, state=state)]

    assert verdict(ReviewState(findings, REVIEWED, fail_on=fail_on), base).state == expected


@pytest.mark.parametrize(
    ("change", "facts", "reviews", "expected"),
    [
        (("commit", "main", "diff"), {}, 1, Decision.ALREADY_REVIEWED),
        (("rebased", "main", "diff"), {"size": MAX_DIFF + 1}, 10, Decision.CARRY_OVER),
        (("commit", "release", "diff"), {"is_trusted": False}, 1, Decision.REVIEW),
        (("new", "main", "other"), {"size": MAX_DIFF}, 9, Decision.REVIEW),
        (("new", "main", "other"), {"size": MAX_DIFF + 1}, 1, Decision.TOO_LARGE),
        (("new", "main", "other"), {}, 10, Decision.TOO_MANY),
        (("new", "main", "other"), {"is_draft": True}, 1, Decision.DRAFT),
        (("new", "main", "other"), {"is_trusted": False}, 1, Decision.NOT_TRUSTED),
    ],
)
def test_whether_a_review_is_due(change, facts, reviews, expected):
    state = ReviewState(reviewed=REVIEWED, automatic_reviews=reviews)
    usual = {"size": 1, "is_draft": False, "is_trusted": True}

    assert decide(state, Change(*change), **usual | facts) is expected


def test_the_state_survives_its_comment():
    findings = [replace(F1, path="文档/é.py", body="--> <!--")]
    state = ReviewState(findings, REVIEWED, new_ids=["F1"], notes=["a"])

    assert ReviewState.decode(state.encode()) == state
    assert ReviewState.decode(state.encode()[:-12]) is None
