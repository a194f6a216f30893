import os
import pty
import stat

import pytest

from harness.config.files import read_env
from harness.config.loader import load_config
from harness.forges.errors import ForgeError
from harness.forges.poll import poll
from harness.model.errors import Conflict, HarnessError
from harness.recipes.request import MissingInput
from tests.forges.mock import REPO, TOKEN, Fault
from tests.recipes.adding import KEY, PUBLIC, SECRETS, add, files, hook_urls, plan, tables, takers
from tests.support.home import until
from tests.support.tables import job, webhook


def test_two_recipes_share_a_hook_and_a_second_add_changes_nothing(home, forge):
    add(home, forge, repos=["Team/App.git"])
    add(home, forge, "fix", hook_url=None, environ={})
    written, [hook] = files(home), forge.hooks[REPO]

    assert add(home, forge).changes == add(home, forge, "fix").changes == []
    assert (files(home), forge.hooks[REPO]) == (written, [hook])
    config = load_config(home.config)
    every = ["review", "dismiss", "fix"]
    assert config.bindings == {f"webhook.{forge.kind}": every, f"poll.{forge.kind}": every}
    assert (config.sources[f"poll.{forge.kind}"].every, config.warnings) == (600, [])
    assert hook_urls(forge) == [f"{PUBLIC}/hooks/{forge.kind}"]
    secret = config.sources[f"webhook.{forge.kind}"].secret.get_secret_value()
    assert secret == (hook.get("token") or hook["config"]["secret"])
    for name in (f"{forge.kind}.env", "agent.env"):
        assert stat.S_IMODE(home.config.with_name(name).stat().st_mode) == 0o600
    assert read_env(home.config.with_name("agent.env")) == {"ANTHROPIC_API_KEY": KEY}
    assert not [value for value in (TOKEN, KEY, secret) if value in home.config.read_text()]


def test_a_later_recipe_goes_to_the_forge_that_is_in_use(home, forge):
    add(home, forge)

    add(home, None, "fix", repos=[REPO])

    assert tables(home)["harness"]["fix"]["steps_env_file"] == f"{forge.kind}.env"


def test_the_table_holds_only_wiring(home, github):
    add(home, github)

    assert list(tables(home)["harness"]["review"]) == [
        *("recipe", "harness", "env_file", "steps_env_file"),
        *("triggers", "events", "match", "ignore", "queue_key"),
    ]


def test_each_recipe_takes_its_own_events_by_hook_or_poll_and_no_others(home, forge):
    add(home, forge), add(home, forge, "fix")
    forge.create("team/other")
    pull, other = forge.open_pull(), forge.open_pull(repo="team/other")
    forge.say(pull, "dev", "/agent go")
    polled_pull, polled_comment = poll(forge.client(), [REPO], None, None)

    def comment(text, on=pull):
        return takers(home, forge.comment_event(on, "dev", text))

    # One GitLab event may bring both a push and a change of base.
    on_push = ["review", "dismiss"] if forge.kind == "gitlab" else ["review"]
    assert takers(home, forge.pull_event(pull)) == dict.fromkeys(on_push, "team/app#1")
    assert takers(home, polled_pull) == {"review": "team/app#1"}
    assert comment("/Agent go") == takers(home, polled_comment) == {"fix": "team/app#1"}
    assert comment("/review") == {"review": "team/app#1"}
    assert comment("/dismiss F1") == {"dismiss": "team/app#1"}
    assert comment("ask the /agent") == comment("/agents are cool") == {}
    assert takers(home, forge.pull_event(other)) == comment("/agent", on=other) == {}


def test_an_edited_comment_is_not_an_edited_pull_request(home, github):
    add(home, github)
    edited = github.comment_event(github.open_pull(), "dev", "/review") | {"action": "edited"}

    assert takers(home, edited) == {}


def test_adding_a_repository_keeps_the_operators_edits(home, github):
    github.create("team/lib")
    add(home, github)
    edited = home.config.read_text().replace('"opened", ', "")
    home.write("harness.toml", edited.replace('"agent.env"', '"agent.env"\ntimeout = "5m" # ours'))
    before = home.config.read_text()

    added = add(home, github, repos=["team/lib"])

    before = before.replace('["team/app"]', '["team/app", "team/lib"]')
    assert home.config.read_text().partition("[poll.")[0] == before.partition("[poll.")[0]
    assert hook_urls(github) == hook_urls(github, "team/lib") == [f"{PUBLIC}/hooks/github"]
    assert "--replace rewrites them" in added.notes[-1]


