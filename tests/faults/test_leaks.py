"""Many runs leave the daemon as it was."""

import asyncio
import gc
import logging
import sys
import threading

import psutil
import pytest

from tests.support.home import until
from tests.support.soak import rounds


def usage():
    process = psutil.Process()
    return (
        process.num_fds(),
        len(asyncio.all_tasks()),
        len(process.children()),
        threading.active_count(),
    )


def blocks():
    gc.collect()
    return sys.getallocatedblocks()


@pytest.mark.soak
@pytest.mark.timeout(900)
async def test_descriptors_tasks_children_and_memory_are_flat_over_many_runs(rig, home, daemon_log):
    daemon_log.set_level(logging.ERROR, logger="harness")  # pytest would keep every line
    await rig.serve({"verify": "bearer"}, argv=["true"], keep_runs=3)
    await rig.deliver(headers={"Authorization": "to open the connection"})
    idle = usage()

    async def run_times(count):
        for _ in range(count):
            # A ledger would grow with each run, so each event is accounted for at once.
            assert (await rig.ended((await rig.fire())["run_id"]))["outcome"] == "success"
        await until(lambda: all(now <= before for now, before in zip(usage(), idle, strict=True)))
        return blocks()

    warm, count = await run_times(120), rounds(200, 10_000)
    # One block kept for each run would show in the long form, and a task or a record in the quick.
    assert await run_times(count) - warm < 1500
    assert len(list(home.job_file("review", "").iterdir())) == 6
