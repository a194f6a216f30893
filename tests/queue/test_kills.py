"""`kill -9` at random moments, while a durable harness has a backlog."""

import asyncio
import random
from collections import Counter
from contextlib import suppress
from itertools import count

import httpx
import pytest

from tests.queue.pulls import KEY
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.ledger import Ledger
from tests.support.soak import rounds
from tests.support.tables import LISTEN, job, webhook

BACKLOG = rounds(20, 500)
NOTE_THE_START = ["sh", "-c", 'echo "$HARNESS_RUN_ID" >> started; sleep 0.1']


@pytest.mark.soak
@pytest.mark.timeout(1800)
async def test_each_acknowledged_event_starts_its_agent_exactly_once(home):
    queue = {"durable": True, "concurrency": 4, "queue_key": KEY, "queue_keep": "all"}
    agent = job(argv=NOTE_THE_START, keep_runs=1_000_000, queue_limit=10_000, **queue)
    home.configure(LISTEN, webhook(), agent)
    chance, numbers, unanswered, ledger = random.Random(7), count(), [], Ledger()

    async def send(daemon):
        """Like a sender that tries again whatever got no answer."""
        number = unanswered.pop() if unanswered else next(numbers)
        try:
            answer = await daemon.fire({"number": number % 7}, id=f"event-{number}")
        except httpx.TransportError:
            unanswered.append(number)
            raise
        assert answer["decision"] in ("fired", "duplicate")
        ledger.fired(f"event-{number}", key=number % 7)

    async def keep_sending(daemon):
        with suppress(httpx.TransportError):
            while True:
                await send(daemon)
                await asyncio.sleep(chance.uniform(0, 0.3))

    async def count_held(daemon):
        return len(await daemon.client.call("queue"))

    for _ in range(rounds(3, 200)):
        async with daemon_process(home) as daemon:
            for _ in range(BACKLOG - await count_held(daemon)):
                await send(daemon)
            senders = asyncio.gather(*(keep_sending(daemon) for _ in range(3)))
            await asyncio.sleep(chance.uniform(0.05, 0.6))  # the random moment
            daemon.process.kill()
            await senders

    async with daemon_process(home) as daemon:

        async def is_idle():
            view = await daemon.client.call("describe", name="review")
            return not (view["running"] or view["held"])

        while unanswered:
            await send(daemon)
        await until(is_idle, timeout=600)
        fates = await ledger.check(daemon.client.call)
        records = await daemon.client.call("runs", name="review", limit=100_000)

    assert {record["outcome"] for record in records} <= {"success", "interrupted"}
    assert fates == {"done": len(ledger.key_of)}
    run_ids = map(int, (home.path / "started").read_text().split())
    started = Counter(home.event("review", run_id)["event_id"] for run_id in run_ids)
    assert started == Counter(ledger.key_of.keys())
