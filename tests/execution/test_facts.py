"""What steps say of their run, in `$HARNESS_FACTS_FILE`."""

import json

import pytest

from harness.model.facts import MAX_FACTS, Facts
from tests.support.publishing import exits, reaches, step

LINK = "https://git.example/team/app/pulls/7"
FINDING = {"id": "F1", "state": "open", "is_new": True}


def leave(**facts):
    return ["sh", "-c", 'echo "$0" > $HARNESS_FACTS_FILE; exit ${1:-0}', json.dumps(facts)]


@pytest.mark.parametrize(
    ("code", "outcome"), [("0", "success"), ("1", "failed"), ("78", "skipped")]
)
async def test_they_reach_the_record_however_the_run_ends(rig, code, outcome):
    await rig.serve(before=[[*leave(repository="team/app", link=LINK), code]])
    await rig.fire()

    record = await reaches(rig, outcome)

    assert (record["repository"], record["link"]) == ("team/app", LINK)


async def test_a_held_run_has_them_and_a_later_step_may_change_them(rig, home):
    exits(home, "a", 75)
    await rig.serve(before=[leave(link=LINK)], after=[step("a"), leave(link=f"{LINK}0")])
    await rig.fire()
    assert (await reaches(rig, "unpublished"))["link"] == LINK
    assert "HARNESS_FACTS_FILE" not in (await home.seen("review", 1))["env"]

    exits(home, "a", 0)
    await rig.clock.advance(10)

    assert (await reaches(rig, "success"))["link"] == f"{LINK}0"


async def test_a_mistake_is_named_and_fails_nothing(rig, home):
    await rig.serve(after=[leave(link="file:///etc/passwd")])
    await rig.fire()

    assert "link" not in await reaches(rig, "success")
    assert "$HARNESS_FACTS_FILE is ignored: link must be an http" in home.log("review", 1)


def test_a_file_may_have_a_bom_and_other_fields():
    text = json.dumps({"link": LINK, "findings": [FINDING | {"line": 3}], "other": 1})

    facts = Facts.parse(f"\ufeff{text}\r\n".encode())

    assert facts == Facts.from_json(facts.to_json()) == (None, LINK, [("F1", "open", True)])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ([], "not a JSON object"),
        ({"other": "x" * MAX_FACTS}, "over the limit"),
        ({"repository": "a\x1b[2J"}, "repository must be"),
        ({"link": f"{LINK} --flag"}, "link must be"),
        ({"findings": [FINDING]}, "needs a link"),
        ({"link": LINK, "findings": [FINDING | {"state": ["open"]}]}, "each finding needs"),
    ],
)
def test_what_does_not_fit_is_refused(fields, cause):
    with pytest.raises(ValueError, match=cause):
        Facts.parse(json.dumps(fields).encode())
