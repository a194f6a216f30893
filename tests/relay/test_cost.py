"""What a relayed run is charged, however it ends, and how its budgets hold."""

import json

import psutil
import pytest

from harness.model.records import Outcome
from tests.cockpit.driver import open_cockpit
from tests.execution.bench import shell, shim_of
from tests.relay.agent import FUNCTIONS, KEY, relayed
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.processes import is_alive
from tests.support.tables import LISTEN, webhook

ONE_CALL = {
    "cost_usd": 0.15,
    "input_tokens": 100_000,
    "output_tokens": 10_000,
    "models": ["claude-haiku-4-5"],
}
UNTIL_REFUSED = 'while test "$(status)" = 200; do :; done'
ESTIMATED = "relay: an answer was cut short or gave no usage, so its cost is estimated"


def prints(**message):
    return f"echo '{json.dumps(message)}'"


def relay_of(shim):
    return next(child for child in shim.children() if "relay" in str(child.cmdline()[3:4]))


@pytest.mark.parametrize("claimed", [0, 500])
async def test_a_forged_result_changes_no_cost(rig, home, provider, claimed):
    forged = prints(type="result", total_cost_usd=claimed, usage={"input_tokens": 1})
    await rig.start(LISTEN, webhook(), relayed(home, provider, f"status; {forged}"))
    await rig.fire()
    assert (await rig.ended())["agent"] == ONE_CALL
    assert (await rig.describe())["cost_24h_usd"] == 0.15


async def test_calls_from_other_steps_count_even_if_the_agent_never_starts(rig, home, provider):
    setup = [shell(f"{FUNCTIONS} status; exit 1")]
    await rig.start(LISTEN, webhook(), relayed(home, provider, "", workspace_setup=setup))
    await rig.fire()
    assert (await rig.ended())["agent"] == ONE_CALL


async def test_the_cost_shows_in_the_cockpit_while_the_run_goes_on(rig, home, provider):
    script = "status; wait_for more; status; wait_for end"
    await rig.start(LISTEN, webhook(), relayed(home, provider, script))
    async with open_cockpit(rig) as cockpit:
        await rig.fire()
        await cockpit.wait_for("$0.15")
        home.write("~/work/more", "")
        await cockpit.wait_for("$0.30")
    [run] = await rig.runs()
    assert (run["outcome"], run["agent"]["cost_usd"]) == ("running", 0.3)


async def test_an_answer_is_read_to_its_end_after_the_agent_has_gone(bench, home, provider):
    provider.goes_on.clear()
    handle = bench.start(relayed(home, provider, "ask > answer & wait_for go"))
    await until(lambda: provider.requests)
    sandbox = handle.pid
    home.write("~/work/go", "")
    await until(lambda: not is_alive(sandbox))
    provider.goes_on.set()
    assert (await handle.wait()).spend == ONE_CALL


async def test_an_answer_that_the_provider_cuts_is_estimated(bench, home, provider):
    provider.cut_after = 3
    ending = await bench.run(relayed(home, provider, "status"))
    assert (ending.spend["input_tokens"], ending.spend["output_tokens"]) == (100_000, 10)
    assert ESTIMATED in bench.lines()


async def test_a_stop_cuts_an_open_answer_and_estimates_it(bench, home, provider):
    provider.goes_on.clear()
    handle = bench.start(relayed(home, provider, "ask"))
    await until(lambda: b"message_start" in handle.output.scrollback)
    relay = relay_of(await shim_of(handle))
    handle.stop(Outcome.CANCELLED)
    assert 0.1 < (await handle.wait()).spend["cost_usd"] < 0.15
    assert ESTIMATED in bench.lines()
    await until(lambda: not is_alive(relay.pid))


async def test_a_ninth_call_waits_and_is_then_refused_at_the_cap(bench, home, provider):
    provider.goes_on.clear()
    script = """
        for n in 1 2 3 4 5 6 7 8; do status & done; wait_for go
        status -v 2> ninth & until grep -qs '^> POST' ninth; do sleep 0.01; done; echo sent; wait
    """
    handle = bench.start(relayed(home, provider, script, max_cost_per_run=0.1))
    await until(lambda: len(provider.requests) == 8)
    home.write("~/work/go", "")
    await until(lambda: b"sent" in handle.output.scrollback)
    provider.goes_on.set()
    assert (await handle.wait()).spend["cost_usd"] == 1.2
    assert sorted(bench.printed()) == [*["200"] * 8, "402", "sent"]


async def test_the_cap_ends_a_run_and_is_no_usage_limit(rig, home, provider):
    limited = prints(type="result", is_error=True, api_error_status=429)
    table = relayed(
        home, provider, f"{UNTIL_REFUSED}; {limited}", max_cost_per_run=0.3, durable=True
    )
    await rig.start(LISTEN, webhook(), table)
    await rig.fire()
    record = await rig.ended()
    assert (record["outcome"], record["error"]) == (
        "failed",
        "the agent reached its spending limit",
    )
    assert (record["agent"]["cost_usd"], await rig.call("queue")) == (0.3, [])


