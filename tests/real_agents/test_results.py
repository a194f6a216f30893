"""`result_schema` with claude and codex."""

import json

import pytest

from tests.real_agents.model import Call, Say

pytestmark = pytest.mark.parametrize("kind", ["claude-code", "codex"])

SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {"verdict": {"type": "string", "enum": ["ship", "hold"]}},
    "required": ["verdict"],
    "additionalProperties": False,
}
KEYS = {
    "result_schema": "schema.json",
    "after": [["sh", "-c", 'cat "$HARNESS_RESULT_FILE" > "$HOME/answer"']],
}
PROSE = "It looks fine to me."


@pytest.fixture(autouse=True)
def schema(home):
    home.write("schema.json", json.dumps(SCHEMA))


def answer(verdict):
    def reply(request):
        if "StructuredOutput" in request.tools:
            return Call("StructuredOutput", {"verdict": verdict})
        return Say(json.dumps({"verdict": verdict}))

    return reply


def fits_once_asked_again(first):
    def reply(request):
        return answer("ship")(request) if "could not be used" in request.text else first(request)

    return reply


def published(home):
    return json.loads((home.path / "answer").read_text())


@pytest.mark.parametrize("sandbox", [False, True])
async def test_an_answer_that_fits_is_the_result(agents, home, model, kind, sandbox):
    run = await agents.run(kind, answer("ship"), sandbox=sandbox, **KEYS)
    assert (run.outcome, published(home)) == ("success", {"verdict": "ship"})
    assert '"enum": ["ship", "hold"]' in json.dumps(model.requests[0].body)  # so, by its flag
    assert "asked once more" not in run.log


@pytest.mark.parametrize("sandbox", [False, True])
async def test_after_prose_it_is_asked_in_the_same_session(agents, home, model, kind, sandbox):
    reply = fits_once_asked_again(lambda _: Say(PROSE))
    run = await agents.run(kind, then=reply, sandbox=sandbox, **KEYS)
    assert (run.outcome, published(home)) == ("success", {"verdict": "ship"})
    assert PROSE in model.requests[-1].text
    assert "You have already done that" not in model.requests[-1].text
    assert run.record["agent"]["output_tokens"] == 50 * len(model.requests)


async def test_an_answer_outside_the_schema_is_asked_again_too(agents, home, kind):
    run = await agents.run(kind, then=fits_once_asked_again(answer("maybe")), **KEYS)
    if kind == "claude-code":  # it checks and asks by itself, and then gives up
        assert (run.outcome, run.record["cause"]) == ("failed", "bad_result")
        assert run.log.count("does not match required schema") > 1
    else:
        assert (run.outcome, published(home)) == ("success", {"verdict": "ship"})


async def test_two_misfits_fail_the_run(agents, model, kind):
    run = await agents.run(kind, then=Say(PROSE), **KEYS)
    assert (run.outcome, run.error) == ("failed", "the answer does not fit result_schema")
    assert run.log.count("asked once more") == 1
    assert run.record["agent"]["output_tokens"] == 50 * len(model.requests)
