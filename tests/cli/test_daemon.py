"""Starting and stopping a daemon process."""

import logging
import signal
import socket

import pytest

from harness.daemon.operations import COMMANDS
from harness.daemon.shutdown import Shutdown
from harness.log_writer import BackgroundWriter
from tests.support.daemon_process import daemon_process
from tests.support.processes import is_alive
from tests.support.tables import LISTEN, agent, job, webhook


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
async def test_a_signal_shuts_it_down_in_order(rig, home, number):
    home.hold()
    home.configure(webhook(), job())
    async with daemon_process(home) as daemon:
        await daemon.client.call("trigger", name="review")
        pid = (await home.seen("review", 1))["pid"]
        daemon.process.send_signal(number)
        assert await daemon.process.wait() == 0

    assert not is_alive(pid)
    await rig.start()
    assert "ended_at" in await rig.ended()


@pytest.mark.parametrize("detach", [[], ["--detach"]])
async def test_a_second_daemon_says_so_and_leaves_the_first_serving(rig, home, detach):
    await rig.serve()
    second = await home.cli("daemon", *detach, "--socket", home.path / "other.sock")
    assert (second.returncode, "a daemon is already running" in second.stderr) == (1, True)

    elsewhere = {"XDG_STATE_HOME": str(home.path / "other")}
    third = await home.cli("daemon", *detach, "--socket", home.paths.socket, env=elsewhere)
    assert "another daemon is already listening" in third.stderr
    assert (await home.json("daemon", "status"))["webhook_url"] == rig.url


async def test_a_drain_returns_once_the_run_in_flight_has_ended(rig, home):
    home.hold()
    home.configure(LISTEN, webhook(), job())
    async with daemon_process(home) as daemon:
        await daemon.client.call("trigger", name="review")
        stopping = await home.spawn("daemon", "stop", "--drain")
        await stopping.stderr.readuntil(b"draining")
        assert [found["check"] for found in await daemon.client.call("doctor")] == ["draining"]
        home.release()
        assert (await stopping.communicate())[0] == b"The daemon has stopped.\n"
        assert await daemon.process.wait() == 0

    await rig.start()
    assert await rig.outcomes() == ["success"]


async def test_a_daemon_from_before_an_upgrade_is_named_as_the_cause(rig, home, monkeypatch):
    def shutdown_without_options(stopper: Shutdown, /):
        raise AssertionError

    monkeypatch.setattr("harness.daemon.control_server.__version__", "0.1.0")
    monkeypatch.setitem(COMMANDS, "shutdown", shutdown_without_options)
    await rig.serve()
    assert "The daemon is version 0.1.0" in (await home.cli("daemon", "stop", "--drain")).stderr


async def test_a_port_in_use_is_named_and_nothing_starts(home):
    home.configure(LISTEN, job("resident", triggers=None, enabled=True))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        failed = await home.cli("daemon", "--webhook-listen", address)
    assert failed.stderr.startswith(f"harness: cannot listen on {address}: Address already in use")
    assert not list((home.path / "seen").iterdir())


async def test_a_broken_config_stops_a_detached_start_with_its_errors(home):
    home.configure(job())
    failed = await home.cli("daemon", "--detach")
    assert failed.stderr.startswith(f"{home.config}:1: harness.review: triggers:")


async def test_a_stale_socket_never_blocks_a_start_and_another_file_is_never_removed(rig, home):
    home.paths.state.mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(home.paths.socket))
    await rig.serve()
    await rig.stop()

    precious = home.write("notes.txt", "mine")
    assert "cannot create the socket" in (await home.cli("daemon", "--socket", precious)).stderr
    assert precious.read_text() == "mine"


async def test_the_socket_lies_in_the_runtime_folder_if_there_is_one(home):
    home.environ["XDG_RUNTIME_DIR"] = str(home.path)
    assert str(home.path / "harness.sock") in (await home.cli("list")).stderr


async def test_no_value_can_forge_a_line_in_the_log(home):
    home.configure(webhook(), job(argv=["gone\ntime=0 level=INFO msg=forged"]))
    async with daemon_process(home) as daemon:
        await home.cli("trigger", "review", "--wait")
    assert "msg=forged" in daemon.log()
    assert all(line.startswith("time=20") for line in daemon.log().splitlines())


async def test_a_locale_that_is_not_utf8_changes_no_prompt_and_breaks_no_listing(home):
    env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    home.configure(webhook(), agent(prompt="Révise 日本", description="日本"))
    async with daemon_process(home, env=env):
        await home.cli("trigger", "review")
        assert (await home.seen("review", 1))["argv"][-1] == "Révise 日本"
        assert "\\u65e5" in (await home.cli("list", env={"PYTHONIOENCODING": "latin-1"})).stdout


def test_rotated_logs_stay_private(home, monkeypatch):
    monkeypatch.setattr("harness.log_writer.MAX_FILE_BYTES", 20)
    monkeypatch.setattr("harness.log_writer.FLUSH_TIMEOUT", 60)
    for _ in range(20):
        writer = BackgroundWriter(home.paths.daemon_log, logging.Formatter())
        writer.emit(logging.makeLogRecord({"msg": "a line"}))
        writer.close()
    assert [file.stat().st_mode & 0o777 for file in home.paths.state.iterdir()] == [0o600] * 4
