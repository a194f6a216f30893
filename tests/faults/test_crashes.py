"""`kill -9`, and what the next daemon makes of it."""

import asyncio
import json
import math
import random
import sqlite3
import subprocess
from contextlib import closing, suppress
from datetime import datetime
from itertools import pairwise

import httpx
import psutil
import pytest

from harness import load_config
from harness.sources.webhook.sender import signed_delivery
from tests.support.clock import FakeClock
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.ledger import Ledger
from tests.support.processes import is_alive
from tests.support.soak import rounds
from tests.support.tables import LISTEN, job, webhook


async def crash_during_a_run(home, script):
    """Returns the PID that `script` wrote to the file `pid`."""
    home.configure(webhook(), job(argv=["sh", "-c", script]))
    async with daemon_process(home) as daemon:
        await daemon.client.call("trigger", name="review")
        file = home.path / "pid"
        pid = int(await until(lambda: file.exists() and file.read_text().strip()))
        await until(lambda: notes(home, "process"))
        daemon.process.kill()
    assert is_alive(pid)
    return pid


def notes(home, topic):
    with closing(sqlite3.connect(home.paths.state / "state.db")) as database:
        return database.execute("SELECT value FROM notes WHERE topic = ?", [topic]).fetchall()


def execute(home, statement, *values):
    with closing(sqlite3.connect(home.paths.state / "state.db")) as database, database:
        database.execute(statement, values)


@pytest.mark.parametrize(
    "script", ["echo $$ > pid; exec sleep 600", "exec env -i sh -c 'echo $$ > pid; exec sleep 600'"]
)
async def test_the_next_daemon_stops_the_process_and_closes_the_record(rig, home, script):
    pid = await crash_during_a_run(
        home, script.replace("-i sh", f"-i PATH={home.environ['PATH']} sh")
    )
    await rig.start()

    assert not is_alive(pid)
    [record] = await rig.runs()
    assert (record["outcome"], "ended_at" in record) == ("interrupted", False)
    assert (await rig.call("trigger", name="review"))["run_id"] == 2


async def test_a_child_is_found_though_its_leader_is_gone_and_no_pid_was_stored(rig, home):
    child = await crash_during_a_run(home, "sleep 600 & echo $! > pid; wait")
    psutil.Process(child).parent().kill()
    execute(home, "DELETE FROM notes WHERE topic = 'process'")
    await rig.start()
    assert not is_alive(child)


async def test_one_that_ignores_sigterm_is_killed_after_the_grace(rig, home):
    pid = await crash_during_a_run(home, "trap '' TERM; echo $$ > pid; exec sleep 600")
    starting = asyncio.ensure_future(rig.start())

    async def started():
        await rig.clock.advance(1)
        return starting.done()

    await until(started)
    await starting
    assert rig.clock.elapsed >= 10
    await until(lambda: not is_alive(pid))


async def test_a_process_that_has_taken_the_remembered_pid_is_left_alone(rig, home):
    psutil.Process(await crash_during_a_run(home, "echo $$ > pid; exec sleep 600")).kill()
    note = json.loads(notes(home, "process")[0][0])
    note["born"][1] -= 0.01  # the nearest that another process could come
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        execute(
            home,
            "UPDATE notes SET value = ? WHERE topic = 'process'",
            json.dumps(note | {"pid": stranger.pid}),
        )
        await rig.start()
        assert stranger.poll() is None
    assert stranger.returncode == 0


@pytest.mark.soak
@pytest.mark.timeout(900)
async def test_kills_at_random_moments_lose_no_acknowledged_run_and_repeat_nothing(rig, home):
    keep = {"keep_runs": 1_000_000}
    lingers = ["sh", "-c", "echo $$ >> pids; exec sleep 600"]
    home.configure(
        *(LISTEN, webhook(), job("quick", argv=["true"], **keep)),
        job("lingering", argv=lingers, on_overlap="replace", **keep),
        job("clock", argv=["true"], schedule="@every 1s", **keep),
    )
    table, chance = load_config(home.config).sources["webhook.gh"], random.Random(7)
    acknowledged, left_behind, ledgers = [], [], [Ledger("quick"), Ledger("lingering")]

    async def send(http, url):
        answer = (await http.send(signed_delivery(url, "gh", table, b"{}"))).json()
        started = (f for f in answer["firings"] if f["decision"] == "started")
        acknowledged.extend((f["harness"], f["run_id"], answer["event_id"]) for f in started)
        for ledger in ledgers:
            ledger.fired(answer["event_id"])

    async def keep_sending(http, url):
        with suppress(httpx.TransportError):
            while True:
                await send(http, url)
                await asyncio.sleep(chance.uniform(0, 0.06))  # stays within what is kept

    pids = home.write("~/pids", "")
    async with httpx.AsyncClient(trust_env=False, verify=False) as http:
        for _ in range(rounds(4, 200)):
            async with daemon_process(home) as daemon:
                assert not [pid for pid in left_behind if is_alive(pid)]
                senders = asyncio.gather(*(keep_sending(http, daemon.url) for _ in range(3)))
                await asyncio.sleep(chance.uniform(0.05, 0.6))  # the random moment
                daemon.process.kill()
                await senders
            left_behind = [int(pid) for pid in pids.read_text().split()[-3:]]

        rig.clock = FakeClock.at_real_time()
        await rig.start()
        assert not [pid for pid in left_behind if is_alive(pid)]
        # The last event may have been replaced by one whose answer never came.
        await send(http, rig.url)
    for ledger in ledgers:
        await ledger.check(rig.call)
    history = {
        name: await rig.call("runs", name=name, limit=100_000)
        for name in ("quick", "lingering", "clock")
    }
    recorded = {
        (name, run["run_id"], run.get("event_id")) for name in history for run in history[name]
    }
    assert acknowledged
    assert recorded >= set(acknowledged)
    assert len({entry[:2] for entry in acknowledged}) == len(acknowledged)
    # Windows lie whole seconds from the stored one, and each firing needs one of its own.
    phase = datetime.fromisoformat(json.loads(notes(home, "schedule")[0][0])["decided"])
    starts = [datetime.fromisoformat(run["started_at"]) for run in reversed(history["clock"])]
    for earlier, later in pairwise((start - phase).total_seconds() for start in starts):
        assert math.floor(later + 0.001) > math.floor(earlier - 0.1)  # a record lags its decision
