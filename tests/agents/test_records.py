"""The command line that each agent gets, and the record that its stream makes."""

import pytest

from tests.agents.streams import claude, codex
from tests.support.tables import LISTEN, agent, webhook

FLAGS = {"model": "m", "auto_accept": True, "max_turns": 5, "args": ["--extra", "x"]}
CLAUDE = "claude -p --output-format stream-json --verbose"
GEMINI = "gemini --output-format stream-json"
REPORTED = {"turns": 2, "input_tokens": 100, "output_tokens": 25, "denials": 0, "session_id": "s-1"}
REPORTED |= {"cost_usd": 0.25}
CODEX_REPORTED = {"turns": 1, "input_tokens": 100, "output_tokens": 25, "session_id": "t-1"}


@pytest.mark.parametrize(
    ("kind", "keys", "argv"),
    [
        ("claude-code", {}, f"{CLAUDE} -- go"),
        (
            "claude-code",
            FLAGS,
            f"{CLAUDE} --model m --dangerously-skip-permissions --max-turns 5 --extra x -- go",
        ),
        ("claude-code", {"prompt": None, "prompt_template": "go"}, CLAUDE),
        ("codex", {}, "codex exec --json -- go"),
        ("codex", FLAGS, "codex exec --json --model m --sandbox workspace-write --extra x -- go"),
        ("codex", {"prompt": None, "prompt_template": "go"}, "codex exec --json -- -"),
        ("gemini", {}, f"{GEMINI} --prompt=go"),
        (
            "gemini",
            FLAGS,
            f"{GEMINI} --model m --approval-mode yolo --skip-trust --extra x --prompt=go",
        ),
        ("gemini", {"prompt": None, "prompt_template": "go"}, GEMINI),
        ("opencode", FLAGS, "opencode run --format json --model m --auto --extra x -- go"),
        ("opencode", {"prompt": None, "prompt_template": "go"}, "opencode run --format json"),
        ("crush", {}, "crush run --quiet -- go"),
        ("crush", FLAGS, "crush run --quiet --model m --extra x -- go"),
    ],
)
async def test_the_command_line(rig, home, kind, keys, argv):
    await rig.start(agent(harness=kind, schedule="@yearly", **{"prompt": "go"} | keys))
    await rig.call("trigger", name="review")
    assert (await home.seen("review", 1))["argv"] == argv.split()


async def test_claude_gets_the_same_flags_for_its_event_whether_or_not_there_is_one(rig, home):
    await rig.start(LISTEN, webhook(), agent(prompt="go"))
    await rig.fire()
    await rig.ended()
    await rig.call("trigger", name="review")
    fired, manual = [(await home.seen("review", run_id))["argv"] for run_id in (1, 2)]
    assert fired == manual
    assert fired[:7] == [*CLAUDE.split(), "--allowedTools", 'Bash(cat "$HARNESS_EVENT_FILE")']
    assert (fired[7], fired[9:]) == ("--append-system-prompt", ["--", "go"])


@pytest.mark.parametrize(
    ("kind", "stream", "outcome", "error", "reported"),
    [
        ("claude-code", claude(), "success", None, REPORTED),
        ("claude-code", claude().rstrip(), "success", None, REPORTED),
        ("claude-code", claude(is_error=True), "failed", "the agent reported an error", REPORTED),
        (
            "claude-code",
            claude(subtype="error_max_turns"),
            "failed",
            "the agent reached its turn limit",
            REPORTED,
        ),
        (
            "claude-code",
            claude(permission_denials=[{}, {}]),
            "success",
            None,
            REPORTED | {"denials": 2},
        ),
        ("claude-code", claude(is_error=True)[:-30], "success", None, None),
        ("codex", codex(), "success", None, CODEX_REPORTED),
        ("codex", codex(status="declined"), "success", None, CODEX_REPORTED | {"denials": 1}),
        (
            "codex",
            codex(failure="AGENT ERROR"),
            "failed",
            "the agent reported an error",
            {"turns": 1, "session_id": "t-1"},
        ),
        ("codex", codex()[:-30], "success", None, None),
        ("crush", claude(is_error=True), "success", None, None),
    ],
    ids=[
        *(
            "success",
            "no final newline",
            "error on exit 0",
            "turn limit",
            "denials",
            "cut mid-line",
        ),
        *(
            "codex success",
            "codex denial",
            "codex error on exit 0",
            "codex cut mid-line",
            "plain text",
        ),
    ],
)
async def test_the_record_says_what_the_agent_reported(
    rig, home, kind, stream, outcome, error, reported
):
    home.write("~/stdout", stream)
    await rig.start(LISTEN, webhook(), agent(harness=kind))
    await rig.fire()

    record = await rig.ended()
    assert (record["outcome"], record["exit_code"]) == (outcome, 0)
    assert (record.get("error"), record.get("agent")) == (error, reported)
    assert "AGENT" not in str(record)


async def test_figures_that_are_not_figures_are_left_out(rig, home):
    odd = {"total_cost_usd": -1, "num_turns": "two", "session_id": "AGENT TEXT", "usage": []}
    home.write("~/stdout", claude(**odd))
    await rig.start(LISTEN, webhook(), agent())
    await rig.fire()
    assert (await rig.ended())["agent"] == {"denials": 0}


async def test_a_good_result_does_not_excuse_a_bad_exit(rig, home):
    home.write("~/stdout", claude())
    home.write("~/exit", "4")
    await rig.start(LISTEN, webhook(), agent())
    await rig.fire()
    record = await rig.ended()
    assert (record["outcome"], record["agent"]) == ("failed", REPORTED)


async def test_spend_and_denials_show_in_the_listings(rig, home):
    home.write("~/stdout", claude(permission_denials=[{}]))
    await rig.start(LISTEN, webhook(), agent(max_cost_per_day=10))
    for run_id in (1, 2):
        await rig.fire()
        await rig.ended(run_id)

    assert "$0.50 of $10.00  $0.50" in (await home.cli("jobs")).stdout
    for listing in (["jobs"], ["list"], ["runs", "review"], ["describe", "review"]):
        assert "success (1 denied)" in (await home.cli(*listing)).stdout
