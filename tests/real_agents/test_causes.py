"""Each agent's failures get the cause that an operator can act on."""

import pytest

from tests.real_agents.model import Refuse, shell

BAD_KEY = {
    "claude-code": Refuse(401, "invalid x-api-key", {"x-should-retry": "false"}),
    "codex": Refuse(401, "Incorrect API key provided"),
    "gemini": Refuse(400, "API key not valid. Please pass a valid API key."),
    "opencode": Refuse(401, "invalid x-api-key"),
}
LOW_BALANCE = Refuse(400, "Your credit balance is too low to access the Anthropic API.")
NO_CREDIT = {"claude-code": LOW_BALANCE, "codex": Refuse(402), "opencode": LOW_BALANCE}


@pytest.mark.parametrize("kind", BAD_KEY)
async def test_a_refused_key(agents, kind):
    run = await agents.run(kind, then=BAD_KEY[kind])
    assert (run.outcome, run.record["cause"]) == ("failed", "auth")


@pytest.mark.parametrize("kind", NO_CREDIT)
async def test_an_account_with_no_credit(agents, kind):
    run = await agents.run(kind, then=NO_CREDIT[kind])
    assert (run.outcome, run.record["cause"]) == ("failed", "credit")


async def test_running_out_of_turns(agents):
    run = await agents.run("claude-code", then=shell("true"), max_turns=2)
    assert (run.outcome, run.record["cause"]) == ("failed", "turn_limit")
