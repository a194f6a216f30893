"""A run ends when it is told to, with all that it started, and no sooner."""

import asyncio
import fcntl
import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import psutil
import pytest

from harness.execution.ending import overrules
from harness.model.errors import Unavailable
from harness.model.records import Outcome
from tests.execution.bench import WAIT_FOR_GO, install, pid_in, shell, shim_of
from tests.residents.tables import resident
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.processes import is_alive
from tests.support.tables import LISTEN, agent, job, webhook

SLEEPER = "sh -c 'echo $$ > child; exec sleep 600'"
RESULT = {"type": "result", "subtype": "success", "total_cost_usd": 0.5, "result": "Done."}


@pytest.mark.parametrize(
    "script",
    [
        f"timeout 600 {SLEEPER}; echo done",
        f"setsid {SLEEPER} & wait",
        f"(setsid env -i PATH=$PATH {SLEEPER} &); sleep 600",
    ],
    ids=["own group", "own session", "orphaned"],
)
async def test_a_timeout_ends_every_descendant(bench, home, script):
    install(home, "timeout", "setsid")
    handle = bench.start(job(argv=shell(script), timeout="1s"))
    child = await pid_in(home, "child")

    assert (await handle.wait()).outcome == "timed_out"
    await bench.executor.close()
    assert not is_alive(child)


HOPPER = """
import fcntl, os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
fcntl.flock(lock := open("lock", "w"), fcntl.LOCK_EX)
if os.fork():
    time.sleep(600)
until = time.monotonic() + 30
while time.monotonic() < until and not os.fork():
    os.setsid()
os._exit(0)
"""


async def test_a_timeout_ends_a_child_that_keeps_forking_into_new_sessions(
    bench, home, monkeypatch
):
    monkeypatch.setattr("harness.execution.resolve.STOP_GRACE", 0.1)
    handle = bench.start(job(argv=[sys.executable, "-IS", "-c", HOPPER], timeout="500ms"))
    assert (await handle.wait()).outcome == "timed_out"
    await bench.executor.close()
    with open(home.path / "lock") as lock:  # each of its processes holds this
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


async def test_one_that_ignores_a_stop_is_killed_after_the_grace(bench, home, monkeypatch):
    monkeypatch.setattr("harness.execution.resolve.STOP_GRACE", 1.5)
    install(home, "setsid")
    handle = bench.start(job(argv=shell(f"(trap '' TERM; setsid {SLEEPER}) & wait")))
    child = await pid_in(home, "child")
    handle.stop(Outcome.REPLACED)
    assert (await handle.wait()).outcome == "replaced"
    assert is_alive(child)

    await bench.executor.close()
    assert not is_alive(child)


async def test_after_a_normal_exit_only_what_called_setsid_is_left(bench, home):
    install(home, "setsid", "timeout")
    stays = SLEEPER.replace("child", "stays")
    handle = bench.start(job(argv=shell(f"timeout 600 {SLEEPER} & setsid {stays} & {WAIT_FOR_GO}")))
    child, staying = await pid_in(home, "child"), await pid_in(home, "stays")
    home.write("~/go", "")
    await handle.wait()
    await bench.executor.close()

    assert (is_alive(child), is_alive(staying)) == (False, True)
    os.kill(staying, signal.SIGKILL)


async def test_a_run_that_exited_in_time_is_not_timed_out_however_late_it_is_seen(bench, home):
    handle = bench.start(job(argv=shell(WAIT_FOR_GO), timeout="1s"))
    shim = await shim_of(handle)
    shim.suspend()
    home.write("~/go", "")
    await until(lambda: not is_alive(handle.pid))
    await asyncio.sleep(1)  # the timeout passes
    shim.resume()
    assert (await handle.wait()).outcome == "success"


@pytest.fixture
def short_silence(monkeypatch):
    monkeypatch.setattr("harness.execution.resolve.SILENCE_SECONDS", 0.1)


