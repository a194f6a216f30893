"""The demo's made-up history, used as a real one is."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta

from harness.daemon.daemon import running
from harness.demo.live import live_demo
from harness.protocol.client import connect
from tests.support.home import until


async def test_stats_trials_and_the_inbox_work_on_it(home):
    with ExitStack() as stack:
        settings = await asyncio.to_thread(stack.enter_context, live_demo())
        settings = replace(settings, environ=settings.environ | {"DEMO_PACE": "0"})
        socket = f"--socket={settings.paths.socket}"
        async with running(settings), connect(settings.paths.socket) as client:
            first = (await client.ops.logs(name="review", run_id=1))["record"]
            age = settings.clock.now() - datetime.fromisoformat(first["started_at"])
            assert age > timedelta(days=13)
            assert "COST PER FIX" in (await home.cli("stats", "review", socket)).stdout

            change = "--set=prompt=Skip minor points. Check the tests."
            report = await home.json("try", "review", "--last=5", change, "--yes", socket)
            totals = {total["name"]: total["changed"]["mean"] for total in report["totals"]}
            assert totals["dismissed_raised_again"] == 0
            assert totals["fixed_found_again"] + totals["dismissed_dropped"] > 0

            retried = await home.cli("retry", "review", socket)
            assert retried.returncode == 0, retried.stderr

            async def approvals():
                held = await client.ops.queue()
                return len(held) == 2 and held

            for firing in await until(approvals):
                await client.ops.approve(firing_id=firing["firing_id"])

            async def is_cleared():
                runs = await client.ops.runs(name="review", limit=500)
                failed = [run for run in runs if run["outcome"] == "failed"]
                assert {run["cause"] for run in failed} == {"auth", "setup", "turn_limit"}
                last = [(await client.ops.runs(name=name))[-1:] for name in ("fix", "nightly")]
                outcomes = [run["outcome"] for runs in last for run in runs]
                return all("succeeded_in" in run for run in failed) and outcomes == ["success"] * 2

            await until(is_cleared)
