"""`doctor` never says "Nothing to fix" while work is failing or waits for a person."""

import re
import shlex

import pytest

from tests.queue.pulls import send
from tests.support.home import until
from tests.support.tables import LISTEN, job

LATER = [["sh", "-c", "exit 75"]]


async def only_finding(rig):
    [finding] = await until(lambda: rig.call("doctor"))
    return finding


@pytest.mark.parametrize(
    ("keys", "check", "message"),
    [
        ({"approval": True}, "approval_wanted", "1 firing for approval"),
        ({"approval": "result", "after": [["true"]]}, "approval_wanted", "1 result for approval"),
        ({"after": LATER}, "unpublished", "cannot publish 1 result"),
        ({"before": LATER}, "retrying", "1 firing for another try (try_later)"),
        ({"argv": ["false"], "restart": "on-failure"}, "retrying", "another try (exit_status)"),
    ],
)
async def test_it_names_the_cause_and_commands_that_work(rig, home, keys, check, message):
    await rig.serve(**{"argv": ["true"]} | keys)
    await send(rig, "1")
    finding = await only_finding(rig)
    assert finding["check"] == check
    assert message in finding["message"]
    commands = re.findall("`harness (.+?)`", finding["fix"])
    assert commands
    for command in commands:
        assert (await home.cli(*shlex.split(command))).returncode == 0


async def test_the_files_of_an_unpublished_run_are_not_leftovers(rig):
    await rig.serve(argv=["true"], after=LATER)
    await send(rig, "1")
    await rig.ended()
    await rig.reload(LISTEN)
    assert (await only_finding(rig))["check"] == "unpublished"


async def test_a_resident_that_keeps_crashing(rig):
    await rig.start(job(argv=["false"], triggers=None, enabled=True))

    async def is_degraded():
        await rig.clock.advance(1)
        return (await rig.describe())["state"] == "degraded"

    await until(is_degraded)
    assert (await only_finding(rig))["message"] == "keeps crashing"