async def printing(bench, home, *messages):
    """An agent that has printed these, and hangs."""
    home.hold()
    home.write("~/stdout", "".join(f"{json.dumps(message)}\n" for message in messages))
    handle = bench.start(agent())
    await until(lambda: b'"result"' in handle.output.scrollback)
    return handle


@pytest.mark.parametrize(("is_error", "outcome"), [(False, "success"), (True, "failed")])
@pytest.mark.usefixtures("short_silence")
async def test_an_agent_that_hangs_after_its_result_ends_as_it_said(bench, home, is_error, outcome):
    handle = await printing(bench, home, RESULT | {"is_error": is_error})

    ending = await handle.wait()
    assert (ending.outcome, ending.signal, ending.report.cost_usd) == (outcome, "SIGTERM", 0.5)
    assert bench.lines()[-1] == "the agent has been silent for 0.1 s since its result"


@pytest.mark.usefixtures("short_silence")
async def test_an_agent_with_a_background_task_may_be_silent(bench, home):
    handle = await printing(bench, home, {"type": "system", "subtype": "task_started"}, RESULT)
    await asyncio.sleep(0.4)  # several times the silence that is allowed
    home.release()
    assert (await handle.wait()).code == 0


async def test_a_daemon_that_reads_nothing_holds_up_no_run_and_loses_no_output(bench, home):
    handle = bench.start(job(argv=shell("head -c 9000000 /dev/zero; touch done")))
    while not (home.path / "done").exists():
        time.sleep(0.01)
    await handle.wait()

    log = handle.output.path.read_bytes()
    assert (log.count(0), handle.output.size) == (9_000_000, len(log))
    assert handle.output.scrollback.endswith(b"success (exit 0)\n")


async def test_a_paste_waits_for_a_program_that_is_slow_to_read(rig, home):
    script = f"stty raw -echo; touch up; {WAIT_FOR_GO}; head -c 1000000 > pasted"
    await rig.start(resident(script=script, restart="no"))
    await until(lambda: (home.path / "up").exists())
    paste = os.urandom(500_000).hex().encode()
    rig.daemon.engine.handle("bot", None).type(paste)
    home.write("~/go", "")

    await rig.reaches("stopped", "bot")
    assert (home.path / "pasted").read_bytes() == paste


async def test_a_run_whose_shim_is_killed_fails_and_is_stopped(bench, home):
    handle = bench.start(job(argv=shell(f"{SLEEPER} & wait")))
    child = await pid_in(home, "child")
    (await shim_of(handle)).kill()

    ending = await handle.wait()
    assert (ending.outcome, ending.error) == ("failed", "the run's shim died")
    assert not is_alive(child)
    assert home.log("review", 1).endswith("run 1 ended: failed (the run's shim died)\n")


async def test_a_run_that_suspends_its_shim_still_times_out(bench, monkeypatch):
    monkeypatch.setattr("harness.execution.handle.RESUME_EVERY", 0.1)
    ending = await bench.run(job(argv=shell("kill -STOP $PPID; sleep 600"), timeout="200ms"))
    assert ending.outcome == "timed_out"


async def test_a_run_whose_shim_is_stuck_is_still_stopped(bench, home, monkeypatch, daemon_log):
    monkeypatch.setattr("harness.execution.handle.STOP_DEADLINE", 0)
    handle = bench.start(job(argv=shell(f"{SLEEPER} & wait")))
    child = await pid_in(home, "child")
    (shim := await shim_of(handle)).suspend()
    try:
        handle.stop(Outcome.CANCELLED)
        assert (await handle.wait()).outcome == "cancelled"
        assert not is_alive(child)
    finally:
        shim.kill()
    assert "a shim is stuck" in daemon_log.text


