"""What is learned from each real agent's output."""

from itertools import groupby

import pytest

from harness.agents import AGENTS
from harness.agents.base import FAILED, LIMITED, MAX_ANSWER
from harness.agents.stream import ReportReader
from tests.agents.streams import claude, lines, recorded

REPORTING = ["claude-code", "codex", "gemini", "opencode"]
ANSWER = "All **done**.\nSecond line."


def report_of(kind, stream):
    reader = ReportReader(AGENTS[kind])
    reader.feed(stream.replace("\n", "\r\n").encode())  # as a terminal sends it
    return reader.finish()


def replay(name, upto=None):
    return report_of(name.split("/")[0], "".join(recorded(name).splitlines(True)[:upto]))


@pytest.mark.parametrize(
    ("kind", "figures"),
    [
        ("claude-code", {"cost_usd": 0.02808, "turns": 2, "input_tokens": 2400, "denials": 0}),
        ("codex", {"turns": 1, "input_tokens": 2000}),
        ("gemini", {"input_tokens": 2000}),
        ("opencode", {"cost_usd": 0.02112, "turns": 2, "input_tokens": 2400}),
    ],
)
def test_a_run_that_uses_a_tool(kind, figures):
    report = replay(f"{kind}/tool")
    assert (report.concluded, report.failure, report.answer) == (True, None, ANSWER)
    assert report.to_json() == figures | {"output_tokens": 1000, "session_id": report.session_id}
    assert AGENTS[kind].reports_cost == ("cost_usd" in figures)


@pytest.mark.parametrize("kind", REPORTING)
def test_a_resumed_run_counts_one_model_call_once_cumulative_figures_are_subtracted(kind):
    first, second = replay(f"{kind}/tool"), replay(f"{kind}/resumed")
    assert second.session_id == first.session_id
    for name in ("cost_usd", "input_tokens", "output_tokens"):
        if two_calls := getattr(first, name):
            earlier = two_calls if name in AGENTS[kind].cumulative_fields else 0
            assert getattr(second, name) - earlier == pytest.approx(two_calls / 2)


@pytest.mark.parametrize(
    "name", [*(f"{kind}/lost-session" for kind in REPORTING), "gemini/other-folder"]
)
def test_a_lost_session(name):
    report = replay(name)
    assert (report.session_lost, report.session_id) == (True, None)


@pytest.mark.parametrize("kind", ["codex", "gemini", "opencode"])
def test_a_run_that_has_started_has_not_lost_its_session_whatever_it_prints(kind):
    stream = recorded(f"{kind}/tool") + recorded(f"{kind}/lost-session")
    assert not report_of(kind, stream).session_lost


@pytest.mark.parametrize("kind", REPORTING)
def test_an_api_error_is_no_limit_and_no_answer(kind):
    report = replay(f"{kind}/api-error")
    assert (report.failure, report.limited, report.answer) == (FAILED, False, None)


@pytest.mark.parametrize(
    ("name", "resets_at"),
    [
        ("claude-code/rate-limit", None),
        ("claude-code/usage-limit", 1798268545),
        ("codex/rate-limit", None),
        ("codex/usage-limit", None),
        ("gemini/rate-limit", None),
        ("gemini/usage-limit", None),
        ("opencode/rate-limit", pytest.approx(1798261475.668, abs=0.01)),
    ],
)
def test_a_limit(name, resets_at):
    report = replay(name)
    assert (report.failure, report.limited, report.resets_at) == (LIMITED, True, resets_at)


def test_a_limit_that_the_run_got_past_is_not_its_ending():
    rejected = {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"}}
    assert not report_of("claude-code", lines(rejected) + claude()).limited


def test_claudes_own_cap_is_no_usage_limit():
    report = replay("claude-code/cost-cap")
    assert report.failure == "the agent reached its spending limit"
    assert (report.limited, report.cost_usd, report.output_tokens) == (False, 0.01404, 500)


def test_an_empty_error_result_does_not_erase_the_cost():
    empty = {"type": "result", "subtype": "error_during_execution", "total_cost_usd": 0}
    report = report_of("claude-code", claude(total_cost_usd=1.25) + lines(empty))
    assert (report.failure, report.cost_usd, report.output_tokens) == (FAILED, 1.25, 25)
    assert report.session_id == "s-1"


def test_a_subagents_tokens_count():
    report = replay("claude-code/subagent")
    assert (report.input_tokens, report.output_tokens, report.turns) == (4800, 2000, 3)


def test_a_cost_has_no_noise_in_its_last_digits():
    assert replay("claude-code/edit").cost_usd == 0.04212


def test_a_background_task_outlasts_a_result_and_then_wakes_the_model():
    count = len(recorded("claude-code/background").splitlines())
    reports = (replay("claude-code/background", upto) for upto in range(count + 1))
    states = [state for state, _ in groupby((r.concluded, r.open_tasks) for r in reports)]
    assert states == [(False, 0), (False, 1), (True, 1), (True, 0), (False, 0), (True, 0)]


@pytest.mark.parametrize("kind", ["claude-code", "codex", "gemini"])
def test_a_run_that_dies_has_no_figures_but_can_be_resumed(kind):
    report = replay(f"{kind}/tool", upto=-1)
    assert report.to_json() is None
    assert report.session_id == replay(f"{kind}/tool").session_id


@pytest.mark.parametrize(
    ("name", "cost"), [("opencode/tool", 0.01056), ("claude-code/background", 0.02808)]
)
def test_a_run_that_dies_keeps_the_cost_that_it_had_reported(name, cost):
    report = replay(name, upto=-1)
    assert (report.concluded, report.to_json()["cost_usd"]) == (False, cost)


def test_opencode_stops_at_a_denial():
    figures = replay("opencode/denied").to_json()
    assert (figures["denials"], figures["cost_usd"]) == (1, 0.01056)


def test_gemini_in_a_folder_that_it_does_not_trust():
    assert "trust_workspace" in replay("gemini/untrusted").failure


def test_crushs_answer_is_all_its_text_without_the_terminals_codes():
    assert replay("crush/tool").answer == "Let me look.All **done**.\nSecond\n"
    assert (
        report_of("crush", '\x1b[1m{"type": "x"}\x1b[0m\n{"a": 1}\n').answer
        == '{"type": "x"}\n{"a": 1}\n'
    )
    assert report_of("crush", "x" * MAX_ANSWER + "end").answer == "x" * (MAX_ANSWER - 4) + "end\n"


def test_a_session_id_cannot_be_an_option():
    assert report_of("claude-code", claude(session_id="--help")).session_id is None
