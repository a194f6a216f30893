"""The config that `harness init` writes loses nothing from a sender that never resends."""

import shutil

from harness.model.units import Address


async def test_it_accepts_a_burst_and_a_large_body(rig, home):
    shutil.rmtree(home.config.parent)
    await home.cli("init")
    await rig.start(webhook_listen=Address("127.0.0.1", 0))
    await rig.call("pause")
    for body in (*({"number": number} for number in range(80)), {"text": "x" * 1_200_000}):
        assert (await rig.fire(body, name="hello"))["decision"] == "queued"
    await rig.restart(webhook_listen=Address("127.0.0.1", 0))
    assert len(await rig.call("queue")) == 81
