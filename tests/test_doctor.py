"""`harness doctor`: each finding, and the fix that it names."""

import os
import re
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import harness
from harness.daemon.doctor.diagnose import diagnose_stopped
from harness.daemon.settings import Settings
from harness.model.workers import LinkProblem
from tests.channels.line import BEARER, TOKEN, channel, listener, reaches
from tests.channels.scripted import ScriptedServer, response
from tests.support.tables import LISTEN, agent, job, webhook
from tests.support.tls import tls_listener

SOUND = (LISTEN, webhook(), job())
OPEN = LISTEN.replace("127.0.0.1", "0.0.0.0")
TEMPLATE = {"prompt": None, "prompt_template": "Review {{trigger_event.payload.number}}."}


@pytest.fixture
def examine(home, monkeypatch):
    """The findings on a config with no daemon, for a user who is not root."""
    monkeypatch.setattr(os, "geteuid", lambda: 1000)

    def examine(*config):
        home.configure(*config)
        no_daemon, *findings = diagnose_stopped(Settings(home.paths, environ=home.environ))
        assert no_daemon.check == "no_daemon"
        return findings

    return examine


def timed(**keys):
    return agent(schedule="@daily", **keys)


# fmt: off
CASES = {
    "a git rule": ([timed(args=["--allowedTools", "Read", "Bash(git log:*)"])],
                   "warning git_rule harness.review", "access"),
    "a typo": ([job(schedule="@daily", timeuot="1m")],
               "error invalid_config config", "harness check"),
    "an idle key": ([timed(harness="crush", max_turns=3)],
                    "warning config_warning config", "remove the key"),
    "unbound": ([LISTEN, webhook()], "warning unbound webhook.gh", 'add "webhook.gh"'),
    "no listener": ([webhook(), job()], "error no_listener webhook.gh", "set webhook_listen"),
    "no TLS": ([OPEN], "warning no_tls server", "webhook_tls_cert_file"),
    "no certificate": ([LISTEN + 'webhook_tls_cert_file = "a"\nwebhook_tls_key_file = "b"'],
                       "error unreadable_file server", "create or fix"),
    "open metrics": (['[server]\nmetrics_listen = "0.0.0.0:0"'],
                     "error open_metrics server", "set metrics_token_file"),
    "no token": (['[server]\nmetrics_listen = "127.0.0.1:0"\nmetrics_token_file = "t"'],
                 "error unreadable_file server", "create or fix"),
    "no SSH keys": (["[server]\nenabled = true"], "warning no_ssh_keys server", "[[server.key]]"),
    "no env file": ([timed(env_file="absent.env")],
                    "error unreadable_file harness.review", "create or fix"),
    "no workdir": ([timed(harness="codex", workdir="absent")],
                   "error missing_workdir harness.review", "create it"),
    "no program": ([job(schedule="@daily", argv=["absent"])],
                   "error missing_program harness.review", "a PATH that has it"),
    "not executable": ([job(schedule="@daily", argv=["./hooks.env"])],
                       "error missing_program harness.review", "chmod +x"),
    "no notifier": (['[daemon]\nnotify = ["absent"]'],
                    "error missing_program daemon.notify", "install it"),
    "no repository": ([timed(harness="codex")],
                      "error not_a_repository harness.review", "--skip-git-repo-check"),
    "a trusting template": ([LISTEN, webhook(), agent(auto_accept=True, **TEMPLATE)],
                            "warning template_auto_accept harness.review", "a plain prompt"),
}
# fmt: on


@pytest.mark.parametrize("case", CASES)
def test_each_trouble_is_one_finding_that_says_how_to_mend_it(examine, case):
    config, expected, fix = CASES[case]
    (finding,) = examine(*config)
    assert f"{finding.severity} {finding.check} {finding.subject}" == expected
    assert fix in finding.fix


def test_each_mend_works(examine, home):
    home.write("~/repo/.git/HEAD", "")
    home.write("~/repo/deep/file", "")
    assert (
        examine(
            tls_listener(home).replace("127.0.0.1", "0.0.0.0"),
            *(webhook(), webhook("spare", enabled=False), agent("templated", **TEMPLATE)),
            agent("inside", harness="codex", workdir=str(home.path / "repo/deep")),
            agent("excused", harness="codex", args=["--skip-git-repo-check"]),
            agent("trusting", auto_accept=True),
        )
        == []
    )


def test_a_sources_env_file_that_others_can_read_is_flagged(examine, home):
    (file := home.config.with_name("hooks.env")).chmod(0o640)
    (finding,) = examine(*SOUND)
    assert finding.message.endswith("webhook.gh: env_file: is readable by group or others")
    assert finding.fix == f"run: chmod 600 {file}"


