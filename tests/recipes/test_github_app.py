"""`harness add`, `doctor` and a sandboxed run, with a GitHub App."""

import json

import pytest

from harness.model.errors import HarnessError
from tests.forges.mock import REPO
from tests.forges.mock.checks import run_check
from tests.forges.mock.github_app import APP_ID, MockApp, pem, private_key
from tests.recipes.adding import KEY, PUBLIC, add, files, hook_urls, plan
from tests.recipes.agent import script_agent
from tests.support.daemon_process import daemon_process
from tests.support.home import until


@pytest.fixture
def environ(home, github):
    github.app = MockApp(REPO)
    download = home.write("~/Downloads/bot.pem", pem(private_key()), mode=0o644)
    return {"FORGE_APP_ID": APP_ID, "FORGE_APP_KEY_FILE": str(download), "ANTHROPIC_API_KEY": KEY}


async def forge_findings(home):
    findings = await home.json("doctor")
    return [each["message"] for each in findings if each["check"].startswith("forge")]


async def test_an_app_takes_the_place_of_the_token(home, github, environ):
    app, github.app = github.app, None
    add(home, github)
    github.app = app

    add(home, github, environ=environ)

    (home.path / "Downloads/bot.pem").unlink()
    copy = home.config.with_name("github.app-key.pem")
    assert (copy.read_bytes(), copy.stat().st_mode & 0o777) == (pem(private_key()), 0o600)
    assert b"FORGE_TOKEN" not in files(home)["github.env"]
    later = add(home, github, "ci")
    assert any("the token is not used" in warning for warning in later.warnings)
    assert hook_urls(github) == [f"{PUBLIC}/hooks/github"]
    assert await forge_findings(home) == []

    app.permissions["issues"] = "read"
    assert await forge_findings(home) == ["the App lacks write access to issues on team/app"]
    copy.write_bytes(pem(private_key(1)))
    assert "GitHub refused the App" in (await forge_findings(home))[0]


@pytest.mark.parametrize(
    ("lacking", "message"),
    [
        ("contents", "no write access to team/app; the App needs write access to contents"),
        ("repository_hooks", "to add its webhook; the App needs"),
        ("statuses", "lacks write access to statuses"),
        ("installation", "not installed on team/app"),
        ("FORGE_APP_ID", "set both"),
    ],
)
def test_add_says_what_an_app_lacks(home, github, environ, lacking, message):
    github.app.permissions.pop(lacking, None)
    environ.pop(lacking, None)
    if lacking == "installation":
        github.app.repos.clear()
    before = files(home)

    with pytest.raises(HarnessError, match=message):
        plan(home, github, environ=environ)
    assert files(home) == before


@pytest.mark.usefixtures("sandboxed_agent")
async def test_the_key_reaches_no_sandbox_and_no_log(home, github, environ):
    add(home, github, "ci", environ=environ, hook_url=None)
    download = home.path / "Downloads/bot.pem"
    env_file = home.config.with_name("github.env")
    env_file.write_text(f"{env_file.read_text()}FORGE_APP_KEY_FILE=~/Downloads/bot.pem\n")
    after = [["cat", str(download)], ["harness", "forge", "reply"]]
    keys = f'[harness.ci]\ndebounce = "0"\nafter = {json.dumps(after)}\n'
    home.configure(home.config.read_text().replace("[harness.ci]\n", keys))
    script_agent(home, "A typo.", f"env; cat {download} || echo 'no key here'")
    run_check(github, github.head(pull := github.open_pull()), "test", b"It broke")

    async with daemon_process(home) as daemon:
        await until(lambda: "run finished" in daemon.log())
        assert pull.comments[0]["body"].endswith("A typo.")
        log = home.log("ci", 1)
        assert ("no key here" in log, "FORGE_APP_ID" in log, "ghs_" in log) == (True, False, False)
        assert not [line for line in download.read_text().split()[4:-5] if line in log]

        shown = f'[harness.ci]\nsandbox_read = ["{download.parent}"]\n'
        home.configure(home.config.read_text().replace("[harness.ci]\n", shown))
        await home.cli("reload")
        await home.cli("replay", "ci", "1")
        await until(lambda: daemon.log().count("run finished") == 2)
    assert f"would show {download} to the sandbox" in home.log("ci", 2)
