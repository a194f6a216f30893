"""An agent's stream, as a person reads it."""

import json
import re
from itertools import pairwise

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.agents import AGENTS
from harness.agents.stream import ReportReader, Transcript, begins_turn, entries
from harness.model.text import one_line, safe_output
from tests.agents.streams import RECORDED, claude, codex, lines, recorded

WORDS = (
    *("type", "subtype", "message", "content", "text", "item", "usage", "input", "name", "error"),
    *("result", "assistant", "user", "tool_use", "tool_result", "item.completed", "turn.completed"),
    *("command_execution", "command", "file_change", "changes", "todo_list", "items", "\x1b[2J"),
)
MESSAGES = st.recursive(
    st.sampled_from([*WORDS, None, True, -1, 10**400, 0.5]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=6,
)
ANSWER = ["● All **done**.", "  Second line."]
REAL_LINES = [
    (path.parent.name, line)
    for path in sorted(RECORDED.glob("*/*.txt"))
    for line in path.read_text(encoding="utf-8").splitlines()
    if line.startswith("{")
]


def read(kind, stream):
    transcript = Transcript(kind)
    shown = [text for line in stream.encode().splitlines(True) for text in transcript.feed(line)]
    return [click.unstyle(text) for text in (*shown, *transcript.flush())]


def replay(name):
    return read(name.split("/")[0], recorded(name))


def test_claudes_stream():
    assert read("claude-code", claude(permission_denials=[{}])) == [
        *("· started with a-model", "● AGENT TEXT", "→ Bash ls", "  a.py", "  b.py"),
        "✔ done, 2 turns, $0.2500, 1 tool call denied",
    ]


def test_claudes_notices():
    notices = lines(
        {"type": "system", "subtype": "permission_denied", "tool_name": "Bash"},
        {"type": "system", "subtype": "model_fallback", "content": "Switched models"},
        {"type": "system", "subtype": "api_retry", "attempt": 2},
    )
    expected = ["· Bash was denied", "· Switched models", "· the API call failed; retry 2"]
    assert read("claude-code", notices) == expected


def test_codexs_stream():
    assert read("codex", codex(failure="out of quota")) == [
        *("· started", "✘ Reconnecting... 1/5", "→ ls", "  a.py", "● AGENT TEXT"),
        *("✘ the agent reported an error", "  out of quota"),
    ]


@pytest.mark.parametrize("kind", [*AGENTS, "command"])
@pytest.mark.parametrize(
    "line",
    [
        "plain [b]text[/b]",
        '{"type": "new"}',
        '{"type": "assistant", "message": {"content": [1]}}',
        '{"cut',
    ],
)
def test_a_line_that_is_not_understood_is_shown_as_it_is(kind, line):
    assert read(kind, line + "\n") == [line]


@pytest.mark.parametrize("failed", [False, True])
def test_a_long_tool_result_shows_its_head_and_tail(failed):
    text = "\n".join(map(str, range(100)))
    block = {"type": "tool_result", "is_error": failed, "content": [{"type": "text", "text": text}]}
    shown = read("claude-code", lines({"type": "user", "message": {"content": [block]}}))
    assert [row[2:] for row in shown] == [
        *map(str, range(6)),
        "(88 more lines in the raw log)",
        *map(str, range(94, 100)),
    ]


def test_every_real_line_is_understood():
    assert {kind for kind, _ in REAL_LINES} == {k for k, a in AGENTS.items() if a.prints_json}
    assert [line for kind, line in REAL_LINES if entries(kind, line.encode()) is None] == []


@pytest.mark.parametrize(
    ("kind", "call", "verdict"),
    [
        ("claude-code", "Bash echo hello | tee made.txt", "done, 2 turns, $0.0281"),
        ("codex", "/bin/bash -lc 'echo hello | tee made.txt'", "done, 2,000 tokens in, 1,000 out"),
        (
            "gemini",
            "run_shell_command echo hello | tee made.txt",
            "done, 2,000 tokens in, 1,000 out",
        ),
        ("opencode", "bash echo hello | tee made.txt", "done"),
    ],
)
def test_a_run_ends_with_its_answer_once_and_then_its_result(kind, call, verdict):
    assert replay(f"{kind}/tool")[-5:] == [f"→ {call}", "  hello", *ANSWER, f"✔ {verdict}"]


@pytest.mark.parametrize("kind", ["claude-code", "gemini", "opencode"])
def test_writes_and_edits_are_diffs_and_each_begins_a_turn(kind):
    stream = recorded(f"{kind}/edit").encode().splitlines()
    steps = [step for line in stream for step in entries(kind, line)]
    assert [step.text for step in steps if step.role == "diff"] == ["+one\n+two", "-two\n+2"]
    assert sum(begins_turn(*pair) for pair in pairwise(steps)) == 2


@pytest.mark.parametrize(("size", "kept"), [(3, " "), (5000, "+")])
def test_a_diff_matches_lines_up_unless_it_is_huge(size, kept):
    edit = {
        "file_path": "a",
        "old_string": "x\n" * size + "old",
        "new_string": "x\n" * size + "new",
    }
    line = lines({"type": "tool_use", "tool_name": "replace", "parameters": edit})
    rows = entries("gemini", line.encode())[-1].text.split("\n")
    assert (rows.count(kept + "x"), "-old" in rows, rows[-1]) == (size, True, "+new")


def test_a_streamed_message_that_was_cut_short_is_still_shown():
    stream = recorded("gemini/tool").splitlines(True)[:-1]
    assert read("gemini", "".join(stream))[-2:] == ANSWER


def test_claudes_limits_and_tasks_read_as_notes():
    limit = "· reached the five hour limit, which resets at 2026-12-26 07:02 UTC"
    assert limit in replay("claude-code/usage-limit")
    assert [row for row in replay("claude-code/background") if row.startswith("· task")] == [
        "· task started: sleep 3; echo late",
        '· task completed: Background command "sleep 3; echo late" completed (exit code 0)',
    ]
    allowed = {"type": "rate_limit_event", "rate_limit_info": {"status": "allowed"}}
    assert read("claude-code", lines(allowed)) == []


def test_a_subagents_words_are_not_a_message():
    (line,) = (line for kind, line in REAL_LINES if '"parent_tool_use_id":"' in line)
    assert [step.role for step in entries("claude-code", line.encode())] == ["output"]


@pytest.mark.parametrize("kind", ["claude-code", "codex", "gemini", "opencode"])
def test_an_api_error_is_shown_in_the_apis_words(kind):
    assert "mock refuses" in "".join(replay(f"{kind}/api-error")[-2:])


def test_output_keeps_its_colour_and_loses_every_other_hold_on_the_terminal():
    hostile = "\x1b[31mred\x1b[0m\x1b[2J\x1b]52;c;aGk=\x07\x1bP!\x9b1m\rover\u202e\r\n"
    assert safe_output(hostile) == "\x1b[31mred\x1b[0m\\x1bP!\\x9b1m\\rover\\u202e\n"


@given(st.text(st.sampled_from("\x1b[]0;m\x07\\\r\n\x9b\x08Ja?")))
def test_no_text_can_send_a_control_sequence(text):
    assert one_line(text).isprintable()
    assert re.sub(r"\x1b\[[0-9;:]*m|\n", "", safe_output(text)).isprintable()


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from objects_in(inner)


@given(real=st.sampled_from(REAL_LINES), data=st.data())
def test_no_mangled_message_breaks_the_transcript_or_the_report(real, data):
    kind, message = real[0], json.loads(real[1])
    target = data.draw(st.sampled_from(list(objects_in(message))))
    target[data.draw(st.sampled_from([*target] or WORDS))] = data.draw(MESSAGES)
    reader = ReportReader(AGENTS[kind])
    reader.feed(lines(message).encode())

    json.dumps(vars(reader.finish()), allow_nan=False)
    assert all(text.isprintable() for text in read(kind, lines(message)))


@given(st.lists(st.integers(1, 200), min_size=1))
def test_the_report_does_not_depend_on_how_output_arrives(sizes):
    data, reader = claude().encode(), ReportReader(AGENTS["claude-code"])
    for size in sizes:
        reader.feed(data[:size])
        data = data[size:]
    reader.feed(data)
    assert reader.finish().cost_usd == 0.25


def test_stderr_that_ends_no_line_hides_nothing():
    stream = "Warning" + lines({"type": "result", "is_error": True})
    reader = ReportReader(AGENTS["claude-code"])
    reader.feed(stream.encode())
    assert reader.finish().failure == "the agent reported an error"
    assert read("claude-code", stream) == ["· Warning", "✘ the agent reported an error"]


def calls(*names):
    blocks = ({"type": "tool_use", "id": n, "name": "Bash", "input": {"command": n}} for n in names)
    return {"type": "assistant", "message": {"content": list(blocks)}}


def answers(name, text=None, **fields):
    content = f"{name} says" if text is None else text
    block = {"type": "tool_result", "tool_use_id": name, "content": content, **fields}
    return {"type": "user", "message": {"content": [block]}}


def codex_command(name, stage, code=None):
    item = {"type": "command_execution", "id": name, "command": name, "exit_code": code}
    return {"type": f"item.{stage}", "item": item | {"aggregated_output": f"{name} says"}}


def gemini_call(name):
    return {"type": "tool_use", "tool_id": name, "tool_name": "sh", "parameters": {"command": name}}


REMARK = {"type": "assistant", "message": {"content": "Wait."}}
AT_ONCE = [
    (
        "claude-code",
        [calls("a"), calls("b"), answers("a", is_error=True), answers("b")],
        ["Bash a", "a says", "Bash b", "b says"],
    ),
    (
        "claude-code",
        [calls("a", "b", "c"), answers("c"), answers("a", ""), answers("b")],
        ["Bash c", "c says", "Bash a", "Bash b", "b says"],
    ),
    (
        "claude-code",
        [calls("a"), REMARK, calls("b"), answers("a"), answers("b"), calls("c")],
        ["Bash a", "Wait.", "Bash a", "a says", "Bash b", "b says", "Bash c"],
    ),
    (
        "claude-code",
        [calls("b"), answers("a"), answers("b")],
        ["(an earlier call)", "a says", "Bash b", "b says"],
    ),
    (
        "codex",
        [codex_command(name, "started") for name in "ab"]
        + [codex_command("a", "completed", 1), codex_command("b", "completed", 0)],
        ["a", "exit 1", "a says", "b", "b says"],
    ),
    (
        "gemini",
        [*map(gemini_call, "ab")]
        + [{"type": "tool_result", "tool_id": name, "output": f"{name} says"} for name in "ab"],
        ["sh a", "a says", "sh b", "b says"],
    ),
]


@pytest.mark.parametrize(("kind", "messages", "expected"), AT_ONCE)
def test_each_result_is_under_its_own_call(kind, messages, expected):
    assert [row[2:] for row in read(kind, lines(*messages))] == expected


def test_a_call_that_was_shown_while_it_ran_is_repeated_only_if_another_followed():
    transcript, rows = Transcript("claude-code"), []
    for message in (calls("a"), calls("b"), answers("b"), answers("a")):
        rows += [*transcript.feed(lines(message).encode()), *transcript.flush_calls()]
    shown = [click.unstyle(row)[2:] for row in rows]
    assert shown == ["Bash a", "Bash b", "b says", "Bash a", "a says"]