@pytest.mark.parametrize(
    "keys", [{"auto_accept": True}, {"args": ["--dangerously-skip-permissions"]}]
)
def test_claude_will_not_skip_permissions_as_root(examine, monkeypatch, keys):
    assert examine(timed(**keys)) == []
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert [finding.check for finding in examine(timed(**keys))] == ["auto_accept_as_root"]


def test_an_api_key_inherited_unasked_is_named_and_not_shown(examine, home):
    home.environ["ANTHROPIC_API_KEY"] = "a-made-up-key"
    home.write("own.env", "ANTHROPIC_API_KEY=\n")
    (finding,) = examine(timed(), timed(name="asked", env_file="own.env"))

    assert (finding.check, finding.subject) == ("inherited_api_key", "harness.review")
    assert ("ANTHROPIC_API_KEY" in finding.message, "made-up" in str(finding)) == (True, False)


async def test_with_no_daemon_warnings_exit_zero_and_errors_one(home):
    fresh = await home.cli("doctor")
    assert (fresh.returncode, fresh.stdout.splitlines()[2:]) == (
        0,
        [f"warning: config: {home.config} is missing", "  fix: run `harness init`", "2 findings."],
    )
    home.configure(webhook(), job())
    assert (await home.cli("doctor")).returncode == 1
    assert (await home.cli("doctor", "--webhook-listen", "127.0.0.1:0")).returncode == 0


async def test_what_holds_for_several_harnesses_is_said_once(home):
    home.configure(*(job(name, schedule="@daily", argv=["mine"]) for name in "ab"))
    said = (await home.cli("doctor")).stdout
    assert said.count("mine was not found") == 1
    assert "harness.a, harness.b: mine was not found" in said


async def test_it_is_the_daemons_path_that_counts_and_not_the_shells(rig, home):
    home.write("~/elsewhere/mine", "#!/bin/sh\n", mode=0o755)
    await rig.start(job(schedule="@daily", argv=["mine"]))
    (finding,) = await home.json("doctor", env={"PATH": str(home.path / "elsewhere")})
    assert finding["message"] == "mine was not found on the daemon's PATH"

    (home.path / "elsewhere/mine").rename(home.path / "bin/mine")
    fixed = await home.cli("doctor", env={"PATH": str(home.path / "elsewhere")})
    assert (fixed.returncode, fixed.stdout) == (0, "Nothing to fix.\n")


async def test_a_running_daemon_adds_what_has_gone_wrong_since_it_started(rig, home):
    home.write("sb.env", f"SB_TOKEN={TOKEN}")
    template = home.write("review.md", "Review it.")
    project = '[project]\nname = "p"\n' + job("bot", argv=["absent"], triggers=None)
    async with ScriptedServer() as server:
        server.answers["initialize"] = response(401)
        templated = agent(prompt=None, prompt_template_file="review.md")
        tables = webhook(), channel(server.url, **BEARER), templated, listener("listens")
        await rig.start(LISTEN, *tables)
        await reaches(rig, "error")
    await rig.call("up", path=str(home.write("~/p/harness.toml", project)))
    await rig.reload(LISTEN.replace(":0", ":1"), *tables)
    await rig.deliver(headers={"X-Hub-Signature-256": "sha256=" + "0" * 64})
    template.unlink()

    findings = await rig.call("doctor")
    assert [(finding["check"], finding["subject"]) for finding in findings] == [
        ("unreadable_file", "harness.review"),
        ("missing_program", "harness.p/bot"),
        ("restart_needed", "server"),
        ("refusals", "webhook.gh"),
        ("source_down", "channel.sb"),
    ]
    assert all(finding["fix"] for finding in findings)
    assert ("HTTP 401" in findings[-1]["message"], TOKEN in str(findings)) == (True, False)


def test_the_docs_list_every_check():
    package = Path(harness.__file__).parent
    patterns = ("daemon/doctor/*.py", "recipes/doctor.py", "agents/*.py")
    sources = [file for pattern in patterns for file in package.glob(pattern)]
    made = re.findall(
        r'(?:Finding\(\s*"\w+",|StartProblem\()\s*"(\w+)"', "".join(map(Path.read_text, sources))
    )
    page = (Path(__file__).parents[1] / "docs/troubleshooting.md").read_text()
    listed = page.partition("| About | Checks |")[2].partition("\n\n")[0]
    made += get_args(get_type_hints(LinkProblem)["check"])
    assert set(re.findall(r"`(\w+)`", listed)) == set(made)
