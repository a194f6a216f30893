"""The manual's guide to backing up and moving, followed to the letter."""

import asyncio
import re
import shlex
import shutil
import sys
from subprocess import PIPE, STDOUT

from tests.support.daemon_process import daemon_process
from tests.support.examples import ROOT
from tests.support.home import Home, until
from tests.support.tables import LISTEN, job, table, webhook

GUIDE = (ROOT / "docs/operating.md").read_text().partition("\n## Backing up and moving\n")[2]
BACK_UP, RESTORE, GO_ON = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
POLL = 'cat "$HARNESS_POLL_STATE" >> ~/cursors; echo kept > "$HARNESS_POLL_STATE"; cat ~/tickets'
CONFIG = (
    LISTEN + 'enabled = true\nlisten = "127.0.0.1:0"\n',
    webhook(),
    table("poll", "tickets", argv=["sh", "-c", POLL], every="1h"),
    job("review", argv=["sh", "-c", "echo reviewed; test ! -e ~/broken"], durable=True),
    job("triage", argv=["true"], triggers=["poll.tickets"], durable=True),
    job(
        "draft",
        argv=["sh", "-c", "echo a draft > file"],
        triggers=["harness.review"],
        workspace=True,
        approval="result",
        after=[["sh", "-c", 'cat "$HARNESS_WORKSPACE/file" >> ~/published']],
    ),
)


async def follow(home, script):
    launcher = f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m harness "$@"'
    home.write("~/bin/harness", launcher, 0o755)
    environ = home.environ | {"PATH": f"{home.path}/bin:/usr/bin:/bin"}
    shell = await asyncio.create_subprocess_exec(
        "sh", "-ec", script, env=environ, cwd=home.path, stdout=PIPE, stderr=STDOUT
    )
    printed = (await shell.communicate())[0].decode()
    assert shell.returncode == 0, printed
    return printed


async def has_outcomes(ask, name, *outcomes):
    async def reached():
        return [run["outcome"] for run in reversed(await ask(name))] == list(outcomes)

    await until(reached)


async def use_for_a_while(home):
    """Leave a success, an unapproved result, a kept event, a held firing and a poll's memory."""
    home.configure(*CONFIG)
    home.write("~/tickets", '{"id": "old"}\n')
    async with daemon_process(home) as daemon:

        def runs(name):
            return daemon.client.call("runs", name=name)

        await daemon.fire({"number": 1}, id="first")
        await has_outcomes(runs, "draft", "unpublished")
        home.write("~/broken", "")
        await daemon.fire({"number": 2})
        await has_outcomes(runs, "review", "success", "failed")
        await daemon.client.call("pause", name="review")
        await daemon.fire({"number": 3})
        await until(lambda: daemon.client.call("deliveries", source="poll.tickets"))
        await follow(home, BACK_UP)


async def test_an_installation_moves_to_a_home_with_another_path(home):
    old, new = Home(home.path / "old"), Home(home.path / "new")
    await use_for_a_while(old)
    host_key = (old.paths.state / "ssh_host_ed25519_key").read_bytes()
    assert (old.path / "harness.tar").stat().st_mode & 0o077 == 0
    shutil.move(old.path / "harness.tar", new.path)
    shutil.rmtree(old.path)
    shutil.rmtree(new.config.parent)
    new.write("~/tickets", '{"id": "old"}\n{"id": "new"}\n')

    def runs(name):
        return new.json("runs", name)

    try:
        assert "keeps 1 event" in await follow(new, RESTORE)
        await until(lambda: new.json("queue", "triage"))
        assert await runs("triage") == []  # the pause came along
        assert (new.path / "cursors").read_text() == "kept\n"
        assert (new.paths.state / "ssh_host_ed25519_key").read_bytes() == host_key
        assert "reviewed" in (await new.cli("logs", "review", "--run", 1)).stdout
        [result] = await new.json("queue", "draft")

        await follow(new, f"{GO_ON}harness approve {result['firing_id']}\nharness retry review")
        await has_outcomes(runs, "review", "success", "failed", "success", "success")
        numbers = [new.event("review", run)["webhook"]["body"]["number"] for run in (3, 4)]
        assert sorted(numbers) == [2, 3]
        assert [run["event_id"] for run in await runs("triage")] == ["new"]
        assert (new.path / "published").read_text() == "a draft\n"
    finally:
        await new.cli("daemon", "stop", "--all")
