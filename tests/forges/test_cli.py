import sys
from types import SimpleNamespace

import click
from click.testing import CliRunner

from harness.cli.forge import forge as forge_group
from harness.forges.targets import PullRequestTarget
from harness.forges.verbs import registry
from tests.forges.mock import Fault


async def verbs(home, run, *names, **changes):
    done = await home.cli("forge", *names, env=run.environ | changes)
    return done.returncode, done.stdout + done.stderr


async def test_in_before_the_verbs_stop_at_the_first_that_does_not_pass(github, new_run, home):
    pull = github.open_pull()
    outsiders, ours = (new_run(github, github.pull_event(pull, by)) for by in ("outsider", "dev"))

    assert await verbs(home, outsiders, "authorize", "status") == (
        78,
        "authorize: nothing to do: outsider has no write access to team/app\n",
    )
    github.faults = [Fault(403, {})]
    assert (await verbs(home, ours, "checkout", "status"))[0] == 1
    assert github.statuses == []
    assert (await verbs(home, ours, "authorize", "status"))[0] == 0
    assert github.statuses == [(github.head(pull), "harness/review", "pending")]


async def test_in_after_the_verbs_go_on_and_know_of_a_failure(github, new_run, home):
    run = new_run(github, github.pull_event(github.open_pull())).end(result="Fine.")
    github.faults = [Fault(403, {}, "POST")]

    code, said = await verbs(home, run, "comment", "status")

    assert (code, "harness: comment: POST" in said) == (1, True)
    assert github.statuses[-1][2] == "failure"


async def test_an_outage_holds_the_verb_that_met_it_and_those_after(github, new_run, home):
    pull = github.open_pull()
    run = new_run(github, github.pull_event(pull)).end(result="Fine.")
    wait = run.result.with_name("wait")
    run.environ["HARNESS_RETRY_AFTER_FILE"] = str(wait)
    github.faults = [Fault(429, {"Retry-After": "90"}, "POST", after_effect=True)]

    assert (await verbs(home, run, "comment", "status"))[0] == 75
    assert (wait.read_text(), github.statuses) == ("90", [])
    assert (await verbs(home, run, "comment", "status"))[0] == 0
    assert (len(pull.comments), [state for *_, state in github.statuses]) == (1, ["success"])


async def test_an_event_of_another_kind_fails_no_after_step(github, new_run, home):
    assert await verbs(home, new_run(github, {"zen": "ping"}).end(), "comment") == (
        0,
        "comment: nothing to do: the event is not about a pull request\n",
    )


async def test_a_token_that_will_not_do_is_refused_unquoted(github, new_run, home):
    run = new_run(github, {})

    code, said = await verbs(home, run, "authorize", FORGE_TOKEN="a-token\nwith a line break")

    assert (code, "FORGE_TOKEN holds a space" in said, "a-token" in said) == (1, True, False)


def test_a_registered_verb_gets_its_command_help_and_options(github, new_run, monkeypatch):
    @registry.verb(PullRequestTarget, options=[click.Option(["--word"])])
    def say_hello(run, event, word):
        """Greet the sender."""
        return f"{word}, {event.sender.login}"

    module = SimpleNamespace(say_hello=say_hello)
    monkeypatch.setitem(sys.modules, "harness.forges.verbs.say_hello", module)
    monkeypatch.setattr(registry, "VERBS", (*registry.VERBS, "say-hello"))
    cli = CliRunner(env=new_run(github, github.pull_event(github.open_pull())).environ)

    assert "Greet the sender." in cli.invoke(forge_group, ["--help"]).output
    assert cli.invoke(forge_group, ["say-hello", "--word=Hi", "authorize"]).output == (
        "say-hello: Hi, dev\nauthorize: dev has write access to team/app\n"
    )


async def test_a_step_asks_again_only_for_what_a_write_depends_on(github, new_run, home):
    run = new_run(github, github.pull_event(github.open_pull()))
    context = str(run.result.with_name("context"))
    names = ("refresh", "authorize", "checkout", "review", "context")

    assert (await verbs(home, run, *names, HARNESS_CONTEXT_FILE=context))[0] == 0

    paths = [request.path for request in github.requests]
    for end in ("/pulls/1", "/issues/1/comments"):  # by `refresh` and by `review`
        assert sum(path.endswith(end) for path in paths) == 2


async def test_a_step_ends_only_once_its_checkout_has_the_files(github, new_run, home):
    run = new_run(github, github.pull_event(github.open_pull(files={"new.py": "new"})))

    code, said = await verbs(home, run, "checkout", "status")

    assert (code, (run.workspace / "new.py").read_text()) == (0, "new")
    assert said.splitlines()[-1].startswith("checkout: checked out team/app#1 at ")


async def test_a_checkout_that_fails_after_later_verbs_have_run_fails_the_step(
    github, new_run, home
):
    run = new_run(github, github.pull_event(github.open_pull()))
    mounts = str(run.result.with_name("missing") / "mounts")

    code, said = await verbs(home, run, "checkout", "status", HARNESS_MOUNTS_FILE=mounts)

    assert (code, "harness: checkout: " in said.splitlines()[-1]) == (1, True)