async def test_a_run_with_no_cap_may_spend_what_is_left_of_the_day(rig, home, provider):
    script = f"test $HARNESS_RUN_ID = 2 && {UNTIL_REFUSED}; status"
    await rig.start(LISTEN, webhook(), relayed(home, provider, script, max_cost_per_day=0.4))
    for run_id, cost in ((1, 0.15), (2, 0.3)):
        await rig.fire()
        assert (await rig.ended(run_id))["agent"]["cost_usd"] == cost
    assert (await rig.fire())["decision"] == "skipped"
    manual = await rig.call("trigger", name="review")
    assert (await rig.ended(manual["run_id"]))["agent"]["cost_usd"] == 0.15


async def test_a_daily_budget_that_nothing_could_count_fails_the_run(bench, home, provider):
    ending = await bench.run(relayed(home, provider, "", harness="codex", max_cost_per_day=5))
    assert ending.error == (
        "max_cost_per_run or max_cost_per_day needs the relay, which cannot be used, "
        "as env_file has no CODEX_API_KEY"
    )


@pytest.mark.parametrize("kind", ["codex", "gemini", "opencode", "claude-code"])
async def test_an_operators_cap_that_nothing_could_keep_fails_the_run(bench, home, provider, kind):
    no_key = {"ANTHROPIC_API_KEY": ""}
    table = relayed(home, provider, "", env=no_key, harness=kind, max_cost_per_run=5)
    ending = await bench.run(table, has_own_cap=True)
    assert ("needs the relay" in (ending.error or "")) == (kind != "claude-code")
    assert (await bench.run(table, 2)).outcome == "success"


@pytest.mark.parametrize(("own", "outcome"), [({}, "success"), ({"max_cost_per_run": 2}, "failed")])
async def test_a_run_goes_without_only_a_recipes_cap(rig, home, provider, own, outcome):
    home.write("capped/recipe.toml", "max_cost_per_run = 2")
    table = relayed(home, provider, "", harness="codex", recipe="./capped", **own)
    await rig.start(LISTEN, webhook(), table)
    await rig.fire()
    assert (await rig.ended(1))["outcome"] == outcome


@pytest.mark.parametrize("kind", ["codex", "gemini"])
def test_budgets_need_no_report_of_the_agents_own(home, provider, kind):
    money = {"harness": kind, "max_cost_per_run": 1, "max_cost_per_day": 5}
    assert not home.load(webhook(), relayed(home, provider, "", **money)).warnings
    with pytest.raises(Exception, match="reports no cost; use max_runs_per_day, or the sandbox"):
        home.load(webhook(), relayed(home, provider, "", relay=False, **money))


async def test_an_unknown_model_has_the_highest_price_until_it_is_given_one(rig, home, provider):
    table = relayed(home, provider, "MODEL=team-model status")
    await rig.start(LISTEN, webhook(), table)
    await rig.fire()
    assert (await rig.ended())["agent"]["cost_usd"] >= 2.25
    assert "relay: no price is known for team-model, so" in home.log("review", 1)

    await rig.reload(
        LISTEN, webhook(), table, "[daemon.model_prices.team-model]\ninput=2\noutput=8"
    )
    await rig.fire()
    assert (await rig.ended(2))["agent"] == ONE_CALL | {"cost_usd": 0.28, "models": ["team-model"]}


@pytest.mark.parametrize("victim", ["shim", "relay"])
async def test_a_run_keeps_its_cost_when_a_process_is_killed(bench, home, provider, victim):
    handle = bench.start(relayed(home, provider, "status; wait_for go; status"))
    await until(lambda: handle.spend)
    relay = relay_of(shim := await shim_of(handle))
    (shim if victim == "shim" else relay).kill()
    await until(lambda: not is_alive(relay.pid))
    home.write("~/work/go", "")
    ending = await handle.wait()
    assert (ending.outcome, ending.spend) == ("failed", ONE_CALL)


@pytest.mark.parametrize(("durable", "outcome"), [(True, "success"), (False, "interrupted")])
async def test_it_goes_on_counting_while_the_daemon_is_dead(home, provider, durable, outcome):
    script = "touch began; wait_for go; status; touch called; wait_for end"
    home.configure(LISTEN, webhook(), relayed(home, provider, script, durable=durable))
    async with daemon_process(home) as daemon:
        await daemon.fire()
        await until((home.path / "work/began").exists)
        psutil.Process(daemon.process.pid).kill()
    home.write("~/work/go", "")
    await until((home.path / "work/called").exists)

    async with daemon_process(home) as daemon:

        async def ended():
            [run] = await daemon.client.call("runs", name="review")
            return run if run["outcome"] != "running" else None

        home.write("~/work/end", "")
        record = await until(ended)
    assert (record["outcome"], record["agent"]) == (outcome, ONE_CALL)
    assert provider.requests[0].headers["x-api-key"] == KEY
