"""What `before` tells the agent, and the agent's answer as data."""

import json

import pytest

from harness import ConfigError
from tests.execution.bench import shell
from tests.support.tables import agent, job, webhook

SCHEMA = {
    "type": "object",
    "properties": {"summary": {"type": "string"}},
    "required": ["summary"],
    "additionalProperties": False,
}
FIT = '{"summary": "fine"}'
SHOW = shell('echo "$HARNESS_RUN_OUTCOME $HARNESS_RUN_CAUSE $(cat $HARNESS_RESULT_FILE)"')


@pytest.fixture(autouse=True)
def schema(home):
    home.write("schema.json", "\ufeff" + json.dumps(SCHEMA, indent=2).replace("\n", "\r\n"))


def answers(home, program, *outputs):
    """An agent that prints the next of `outputs` at each call, and keeps its argv and stdin."""
    for number, output in enumerate(outputs, 1):
        home.write(f"~/output.{number}", output)
    script = """#!/bin/sh
    n=1; while [ -e ~/argv.$n ]; do n=$((n + 1)); done
    echo "$@" > ~/argv.$n; [ -t 0 ] || cat > ~/stdin.$n; cat ~/output.$n"""
    home.write(f"~/bin/{program}", script, mode=0o755)


def claude(answer, cost, **more):
    result = {"type": "result", "subtype": "success", "session_id": "s1", "num_turns": 1}
    return json.dumps(result | {"result": answer, "total_cost_usd": cost, **more}) + "\n"


def asked(home, name):
    return (home.path / name).read_text()


async def test_the_prompt_has_what_before_steps_appended(bench, home):
    add = [shell(f"echo '{text}' >> $HARNESS_CONTEXT_FILE") for text in ("one", "{{context}}")]
    template = "<{{context}}> <{{context|truncate(2)}}>"
    await bench.run(job(before=add, prompt_template=template, argv=["cat"]))
    prompt = home.job_file("review", "1.prompt.txt").read_text()
    assert prompt.startswith("<one\n{{context}}\n> <on\n[Harness truncated")
    assert "$HARNESS_CONTEXT_FILE has all of it" in prompt
    assert home.job_file("review", "1.context.txt").read_text() == "one\n{{context}}\n"


async def test_too_much_context_fails_the_run_before_its_agent(bench):
    ending = await bench.run(
        job(before=[shell("head -c 4194305 /dev/zero >$HARNESS_CONTEXT_FILE")])
    )
    assert ending.error == "$HARNESS_CONTEXT_FILE is over the limit of 4 MiB"
    assert not ending.agent_started


def test_a_queue_key_cannot_use_the_context(home):
    with pytest.raises(ConfigError, match="queue_key: cannot use"):
        home.load(webhook(), job(queue_key="{{context}}"))


@pytest.mark.parametrize(
    "answer", [FIT, f"Here it is:\n```json\n{FIT}\n```\n", f"See [1].\n{FIT}", f"Here: {FIT}"]
)
async def test_checks_and_after_get_only_the_json_and_a_check_cannot_change_it(bench, home, answer):
    answers(home, "claude", claude(answer, 0.5))
    check = shell("cat $HARNESS_RESULT_FILE; echo; echo forged > $HARNESS_RESULT_FILE")
    await bench.run(agent(result_schema="schema.json", success_check=[check], after=[SHOW]))
    assert bench.printed()[1:] == [FIT, f"success  {FIT}"]
    assert f"--json-schema {json.dumps(SCHEMA)}" in asked(home, "argv.1")


async def test_a_misfit_is_asked_again_in_its_session_and_never_through_argv(bench, home):
    answers(home, "claude", claude('{"summary": ["from the event"]}', 0.5), claude(FIT, 0.75))
    ending = await bench.run(agent(result_schema="schema.json"))
    assert (ending.outcome, ending.report.cost_usd, ending.report.turns) == ("success", 0.75, 2)
    assert "--resume s1" in asked(home, "argv.2")
    assert "from the event" not in asked(home, "argv.2")
    assert "$.summary: ['from the event'] is not of type 'string'" in asked(home, "stdin.2")


async def test_a_second_misfit_fails_the_run_before_its_checks(bench, home):
    answers(home, "claude", claude("Looks good.", 0.5), claude("", 0.75), claude(FIT, 1))
    keys = {"success_check": [shell("echo checked")], "after": [SHOW]}
    ending = await bench.run(agent(result_schema="schema.json", **keys))
    assert (ending.error, ending.report.cost_usd) == ("the answer does not fit result_schema", 0.75)
    assert [line.strip() for line in bench.printed()[2:]] == ["failed bad_result"]


async def test_with_its_session_gone_it_is_reminded_of_the_task_and_both_costs_count(bench, home):
    gone = claude("", 0, is_error=True, errors=["No conversation found"])
    answers(home, "claude", claude("Looks good.", 0.5), gone, claude(FIT, 0.25, session_id="s2"))
    ending = await bench.run(agent(result_schema="schema.json", prompt="Review it"))
    assert (ending.outcome, ending.report.cost_usd) == ("success", 0.75)
    assert asked(home, "stdin.3").startswith("Review it")
    assert "Looks good." in asked(home, "stdin.3")


@pytest.mark.parametrize(("key", "seen"), [("prompt", "argv.1"), ("prompt_template", "stdin.1")])
async def test_an_agent_with_no_flag_is_told_the_schema(bench, home, key, seen):
    answers(home, "crush", "Looks good.\n", FIT)
    keys = {"prompt": None, key: "Review it"}
    ending = await bench.run(agent(harness="crush", result_schema="schema.json", **keys))
    assert ending.outcome == "success"
    assert '"required":["summary"]' in asked(home, seen)


@pytest.mark.parametrize(("written", "cause"), [(FIT, None), ("{}", "bad_result")])
async def test_a_command_is_checked_and_runs_once(bench, written, cause):
    argv = shell(f"echo ran; echo '{written}' > $HARNESS_RESULT_FILE")
    ending = await bench.run(job(argv=argv, result_schema="schema.json"))
    assert (ending.failure_cause, bench.printed()) == (cause, ["ran"])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{", "is not JSON"),
        ("[]", "is not a JSON Schema"),
        ('{"type": "thing"}', "is not a JSON Schema: \\$.type"),
        ('{"$ref": "http://127.0.0.1:9/s.json"}', "which is not in that file"),
        ('{"items": {"$ref": "#/$defs/gone"}}', "which is not in that file"),
        (json.dumps({"title": "x" * 33_000}), "is over the limit of 32 KiB"),
    ],
    ids=range(6),
)
def test_a_bad_schema_is_refused_with_the_config(home, text, problem):
    home.write("schema.json", text)
    with pytest.raises(ConfigError, match=problem):
        home.load(webhook(), job(result_schema="schema.json"))
