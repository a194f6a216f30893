"""A trial of a harness that runs on a worker."""

import pytest

from tests.support.publishing import step, told
from tests.trials.trying import outcomes, refusal, tried

pytestmark = pytest.mark.xdist_group("temporal")


async def test_it_runs_on_the_pool_unless_it_needs_what_before_steps_made(site, rig):
    await site.start(workers="a", after=[step("a")])
    await rig.fire()
    await rig.ended()
    trial = await tried(rig, changes={"argv": ["worker", "-n"]})
    assert (outcomes(trial), trial["changed"][0]["worker"]) == (["success"], "a")
    seen = await site.a.seen("review@1", 1)
    assert (seen["argv"], seen["env"]["HARNESS_TRIAL"]) == (["worker", "-n"], "1")
    assert told(site.a) == ["a 1 success"]
    assert "run 1 of review was on a" in await refusal(rig, changes={"before": [["true"]]})
