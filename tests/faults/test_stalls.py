"""Hundreds of clients that connect and then say nothing useful."""

from contextlib import AsyncExitStack

import pytest

from tests.support.ledger import Ledger
from tests.support.soak import rounds
from tests.support.tables import LISTEN, job, webhook
from tests.support.tls import tls_listener
from tests.support.wire import wire

SSH = 'enabled = true\nlisten = "127.0.0.1:0"\n'
PART_OF_A_CLIENT_HELLO = b"\x16\x03\x01\x02\x00\x01"


@pytest.mark.soak
@pytest.mark.parametrize("tls", [False, True], ids=["http", "tls"])
async def test_stalled_clients_on_every_door_do_not_keep_a_good_delivery_out(rig, home, tls):
    await rig.start((tls_listener(home) if tls else LISTEN) + SSH, webhook(), job())
    listeners = [
        (rig.url, PART_OF_A_CLIENT_HELLO if tls else b"POST /hooks/gh HTTP/1.1\r\nHo"),
        (rig.daemon.status()["ssh_listen"], b"SSH-2.0-"),
        (home.paths.socket, b"\x00\x00"),
    ]
    async with AsyncExitStack() as stack:
        for _ in range(rounds(200, 900)):
            for address, opening in listeners:
                await stack.enter_async_context(wire(address, opening))
        assert (await rig.fire(id="good"))["decision"] == "started"
        assert (await home.json("runs", "review"))[0]["run_id"] == 1
    ledger = Ledger()
    ledger.fired("good")
    await ledger.check(rig.call)
