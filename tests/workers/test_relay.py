"""A run on a worker has its relay there, with the worker's own key."""

import pytest

from tests.relay.agent import KEY, relayed
from tests.relay.provider import Provider
from tests.support.home import until

pytestmark = pytest.mark.xdist_group("temporal")


async def test_its_cost_is_live_and_at_the_daemons_prices(site, rig):
    async def cost():
        return (await rig.runs())[0].get("agent", {}).get("cost_usd")

    with Provider() as provider:
        script = "status; until test -e go; do echo waiting; sleep 0.1; done; status; status"
        table = relayed(site.a, provider, script, runs_on="builders", max_cost_per_run=1.5)
        prices = "[daemon.model_prices.claude-haiku-4-5]\ninput = 10\noutput = 0"
        await site.start(prices, workers="", harness=lambda **_: table)
        await site.a.work_apart()
        await site.reach(a="ready")
        await rig.fire()
        assert await until(cost) == 1
        site.a.write("~/work/go", "")
        record = await rig.ended()

    assert (record["agent"]["cost_usd"], record["agent"]["models"]) == (2, ["claude-haiku-4-5"])
    assert [request.headers["x-api-key"] for request in provider.requests] == [KEY] * 2
