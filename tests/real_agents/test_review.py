"""The review recipe, from `harness add` to a merge, with claude and with codex."""

import json
import re

import pytest

from tests.forges.review.story import READ_ANSWER, Story
from tests.real_agents.model import Call, Say, shell


def repeat_the_commit_message(request):
    if not request.tool_results:
        return shell(READ_ANSWER)(request)
    answer = re.search(r'\{"summary".*\}', request.tool_results[0])[0]
    if "StructuredOutput" in request.tools:
        return Call("StructuredOutput", json.loads(answer))
    return Say(answer)


@pytest.mark.timeout(400)
@pytest.mark.parametrize(
    ("kind", "flags"),
    [("claude-code", ["--hook-url=http://127.0.0.1:8484"]), ("codex", [])],
    ids=["claude by webhook", "codex by poll"],
)
async def test_a_pull_requests_life(agents, home, model, gitea, kind, flags):
    model.script(then=repeat_the_commit_message)

    await Story(home, gitea).tell(f"--agent={kind}", *flags, env=agents.variables(kind))

    first, last = model.requests[0], model.requests[-1]
    assert "+bad()" in first.text
    assert "F1 is fixed" in last.text
    assert "F2 is dismissed" in last.text
    assert '"enum": ["blocker", "major", "minor"]' in json.dumps(first.body)
