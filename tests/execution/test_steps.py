"""`before`, `success_check` and `after`, and the result that passes between them."""

import json
import os
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from harness import ConfigError, __version__
from harness.execution.plan import Phase, Plan
from harness.model.records import Outcome
from harness.workers.cipher import encode
from tests.execution.bench import install, shell
from tests.queue.pulls import KEY
from tests.support.home import until
from tests.support.tables import agent, job, webhook

TELL = shell('echo "told $HARNESS_RUN_OUTCOME"')
SHOW_RESULT = shell('echo "result: $(cat $HARNESS_RESULT_FILE)"')


async def test_the_order_the_folders_and_who_holds_the_token(bench, home):
    def says(name):
        return shell(f'echo {name} "$(pwd -P)" $KEY $TOKEN $HARNESS_STEPS_ENV_FILES')

    files = home.write("run.env", "KEY=key"), home.write("steps.env", "TOKEN=token")
    keys = {name: [says(name)] for name in ("before", "workspace_setup", "success_check", "after")}
    table = job(argv=says("main"), env_file="run.env", steps_env_file="steps.env", **keys)
    assert (await bench.run(table)).outcome == "success"

    outer = f"{home.config.parent} key token {os.pathsep.join(map(str, files))}"
    inner = f"{home.job_file('review', '1.workspace')} key"
    assert bench.printed() == [
        *(f"before {outer}", f"workspace_setup {inner}", f"main {inner}"),
        *(f"success_check {inner}", f"after {outer}"),
    ]


async def test_before_can_fill_an_empty_workspace(bench, home):
    home.environ["HARNESS_RUN_OUTCOME"] = "inherited"
    fill = shell('echo "$HARNESS_NAME$HARNESS_RUN_OUTCOME" > $HARNESS_WORKSPACE/file')
    await bench.run(job(workspace=True, before=[fill], argv=shell("ls -A; cat file")))
    assert bench.printed() == ["file", "review"]


async def test_a_step_named_harness_is_this_installation(bench, home):
    home.write("~/bin/harness", "#!/bin/sh\necho another\n", mode=0o755)
    home.write("harness.py", "print('planted')")
    home.environ["PYTHONPATH"] = str(home.config.parent)
    await bench.run(job(argv=["true"], before=[["harness", "--version"]]))
    assert __version__ in bench.printed()[0]


async def test_exit_78_before_skips_the_run_and_all_that_follows(bench):
    ending = await bench.run(job(before=[shell("exit 78"), TELL], after=[TELL]))
    assert (ending.outcome, ending.reason) == ("skipped", "nothing_to_do")
    assert (ending.agent_started, ending.error, bench.printed()) == (False, None, [])
    assert bench.home.log("review", 1).endswith("skipped (nothing to do)\n")


@pytest.mark.parametrize(
    ("keys", "error", "agent_started"),
    [
        ({"before": [["true"], ["false"]]}, "before[1] failed (exit 1)", False),
        ({"before": [["gone"]]}, "before[0]: gone was not found on the daemon's PATH", False),
        ({"workspace_setup": [shell("exit 78")]}, "workspace_setup[0] failed (exit 78)", False),
        ({"success_check": [["false"], TELL]}, "success_check[0] failed (exit 1)", True),
        ({"argv": shell("exit 78"), "success_check": [TELL]}, None, True),
    ],
)
async def test_after_is_told_of_a_failure_anywhere(bench, keys, error, agent_started):
    ending = await bench.run(job(**{"argv": ["true"], "after": [TELL]} | keys))
    assert (ending.outcome, ending.error, ending.retryable) == ("failed", error, True)
    assert (ending.agent_started, bench.printed()) == (agent_started, ["told failed"])


async def test_after_is_told_of_a_prompt_file_that_has_gone(bench, home):
    prompt = home.write("prompt.md", "Review it.")
    plan = bench.plan(agent(prompt=None, prompt_file="prompt.md", after=[TELL]))
    prompt.unlink()
    assert (await bench.start_plan(plan).wait()).error.startswith("prompt_file: cannot read")
    assert bench.printed() == ["told failed"]


@pytest.mark.parametrize("outcome", [Outcome.CANCELLED, Outcome.REPLACED, Outcome.INTERRUPTED])
async def test_after_runs_when_the_run_is_stopped(bench, outcome):
    handle = bench.start(job(argv=["sleep", "600"], success_check=[TELL], after=[TELL]))
    handle.stop(outcome)
    assert ((await handle.wait()).outcome, bench.printed()) == (outcome, [f"told {outcome}"])


async def test_a_failed_after_step_fails_a_success_for_good_and_the_rest_still_run(bench):
    ending = await bench.run(job(argv=["true"], after=[TELL, ["false"], ["gone"], TELL]))
    assert (ending.outcome, ending.error) == ("failed", "after[1] failed (exit 1)")
    assert (ending.retryable, bench.printed()) == (False, ["told success", "told failed"])


async def test_neither_a_stop_nor_the_timeout_ends_an_after_step(bench):
    handle = bench.start(job(argv=["true"], after=[["sleep", "1.5"]], timeout="1s"))
    await until(lambda: b"after[0]" in handle.output.scrollback)
    handle.stop(Outcome.REPLACED)
    assert (await handle.wait()).outcome == "success"


async def test_after_steps_share_one_time_limit(bench, monkeypatch):
    monkeypatch.setattr("harness.execution.resolve.PUBLISH_SECONDS", 0.2)
    ending = await bench.run(job(argv=["true"], after=[["sleep", "600"], TELL]))
    assert ending.error == "after[0] did not end in the 0.2 s that after steps have"
    assert (ending.retryable, bench.printed()) == (False, [])