async def test_a_fork_server_that_dies_is_replaced_and_takes_no_run_with_it(bench, home):
    first = bench.start(job(argv=shell(WAIT_FOR_GO)))
    shim = await shim_of(first)
    server = shim.parent()
    await until(lambda: len(server.children()) > 1)  # one is forked ahead
    for process in (doomed := {server, *server.children()} - {shim}):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    await until(lambda: not any(is_alive(process.pid) for process in doomed))

    assert (await bench.run(job(argv=["true"]), 2)).outcome == "success"
    home.write("~/go", "")
    assert (await first.wait()).outcome == "success"


async def test_a_start_waits_for_descriptors(bench, home):
    home.write("run.env", "WORD=found\n")
    await bench.run(job(argv=["true"]), 2)
    plan = bench.plan(job(argv=shell("echo $WORD"), env_file="run.env"))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as shortage:
        shortage.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        handle = bench.executor.start(plan)

    assert (await handle.wait()).outcome == "success"
    assert home.log("review", 1).startswith("found\n")


async def test_nothing_starts_if_its_record_cannot_be_made_to_last(bench, home):
    ready = asyncio.Future()
    handle = bench.start(job(argv=["touch", "ran"]), ready=ready)
    ready.set_exception(Unavailable("the disk is full"))

    ending = await handle.wait()
    assert (ending.error, ending.agent_started) == ("the disk is full", False)
    assert not (home.path / "ran").exists()


async def test_a_process_inherits_no_descriptor_ignored_signal_or_nesting_marker(bench, home):
    home.environ["CLAUDECODE"] = "1"
    script = 'echo "${CLAUDECODE-unset}"; ls -m /proc/self/fd; cat /dev/zero | head -c 0'
    await bench.run(job(argv=shell(script)))
    assert bench.lines() == ["unset", "0, 1, 2, 3"]  # the last is that of ls itself


def test_a_late_signal_about_one_step_does_not_swallow_the_next_ones_exit():
    program = """if True:
        import os
        from harness.execution.loop import Loop
        from harness.execution.step_process import StepProcess
        from harness.execution.terminal import Command, Terminal

        def exited(script):
            command = Command(["sh", "-c", script], "/", {})
            child = StepProcess(command, loop, Terminal(loop), print, stop_grace=10)
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
            return child

        loop = Loop()
        exited("sleep 0.05").wait()
        second = exited("exit 7")
        loop.sleep(0)
        exit(second.has_exited() and second.wait())
    """
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 7


async def test_each_run_gets_a_new_shim_that_was_forked_ahead(bench, home):
    first = bench.start(job(argv=shell(WAIT_FOR_GO)))
    shim = await shim_of(first)

    def later_shims():
        others = set(shim.parent().children()) - {shim}
        return {other.pid for other in others if other.create_time() >= shim.create_time()}

    forked_ahead = await until(later_shims)
    home.write("~/go", "")
    await first.wait()
    await until(lambda: not is_alive(shim.pid))

    await bench.run(job(argv=shell("echo $PPID")), 2)
    assert int(bench.printed(2)[0]) in forked_ahead


@pytest.mark.parametrize(
    ("earlier", "new", "decides"),
    [
        (None, Outcome.TIMED_OUT, True),
        (Outcome.REPLACED, Outcome.CANCELLED, True),
        (Outcome.REPLACED, Outcome.INTERRUPTED, True),
        (Outcome.REPLACED, Outcome.TIMED_OUT, False),
        (Outcome.TIMED_OUT, Outcome.CANCELLED, False),
        (Outcome.CANCELLED, Outcome.REPLACED, False),
    ],
)
def test_the_first_stop_decides_unless_it_was_a_replacement(earlier, new, decides):
    assert overrules(new, earlier) is decides


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT"])
async def test_a_run_does_not_ignore_the_signals_that_its_daemon_was_told_to(home, name):
    def ignore():
        signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_IGN)

    home.configure(LISTEN, webhook(), job(argv=shell(f"ulimit -c 0; kill -{name} $$")))
    async with daemon_process(home, preexec_fn=ignore) as daemon:
        await daemon.fire()
        await until(lambda: "run finished" in daemon.log())
    assert f"SIG{name}" in home.log("review", 1)
