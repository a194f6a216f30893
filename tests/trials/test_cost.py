"""What a trial is said to cost and to touch, and what bounds it."""

import json

import pytest

from harness.config.overrides import override, prompt_key
from harness.trials.report import build_report
from tests.queue.pulls import KEY
from tests.support.notices import NOTIFY, notices
from tests.support.tables import LISTEN, agent, job, webhook
from tests.trials.trying import costs, ended, history, outcomes, refusal, start, tried


async def paid_history(rig, count, **keys):
    costs(rig.home, 0.25)
    await rig.start(LISTEN, webhook(), agent(**keys))
    await history(rig, count)


async def plan(rig, **request):
    return await rig.call("start_trial", name="review", dry_run=True, **request)


def cap_of(seen):
    return float(seen["argv"][seen["argv"].index("--max-budget-usd") + 1])


async def test_the_estimate_is_from_the_originals(rig, home):
    await paid_history(rig, 1, max_cost_per_run=2.0, max_cost_per_day=5.0)
    costs(home, 0.75)
    await history(rig, 1)
    found = await plan(rig, changes={"model": "other"}, repeat=3)
    assert (found["runs"], found["estimate_usd"], found["most_usd"]) == (12, 6, 24)
    price, budget = found["notes"]
    assert price.startswith("Another model may cost")
    assert budget.startswith("Only $4.00 of the daily budget is left")
    found = await plan(rig, run_ids=[1], max_cost=1.0)
    assert (found["estimate_usd"], found["most_usd"], found["notes"]) == (0.25, 1, [])
    assert await rig.call("trials") == []


async def test_max_cost_lowers_the_cap_of_each_run_and_stops_short(rig, home):
    await paid_history(rig, 4, concurrency=4)
    trial = await tried(rig, max_cost=0.6)
    assert outcomes(trial) == ["success", "success", "budget", "budget"]
    assert [cap_of(await home.seen("review@1", n)) for n in (1, 2)] == [0.6, 0.35]
    assert (trial["state"], trial["cost_usd"]) == ("stopped", 0.5)
    assert "cut short by --max-cost $0.60" in build_report(trial).notes[0]


async def test_runs_overlap_only_while_max_cost_covers_their_caps(rig, home):
    await paid_history(rig, 4, concurrency=9, max_cost_per_run=0.5)
    home.hold()
    await start(rig, max_cost=1.2)
    assert len(await rig.runs("review@1")) == 2
    home.release()
    assert outcomes(await ended(rig)) == ["success"] * 4


async def test_a_cost_that_is_unknown_ends_a_trial_with_max_cost(rig, home):
    await paid_history(rig, 2)
    home.write("~/stdout", "died\n")
    home.write("~/exit", "1")
    assert outcomes(await tried(rig, max_cost=5.0)) == ["failed", "budget"]


@pytest.mark.parametrize("key", ["max_cost_per_day", "max_runs_per_day"])
async def test_the_daily_budgets_count_it(rig, key):
    await paid_history(rig, 2, **{key: 0.75 if "cost" in key else 3})
    assert outcomes(await tried(rig, changes={key: 99})) == ["success", "budget"]
    view = await rig.describe()
    assert (view["over_budget"], view["cost_24h_usd"], view["total_cost_usd"]) == (True, 0.75, 0.5)
    assert "has reached its daily budget" in await refusal(rig)


async def test_the_budget_of_the_daemon_counts_it_and_says_when_it_is_spent(rig, home):
    costs(home, 0.25)
    await rig.start(LISTEN, NOTIFY + "max_cost_per_day = 0.75", webhook(), agent())
    await history(rig, 2)
    assert outcomes(await tried(rig)) == ["success", "budget"]
    assert [notice["message"] for notice in await notices(home, 1)] == [
        "review has reached its budget"
    ]


BOXED = {"sandbox": True, "workspace": True}


@pytest.mark.parametrize(
    ("changes", "risk"),
    [
        ({}, "no sandbox"),
        (BOXED | {"before": [["harness", "forge", "checkout"]]}, None),
        (BOXED | {"before": [["./prepare.sh"]]}, "prepare.sh runs"),
        (BOXED | {"sandbox_write": "/srv/cache"}, "can write to /srv/cache"),
        (BOXED | {"sandbox_hosts": ["example.org"]}, "can reach example.org"),
        ({"sandbox": True, "workdir": "/srv/app"}, "can write to /srv/app"),
    ],
)
async def test_it_says_how_it_could_still_have_effects(rig, changes, risk):
    await rig.start(LISTEN, webhook(), job())
    await history(rig, 1)
    risks = (await plan(rig, changes=changes))["risks"]
    assert [risk in found for found in risks] == ([True] if risk else [])
    assert "no sandbox" in str((await plan(rig, changes=changes, repeat=2))["risks"])


@pytest.mark.parametrize(
    ("keys", "text", "key", "note"),
    [
        ({}, "Shorter.", "prompt", None),
        ({}, "See {{trigger_event.source}}", "prompt_template", None),
        (
            {"prompt": None, "prompt_template": "{{context}}"},
            "A.",
            "prompt_template",
            "{{context}}",
        ),
    ],
)
async def test_a_prompt_takes_the_place_of_the_one_in_force(rig, keys, text, key, note):
    await paid_history(rig, 1, before=[["true"]], **keys)
    found = await plan(rig, prompt=text, prompt_name="new.md")
    assert found["changes"] == {key: f"new.md ({len(text)} characters)"}
    assert [note in each for each in found["notes"]] == ([True] if note else [])


@pytest.mark.parametrize(("recipe", "is_task"), [("review", False), ("nightly", True)])
def test_a_prompt_replaces_that_of_a_recipe_or_else_its_task(home, recipe, is_task):
    keys = {"schedule": "0 0 * * *"} if is_task else {"queue_key": KEY, "prompt": None}
    config = home.load(webhook(), agent(recipe=recipe, **{"prompt": "Old."} | keys))
    changes = {prompt_key(config, "review", "New."): "New.", "harness": "codex"}
    unchanged, changed, _ = override(config, "review", changes)
    prompt = changed.prompt or changed.prompt_template.render(None, "").text
    assert ("New." in prompt, "Old." in prompt, prompt != "New.") == (True, False, is_task)
    assert (changed.harness, changed.before) == ("codex", unchanged.before)


async def test_a_run_that_could_not_log_in_is_not_tried_and_does_not_lower_the_estimate(rig, home):
    await rig.start(LISTEN, webhook(), agent())
    costs(home, 0.5)
    await history(rig, 1)
    refused = {"type": "result", "is_error": True, "api_error_status": 401, "total_cost_usd": 0}
    home.write("~/stdout", json.dumps(refused) + "\n")
    await history(rig, 1)

    plan = await rig.call("start_trial", name="review", dry_run=True)

    assert (plan["run_ids"], plan["estimate_usd"]) == ([1], 0.5)
