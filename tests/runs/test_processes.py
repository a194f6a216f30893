"""A run's process: its terminal, its time limit, its children and its log."""

import time

import pytest

from harness.execution import output
from tests.support.home import until
from tests.support.processes import is_alive
from tests.support.tables import LISTEN, agent, webhook


def shell(script):
    return ["sh", "-c", script]


async def child_pid(home):
    file = home.path / "child"
    return int(await until(lambda: file.exists() and file.read_text().strip()))


async def test_a_one_shot_writes_to_a_terminal_and_has_an_empty_stdin(rig, home):
    await rig.serve(argv=shell("test -t 1 && test -t 2 && ! test -t 0 && cat && printf 'a\\nb'"))
    await rig.fire()

    assert (await rig.ended())["outcome"] == "success"
    assert home.job_file("review", "1.log").read_bytes().split(b"\n")[1:3] == [b"a", b"b"]


async def test_a_run_that_outlives_its_timeout_is_stopped_with_its_children(rig, home):
    await rig.serve(argv=shell("sleep 600 & echo $! > child; wait"), timeout="1s")
    fired_at = time.monotonic()
    await rig.fire()
    child = await child_pid(home)

    assert (await rig.ended())["outcome"] == "timed_out"
    assert time.monotonic() - fired_at >= 1
    assert (await rig.describe())["state"] == "failed"
    await until(lambda: not is_alive(child))


async def test_a_timeout_of_zero_is_none(rig, home):
    home.hold()
    await rig.serve(timeout="0")
    await rig.fire()
    await home.seen("review", 1)
    home.release()
    assert (await rig.ended())["outcome"] == "success"


async def test_a_held_firing_starts_after_a_timeout(rig, home):
    home.hold()
    await rig.serve(timeout="1s")
    await rig.fire()
    assert (await rig.fire())["decision"] == "queued"
    await rig.ended(2)
    assert await rig.outcomes() == ["timed_out", "timed_out"]


async def test_a_run_ends_with_its_process_and_what_it_left_is_stopped_before_the_next(
    rig, home, monkeypatch
):
    monkeypatch.setattr("harness.execution.resolve.STOP_GRACE", 2)
    script = "trap '' TERM; if test -e child; then worker; else sleep 600 & echo $! > child; fi"
    await rig.serve(argv=shell(script), timeout="5s")
    await rig.fire()
    assert (await rig.ended())["outcome"] == "success"
    child = await child_pid(home)
    await rig.fire()
    assert is_alive(child)
    assert (await rig.describe())["state"] == "starting"

    assert (await rig.ended(2))["outcome"] == "success"
    await until(lambda: not is_alive(child))


async def test_a_signal_is_recorded_in_place_of_an_exit_code(rig):
    await rig.serve(argv=shell("kill -SEGV $$"))
    await rig.fire()
    record = await rig.ended()
    assert (record["outcome"], record["signal"], "exit_code" in record) == (
        "failed",
        "SIGSEGV",
        False,
    )


async def test_output_past_the_limit_is_dropped_and_the_log_says_so(rig, home, monkeypatch):
    monkeypatch.setattr(output, "MAX_RUN_LOG", 1000)
    home.write("~/stdout", "x" * 3000)
    await rig.serve()
    await rig.fire()

    assert (await rig.ended())["outcome"] == "success"
    start, kept, note, end = home.log("review", 1).splitlines()
    assert kept == "x" * (1000 - len(start) - 1)
    assert f"{3000 - len(kept):,} bytes of output were left out" in note
    assert end.endswith("success (exit 0)")


@pytest.mark.parametrize(
    ("keys", "script", "error"),
    [
        ({"workdir": "gone"}, None, "gone does not exist or is not a folder"),
        ({"env_file": "gone.env"}, None, "gone.env: No such file or directory"),
        ({"argv": ["./gone"]}, None, "gone was not found or is not executable"),
        ({"argv": ["./script"]}, "echo no shebang\n", "nor a script with a #! line"),
        ({"argv": ["./script"]}, "#!/bin/sh\r\ntrue\r\n", "does the file have CRLF ends?"),
        ({"argv": ["true", "x" * 2_500_000]}, None, "the environment is too long"),
    ],
)
async def test_a_run_that_cannot_start_fails_with_the_reason(rig, home, keys, script, error):
    if script:
        home.write("script", script, mode=0o755)
    await rig.serve(**keys)
    await rig.fire()

    record = await rig.ended()
    assert record["outcome"] == "failed"
    assert record["error"].endswith(error)
    assert error in home.log("review", 1)


async def test_a_run_starts_in_its_workdir_or_else_at_home(rig, home):
    home.write("project/tool", "#!/bin/sh\nexec worker\n", mode=0o755)
    await rig.serve(workdir="project", argv=["./tool"])
    await rig.fire()
    assert (await home.seen("review", 1))["cwd"] == str(home.config.parent / "project")

    await rig.reload(LISTEN, webhook(), agent())
    await rig.fire()
    assert (await home.seen("review", 2))["cwd"] == str(home.path)


async def test_the_prompt_file_is_read_again_at_each_start(rig, home):
    home.write("prompt.md", "\ufeff---\r\nfirst {{trigger_event}} $HOME")
    await rig.start(LISTEN, webhook(), agent(prompt=None, prompt_file="prompt.md"))
    await rig.fire()
    assert (await home.seen("review", 1))["argv"][-2:] == [
        "--",
        "---\r\nfirst {{trigger_event}} $HOME",
    ]
    await rig.ended()

    home.write("prompt.md", "x" * 128 * 1024)
    await rig.fire()
    assert "too long for one argument" in (await rig.ended(2))["error"]

    home.write("prompt.md", longest := "x" * (128 * 1024 - 1))
    await rig.fire()
    assert (await home.seen("review", 3))["argv"][-1] == longest


async def test_no_pager_can_hold_a_run_up(rig, home):
    home.environ["PAGER"] = "less"
    await rig.serve()
    await rig.fire()
    env = (await home.seen("review", 1))["env"]
    assert env["PAGER"] == env["GIT_PAGER"] == "cat"