def test_the_hook_gains_what_a_later_recipe_needs_and_keeps_what_it_had(home, github):
    add(home, github)
    github.hooks[REPO][0]["events"].append("star")

    add(home, github, "fix")

    [hook] = github.hooks[REPO]
    needed = {"pull_request", "issue_comment", "pull_request_review_comment"}
    assert needed <= set(tables(home)["webhook"]["github"]["events"])
    assert needed | {"star"} <= set(hook["events"])


def test_a_disabled_hook_is_turned_back_on(home, forge):
    add(home, forge)
    [working] = map(dict, forge.hooks[REPO])
    forge.hooks[REPO][0] |= {"active": False, "alert_status": "disabled"}

    assert [action for action, _ in add(home, forge).changes] == ["update"]
    [hook] = forge.hooks[REPO]
    assert hook | {"id": 0} == working | {"id": 0}


def test_a_second_reviewer_has_its_own_agent_and_key_and_shares_the_rest(home, github):
    add(home, github)
    add(home, github, name="second", agent="codex", environ={"OPENAI_API_KEY": "sk-other"})

    config = load_config(home.config)
    assert config.bindings["webhook.github"] == ["review", "dismiss", "second"]
    assert config.harnesses["second"].harness == "codex"
    assert list(map(read_env, config.harnesses["second"].env_file)) == [
        {"CODEX_API_KEY": "sk-other"}
    ]
    assert list(map(read_env, config.harnesses["review"].env_file)) == [{"ANTHROPIC_API_KEY": KEY}]
    with pytest.raises(Conflict, match="add --replace"):
        plan(home, github, agent="codex")


def test_from_polling_to_a_hook_and_then_to_another_address(home, github):
    github.create("team/lib")
    add(home, github, hook_url=None)
    add(home, github, hook_url=None, repos=["team/lib", REPO])
    assert tables(home)["poll"]["github"]["argv"][3:] == [
        *("--repo=team/app", "--on=close", "--repo=team/lib"),
        "--since=2030-01-01T00:00:00.000Z",
    ]
    assert ("server" in tables(home), github.hooks[REPO]) == (False, [])

    add(home, github)
    config = load_config(home.config)
    assert (
        config.bindings["webhook.github"] == config.bindings["poll.github"] == ["review", "dismiss"]
    )
    assert config.sources["poll.github"].every == 600
    add(home, github, "fix", hook_url="https://new.example/hooks/github")
    assert (
        hook_urls(github) == hook_urls(github, "team/lib") == ["https://new.example/hooks/github"]
    )


def test_what_is_in_the_config_already_is_kept_as_it_was_saved(home, github):
    own = "[server]\n# mine\nmetrics_listen = '127.0.0.1:9000'\n\n" + webhook("github")
    own += job("mine", triggers=["webhook.github"]).rstrip()
    home.write("harness.toml", "\ufeff" + own.replace("\n", "\r\n"))
    home.write("agent.env", "\ufeff# mine\r\nOTHER=1", mode=0o644)

    add(home, github, hook_url="http://127.0.0.1:9001")

    text = home.config.read_bytes().decode()
    listener = 'webhook_listen = "127.0.0.1:9001"\n'
    assert text.replace("\r\n", "\n").replace(listener, "").startswith(f"\ufeff{own}\n")
    assert "\n" not in text.replace("\r\n", "")
    assert load_config(home.config).bindings["webhook.github-2"] == ["review", "dismiss"]
    assert files(home)["agent.env"] == f"# mine\r\nOTHER=1\r\nANTHROPIC_API_KEY={KEY}\r\n".encode()


def test_a_hook_whose_secret_is_lost_is_replaced(home, github):
    add(home, github)
    home.config.unlink()
    home.config.with_name("github.env").unlink()

    add(home, github)

    [hook] = github.hooks[REPO]
    assert hook["config"]["secret"] in home.config.with_name("github.env").read_text()


@pytest.mark.parametrize("fault", ["second hook", "config changed"])
def test_a_failure_leaves_nothing_half_done(home, github, fault):
    github.create("team/lib")
    home.write("agent.env", "OTHER=1\n")
    planned = plan(home, github, repos=[REPO, "team/lib"])
    if fault == "second hook":
        github.faults = [Fault(422, method="POST", path="team/lib")]
    else:
        home.configure("# saved meanwhile")
    before = files(home)

    with pytest.raises(ForgeError if github.faults else Conflict):
        planned.apply()
    assert (files(home), github.hooks) == (before, {REPO: [], "team/lib": []})


