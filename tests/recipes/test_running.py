"""What `harness add` wrote, in a daemon, against a mock GitHub."""

import re
import shlex

import pytest

from tests.forges.gitea import free_port
from tests.recipes.adding import KEY, SECRETS, add
from tests.recipes.agent import script_agent
from tests.recipes.test_credentials import BEDROCK, VERTEX
from tests.recipes.test_replace import as_in_0_2_0
from tests.support.examples import ROOT
from tests.support.home import until

pytestmark = pytest.mark.usefixtures("sandboxed_agent")


def answers(pull):
    return [comment["body"] for comment in pull.comments if comment["by"] == "bot"]


async def test_the_guide_to_a_recipe_of_ones_own(home, rig, github):
    guide = (ROOT / "docs/recipes.md").read_text().partition("## Your own recipe")[2]
    recipe, command = re.findall(r"```(?:toml recipe|sh)\n(.*?)```", guide, re.DOTALL)[:2]
    assert len(recipe.splitlines()) + len(command.splitlines()) < 20
    home.write("~/explain/recipe.toml", recipe)
    pull = github.open_pull()

    added = await home.cli(*shlex.split(command)[1:], f"--url={github.url}", env=SECRETS)
    assert (added.returncode, added.stderr) == (0, "")
    script_agent(home, "It changes one line.", "git diff --quiet base...HEAD && exit 1")
    for by, text in (("outsider", "/explain"), ("dev", "Thanks"), ("dev", "/explain")):
        github.say(pull, by, text)
    await rig.start()

    assert (await rig.ended(2, "explain"))["outcome"] == "success"
    assert await rig.outcomes("explain") == ["skipped", "success"]
    [answer] = answers(pull)
    assert answer.endswith("It changes one line.")


async def test_what_a_hook_and_the_slow_poll_both_bring_is_handled_once(home, rig, github):
    add(home, github, "fix", hook_url=f"http://127.0.0.1:{free_port()}")
    script_agent(home, "Done.")
    pull = github.open_pull()
    github.say(pull, "dev", "/agent while the daemon was down")
    await rig.start()
    assert (await rig.ended(1, "fix"))["outcome"] == "success"

    request = github.say(pull, "dev", "/agent now")
    await rig.deliver(github.post_event(pull, request), name="github", event="issue_comment")
    assert (await rig.ended(2, "fix"))["outcome"] == "success"
    await rig.clock.advance(600)

    assert (await rig.ended(3, "fix"))["reason"] == "nothing_to_do"
    assert len(answers(pull)) == 2


async def test_a_run_that_a_shutdown_cut_off_starts_again(home, rig, github):
    add(home, github, "fix", hook_url=None)
    script_agent(home, "Never.", "touch started; sleep 60")
    pull = github.open_pull()
    github.say(pull, "dev", "/agent go")
    await rig.start()
    await until(lambda: home.job_file("fix", "1.workspace/started").exists())

    await rig.call("shutdown", all=True)
    await rig.stop()
    script_agent(home, "Done.")
    await rig.start()
    await rig.clock.advance(59)

    assert (await rig.ended(2, "fix"))["outcome"] == "success"
    [answer] = answers(pull)
    assert answer.endswith("Done.")


async def test_the_tables_that_0_2_0_wrote_run_as_they_did(home, rig, github):
    as_in_0_2_0(home, github, "poll")
    script_agent(
        home, "Looks fine.", 'case "$prompt" in */agent*) git commit -qm Fix --allow-empty; esac'
    )
    pull = github.open_pull()
    reviewed = github.head(pull)
    await rig.start()
    assert (await rig.ended(1, "review"))["outcome"] == "success"
    assert answers(pull)[0].endswith(f"on {reviewed}\n\nLooks fine.")
    assert [body["state"] for body in github.status_bodies] == ["pending", "success"]

    github.say(pull, "dev", "/agent fix it")
    await rig.clock.advance(60)

    assert (await rig.ended(1, "fix"))["outcome"] == "success"
    assert github.git("rev-parse", f"{pull.branch}^") == reviewed
    assert f"pushed {github.head(pull)}" in answers(pull)[1]


@pytest.mark.parametrize(
    ("agent", "environ", "name"),
    [
        ("claude-code", BEDROCK, "AWS_SECRET_ACCESS_KEY"),
        ("crush", {"OPENAI_API_KEY": KEY}, "OPENAI_API_KEY"),
    ],
)
async def test_the_sandboxed_agent_has_its_sign_in(home, rig, agent, environ, name):
    folder = home.write(
        "job/recipe.toml", 'prompt = "Go."\nsandbox = true\nworkspace = true'
    ).parent
    add(home, None, folder, schedule="@yearly", agent=agent, environ=environ)
    script_agent(home, "Done.", f'[ -n "${name}" ] || exit 1')
    home.write("~/bin/crush", (home.path / "bin/claude").read_text(), mode=0o755)
    await rig.start()

    await rig.call("trigger", name="job")

    assert (await rig.ended(1, "job"))["outcome"] == "success"


async def test_the_sandboxed_agent_can_read_its_key_file_for_vertex(home, rig):
    folder = home.write(
        "job/recipe.toml", 'prompt = "Go."\nsandbox = true\nworkspace = true'
    ).parent
    key_file = {"GOOGLE_APPLICATION_CREDENTIALS": str(home.write("~/keys/bot.json", "{}"))}
    add(home, None, folder, schedule="@yearly", environ=VERTEX | key_file)
    script_agent(home, "Done.", 'cat "$GOOGLE_APPLICATION_CREDENTIALS" >&2 || exit 1')
    await rig.start()

    await rig.call("trigger", name="job")

    assert (await rig.ended(1, "job"))["outcome"] == "success"
