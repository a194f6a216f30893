"""From an empty home folder to a first run, and the verbs that need no daemon."""

import os
import plistlib
import shutil
import stat
import subprocess

import pytest
from click.testing import CliRunner

from harness.cli.service import service
from tests.support.home import SECRET, until
from tests.support.tables import job, webhook


async def test_the_readmes_commands_reach_a_first_run(home):
    shutil.rmtree(home.config.parent)
    assert "harness webhook send hello" in (await home.cli("init")).stdout
    started = await home.cli("daemon", "--detach", env={"HARNESS_WEBHOOK_LISTEN": "127.0.0.1:0"})
    try:
        assert started.stdout.startswith("The daemon is running")
        assert (
            await home.cli("webhook", "send", "hello")
        ).stdout == "202 fired: hello started run 1\n"
        assert '"source": "webhook.hello"' in (await home.cli("logs", "hello", "--follow")).stdout
    finally:
        assert (await home.cli("daemon", "stop")).returncode == 0
    assert not home.paths.socket.exists()
    await until(lambda: "msg=stopped" in home.paths.daemon_log.read_text())


async def test_init_makes_a_private_fresh_secret_and_overwrites_nothing(home):
    env_file = home.config.with_name("hooks.env")
    secrets = set()
    for _ in range(2):
        shutil.rmtree(home.config.parent)
        await home.cli("init")
        secrets.add(env_file.read_text())
    assert len(secrets) == 2
    assert stat.S_IMODE(env_file.stat().st_mode) == 0o600

    home.configure("# mine")
    assert (await home.json("init"))["created"] == []
    assert (home.config.read_text(), env_file.read_text() in secrets) == ("# mine", True)


async def test_init_adds_its_secret_to_an_env_file_that_is_there(home):
    env_file = home.config.with_name("hooks.env")
    env_file.write_text("MINE=kept")
    home.config.unlink(missing_ok=True)

    assert (await home.json("init"))["created"] == [str(home.config)]
    assert env_file.read_text().startswith("MINE=kept\nHELLO_SECRET=")
    assert (await home.json("check"))["ok"]


async def test_check_reports_every_error_and_no_secret(home):
    home.configure(webhook(secret=SECRET), job(timeout="soon"))
    checked = await home.cli("check")
    assert (checked.returncode, checked.stdout) == (1, "")
    assert [line.split(": ")[:3] for line in checked.stderr.splitlines()] == [
        [f"{home.config}:1", "webhook.gh", "secret"],
        [f"{home.config}:7", "harness.review", "timeout"],
    ]
    assert SECRET not in checked.stderr
    as_json = await home.json("check")
    assert (as_json["error"], as_json["message"] + "\n") == ("invalid_config", checked.stderr)


async def test_a_flag_beats_its_variable_on_either_side_of_the_verb(home):
    flag, variable = home.write("flag.toml", ""), home.write("variable.toml", "")
    env = {"HARNESS_CONFIG": str(variable)}
    assert (await home.json("--config", flag, "check", env=env))["config"] == str(flag)
    assert (await home.json("check", "--config", flag, env=env))["config"] == str(flag)
    assert (await home.json("check", env=env))["config"] == str(variable)
    assert (await home.json("check", env={"HARNESS_CONFIG": ""}))["config"] == str(home.config)


@pytest.mark.parametrize(
    "env",
    [{"HARNESS_JSON": "perhaps"}, {"HARNESS_LOG_LEVEL": "loud"}, {"HARNESS_SSH_LISTEN": "22"}],
)
async def test_a_bad_variable_is_an_error_that_names_it(home, env):
    failed = await home.cli("daemon", env=env)
    assert failed.returncode == 2
    assert next(iter(env)) in failed.stderr


async def test_failures_are_json_when_json_is_asked_for(home):
    assert (await home.json("list"))["error"] == "no_daemon"
    assert (await home.json("logs"))["error"] == "usage"
    failed = await home.cli("list", env={"HARNESS_JSON": "1"})
    assert (failed.returncode, failed.stdout[:21]) == (1, '{"error": "no_daemon"')


async def test_the_demo_shows_what_each_delivery_became_and_touches_nothing(home):
    before = sorted(home.path.rglob("*"))
    tour = await home.json("demo", env={"HARNESS_WEBHOOK_LISTEN": "127.0.0.1:1"})
    assert [step["status"] for step in tour["steps"]] == [202, 202, 401, 202, 202]
    assert [(run["outcome"], run.get("coalesced")) for run in tour["runs"]] == [
        ("success", None),
        ("skipped", 19),
        ("success", None),
    ]
    printed = await home.cli("demo")
    assert (printed.returncode, "Reviewing pull request #1" in printed.stdout) == (0, True)
    assert sorted(home.path.rglob("*")) == before


async def test_a_demo_that_is_terminated_leaves_no_process_and_no_folder(home):
    (temporary := home.path / "tmp").mkdir()
    demo = await home.spawn("demo", "--print", env={"TMPDIR": str(temporary)})
    log = await until(lambda: next(temporary.glob("*/state/jobs/review/1.log"), None))
    await until(lambda: "stand-in" in log.read_text())
    demo.terminate()
    assert b"Traceback" not in (await demo.communicate())[1]
    assert not list(temporary.iterdir())
    assert str(temporary) not in subprocess.check_output(["ps", "-Awwo", "args"], text=True)


async def test_systemd_accepts_the_unit(home):
    if not (analyze := shutil.which("systemd-analyze")):
        pytest.skip("systemd-analyze is not installed")
    config = home.write('odd $name 100% "quoted".toml', "")
    unit = home.path / ".config/systemd/user/harness.service"
    home.write("~/.config/systemd/user/harness.service", "mine")
    await home.cli("service", "--install", "--config", config)

    assert unit.read_text() == (await home.cli("service", "--config", config)).stdout
    assert f'Environment="PATH={home.environ["PATH"]}"' in unit.read_text()
    assert r'odd $$name 100%% \"quoted\".toml"' in unit.read_text()
    assert unit.with_suffix(".service.bak").read_text() == "mine"
    env = {"PATH": os.defpath, "HOME": str(home.path), "XDG_RUNTIME_DIR": str(home.path)}
    verified = subprocess.run([analyze, "--user", "verify", unit], capture_output=True, env=env)
    assert (verified.returncode, b"harness.service" in verified.stderr) == (0, False), (
        verified.stderr
    )


def test_the_launchd_agent_keeps_the_path_and_config(home, monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setenv("PATH", "/a&b")
    printed = CliRunner().invoke(service, ["--config", str(home.config), "--ssh"])
    agent = plistlib.loads(printed.stdout_bytes)
    assert agent["EnvironmentVariables"]["PATH"] == "/a&b"
    assert agent["StandardErrorPath"].endswith("/Library/Logs/local.harness.daemon.log")
    assert {str(home.config), "--ssh"} <= set(agent["ProgramArguments"])