@pytest.mark.parametrize(
    ("role", "given", "message"),
    [
        ("admin", {"token": "wrong"}, "the token is wrong"),
        ("admin", {"forge": "gitlab"}, "no API at .*/api/v4; check the forge"),
        ("admin", {"repos": ["team/typo"]}, "does not exist, or the token cannot see it"),
        ("admin", {"repos": ["https://git.example/team/app"]}, "as in team/app"),
        ("admin", {"hook_url": "bot.example"}, "must be an address"),
        ("admin", {"listen": "8484"}, "webhook_listen"),
        ("admin", {"recipe": "reveiw"}, 'did you mean "review"'),
        ("admin", {"recipe": "triage"}, "no use for --forge"),
        ("admin", {"schedule": "@daily"}, "no use for --schedule"),
        ("admin", {"agent": "claud"}, "must be one of claude-code"),
        ("admin", {"agent": "crush"}, "crush cannot be held to the recipe's access"),
        ("admin", {"name": "../x"}, "a name is up to 64"),
        ("write", {}, "must administer team/app, to add its webhook"),
        ("read", {"hook_url": None}, "no write access to team/app"),
    ],
)
def test_a_request_that_cannot_work_is_refused_with_the_cause(home, github, role, given, message):
    github.roles["bot"] = role

    with pytest.raises(HarnessError, match=message):
        plan(home, github, **given)


def test_a_token_that_cannot_tell_who_may_write_is_refused(home, forge):
    path = "permission" if forge.kind == "github" else "members"
    forge.faults = [Fault(403, headers={}, path=path)]

    with pytest.raises(ForgeError, match="the token lacks a permission"):
        plan(home, forge)


def test_a_harness_of_the_same_name_is_not_taken_over(home, github):
    home.configure(webhook(), job("review"))

    with pytest.raises(Conflict, match="another name with --name"):
        plan(home, github)


def test_with_no_sandbox_it_needs_no_key_and_warns(home, github):
    with pytest.raises(MissingInput) as missing:
        plan(home, github, environ={"FORGE_TOKEN": TOKEN})
    assert missing.value.input.field == "agent_key"

    planned = add(home, github, environ={"FORGE_TOKEN": TOKEN}, sandbox=False)

    assert "the agent can read the forge's token" in planned.warnings[-1]
    harness = load_config(home.config).harnesses["review"]
    assert (harness.sandbox, harness.env_file) == (False, [])
    assert add(home, github, environ={}).changes == []


async def test_a_dry_run_prints_the_tables_and_no_secret(home, github):
    before, flags = files(home), ["--forge=github", f"--url={github.url}", f"--repo={REPO}"]

    done = await home.cli("add", "fix", *flags, f"--hook-url={PUBLIC}", "--dry-run", env=SECRETS)

    assert "+[harness.fix]" in done.stdout
    assert f"Would add the webhook of team/app, to {PUBLIC}/hooks/github" in done.stdout
    assert not [secret for secret in SECRETS.values() if secret in done.stdout + done.stderr]
    assert (files(home), github.hooks[REPO]) == (before, [])


async def test_at_a_terminal_it_asks_for_the_token_and_the_key(home, github):
    keyboard, terminal = pty.openpty()
    os.set_blocking(keyboard, False)
    flags, shown = ["--forge=github", f"--url={github.url}", f"--repo={REPO}"], bytearray()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = await home.spawn("add", "review", *flags, start_new_session=True, **streams)

    def prompts():
        try:
            shown.extend(os.read(keyboard, 4096))
        except BlockingIOError:
            return shown.count(b"not shown):")

    for count, typed in enumerate((TOKEN, "sk-ant-oat-0123456789"), 1):
        await until(lambda count=count: prompts() == count)
        os.write(keyboard, f"{typed}\n".encode())
    assert await process.wait() == 0
    prompts()
    os.close(keyboard), os.close(terminal)

    assert b"0123456789" not in shown
    assert read_env(home.config.with_name("github.env"))["FORGE_TOKEN"] == TOKEN
    assert list(read_env(home.config.with_name("agent.env"))) == ["CLAUDE_CODE_OAUTH_TOKEN"]