@pytest.mark.parametrize("sandbox", [False, True])
async def test_the_publish_phase_starts_by_itself_from_any_of_its_steps(bench, home, sandbox):
    if sandbox:
        install(home, "bwrap")
    work = shell("echo working; echo answer > $HARNESS_RESULT_FILE; echo change > file")
    after = [TELL, SHOW_RESULT, shell("cat $HARNESS_WORKSPACE/file")]
    keys = {"workspace": True, "sandbox": sandbox, "before": [shell("echo preparing")]}
    plan = bench.plan(job(argv=work, after=after, **keys))
    work_ending = await bench.start_plan(replace(plan, steps=plan.steps_in(Phase.WORK))).wait()
    assert bench.printed() == ["preparing", "working"]

    sent = encode(plan.publishing(replace(work_ending, next_step=1)))
    ending = await bench.start_plan(TypeAdapter(Plan).validate_json(sent)).wait()
    assert (ending.outcome, ending.code) == ("success", 0)
    assert bench.printed() == ["result: answer", "change"]


async def test_a_publish_phase_that_cannot_start_is_no_success(bench, home):
    secrets = home.write("steps.env", "TOKEN=token")
    plan = bench.plan(job(argv=["true"], after=[TELL], steps_env_file="steps.env"))
    work_ending = await bench.start_plan(plan).wait()
    secrets.unlink()

    ending = await bench.start_plan(plan.publishing(work_ending)).wait()
    assert (ending.outcome, ending.retryable, bench.printed()) == ("failed", False, [])
    assert ending.error.startswith("steps_env_file: cannot read")


async def test_the_prompt_is_rendered_after_the_before_steps(bench):
    look = shell('test -e "$HARNESS_PROMPT_FILE" && echo rendered || echo not yet')
    await bench.run(job(prompt_template="Hi.", before=[look], workspace_setup=[look], argv=["cat"]))
    assert bench.printed() == ["not yet", "rendered", "Hi."]


@pytest.mark.parametrize(("durable", "told"), [(True, False), (False, True)])
async def test_after_waits_for_a_run_that_is_put_back_for_a_usage_limit(bench, home, durable, told):
    limit = {"type": "result", "subtype": "success", "is_error": True, "api_error_status": 429}
    home.write("~/stdout", f"{json.dumps(limit)}\n")
    assert (await bench.run(agent(after=[TELL], durable=durable))).report.limited
    assert ("told failed" in bench.printed()) == told


@pytest.mark.parametrize(
    ("script", "result"),
    [
        ("echo mine > $HARNESS_RESULT_FILE", "mine"),
        ("true", ""),
        ("ln -s ~/secret $HARNESS_RESULT_FILE", ""),
        ("ln ~/secret $HARNESS_RESULT_FILE", ""),
        ("mkdir -p $HARNESS_RESULT_FILE/in", ""),
    ],
)
async def test_a_command_writes_its_own_result_but_no_link_counts(bench, home, script, result):
    install(home, "ln")
    secret = home.write("~/secret", "hidden")
    assert (await bench.run(job(argv=shell(script), after=[SHOW_RESULT]))).outcome == "success"
    assert (bench.printed(), secret.read_text()) == ([f"result: {result}"], "hidden")


async def test_a_session_that_is_gone_is_started_afresh_once(bench, home):
    lost = "No conversation found with session ID: old"
    result = {"type": "result", "subtype": "error_during_execution", "errors": [lost]}
    home.write("~/stdout", f"{json.dumps(result)}\n")
    home.write("~/bin/claude", '#!/bin/sh\necho "$*"; cat ~/stdout; exit 1\n', mode=0o755)
    await bench.run(agent(resume=True, queue_key=KEY, max_cost_per_run=2), resume_session="old")

    first, _, note, second, _ = bench.lines()
    assert ("--resume old" in first, "--resume" in second) == (True, False)
    assert "--max-budget-usd 2" in second
    assert note == "the session to resume is gone, so the agent starts afresh"


@pytest.mark.parametrize(
    "keys",
    [
        {"argv": ["echo", "{{trigger_event.payload.number}}"]},
        {"after": [["echo", "#{{ trigger_event.event_id }}"]]},
        {"workspace_clone": "https://git.example/{{trigger_event.payload.repo}}"},
    ],
)
def test_a_placeholder_where_none_is_expanded_draws_a_warning(home, keys):
    other = job("other", argv=["docker", "ps", "--format", "{{.ID}}"])
    [warning] = home.load(webhook(), job(**keys), other).warnings
    assert "no placeholder is expanded" in str(warning)


@pytest.mark.parametrize(
    ("table", "error"),
    [
        (job(triggers=None, after=[["true"]]), "after"),
        (job(resume=True), "applies only to agents"),
        (agent(harness="crush", resume=True), "crush cannot continue a session"),
        (agent(resume=True), "needs a queue_key"),
        (job(sandbox=True), "needs a folder to work in"),
        (job(sandbox_hosts=["packages.example.com"]), "needs sandbox = true"),
        (
            job(sandbox=True, workspace=True, sandbox_hosts=["https://packages.example.com"]),
            "expected a host",
        ),
        (job(sandbox=True, workspace=True, sandbox_hosts=["*"]), "expected a host"),
    ],
)
def test_keys_that_cannot_work_are_refused(home, table, error):
    with pytest.raises(ConfigError, match=error):
        home.load(webhook(), table)
