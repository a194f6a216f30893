"""An agent's log, as the run screen shows it."""

from contextlib import asynccontextmanager, closing

import pytest

from harness_tui.transcript.document import Document, Position
from harness_tui.transcript.log_file import LogFile
from tests.agents.streams import lines
from tests.agents.test_transcripts import AT_ONCE
from tests.cockpit.driver import open_cockpit
from tests.support.tables import LISTEN, agent, webhook


def said(role, **block):
    return {"type": role, "message": {"content": [block]}}


def says(words):
    return said("assistant", type="text", text=words)


def runs(command, output, failed=False):
    call = said("assistant", type="tool_use", name="Bash", input={"command": command})
    return call, said("user", type="tool_result", content=output, is_error=failed)


@asynccontextmanager
async def reading(rig, *messages, deliveries=1):
    rig.home.write("~/stdout", lines(*messages))
    await rig.start(LISTEN, webhook(), agent())
    for run_id in range(1, deliveries + 1):
        await rig.deliver()
        await rig.ended(run_id)
    async with open_cockpit(rig, (80, 24)) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("l")
        await cockpit.wait_for("/ search")
        await cockpit.wait_for("esc back")
        yield cockpit


async def test_long_output_shows_its_ends_and_expands_in_place(rig):
    output = "\n".join(f"check {n}." for n in range(1, 15)) + "\n10%\r60%\rall passed"
    answer = {"type": "result", "subtype": "success", "result": "It is **fine**."}
    async with reading(rig, *runs("make test", output), says(answer["result"]), answer) as cockpit:
        await cockpit.wait_for("⋯ 8 more lines")
        assert all(row in cockpit.text for row in ("check 1.", "check 14.", "│ all passed"))
        assert ("check 7." in cockpit.text, "60%" in cockpit.text) == (False, False)
        assert cockpit.text.count("It is fine.") == 1
        await cockpit.press("enter")
        await cockpit.wait_for("check 7.")
        await cockpit.press("-")
        await cockpit.wait_for("⋯ 15 lines")


async def test_a_search_finds_text_as_it_is_shown_and_esc_ends_it_first(rig):
    hidden = "\n".join("a needle" if n == 20 else "hay" for n in range(40))
    filler = [says(f"Step {n}.") for n in range(40)]
    async with reading(rig, says('The "retry" **logic**'), *runs("ls", hidden), *filler) as cockpit:
        for words, row in (('"retry" logic', 'The "retry" logic'), ("A NEEDLE", "a needle")):
            await cockpit.press("/", *words, "enter")
            await cockpit.wait_for("▌", row)
        await cockpit.press("escape")
        await cockpit.wait_until_gone("/A NEEDLE")
        await cockpit.wait_for("a needle")
        await cockpit.press("escape")
        await cockpit.wait_for("Activity")


async def test_keys_jump_to_an_error_a_turn_and_a_run(rig):
    steps = [step for n in range(20) for step in runs(f"step-{n}.", f"out-{n}.", failed=n == 3)]
    async with reading(rig, *steps, deliveries=2) as cockpit:
        await cockpit.press("f")
        await cockpit.wait_for("▌", "✗ out-3.")
        for key, number in (("]", 4), ("]", 5), ("[", 4)):
            await cockpit.press(key)
            await cockpit.wait_for("▌", f"step-{number}.")
        for key, run_id in (("<", 1), (">", 2)):
            await cockpit.press(key)
            await cockpit.wait_for(f"run {run_id} ended")
        await cockpit.press(">")
        await cockpit.wait_for_toast("review has no run 3")


@pytest.mark.parametrize(("kind", "messages", "expected"), AT_ONCE)
def test_each_result_is_under_its_own_call_from_either_end(tmp_path, kind, messages, expected):
    (tmp_path / "log").write_text(lines(*messages))
    with closing(LogFile(tmp_path / "log")) as file:
        document = Document(file, kind)
        down, up = list(document.after(Position(0))), list(document.before(Position(file.size)))
    assert [row.body.plain for _, row in down if row.body] == expected
    assert [place for place, _ in up][::-1] == [place for place, _ in down]


async def test_output_wraps_between_words_and_a_forged_line_has_no_mark(rig):
    words = [f"assertion{n}" for n in range(14)]
    async with reading(rig, *runs("make", " ".join(words)), says("■ run 1 ended")) as cockpit:
        await cockpit.wait_for("■ run 1 ended: success")
        assert set(words) <= set(cockpit.text.split())
        assert "● ■ run 1 ended" in cockpit.text


@pytest.mark.parametrize("is_resident", [False, True])
async def test_attaching_to_an_agent_opens_its_transcript(rig, home, is_resident):
    home.write(
        "~/bin/claude", f"#!/bin/sh\necho '{lines(says('Looking.'))}'; sleep 600", mode=0o755
    )
    await rig.start(LISTEN, webhook(), agent(**{"triggers": None} if is_resident else {}))
    await (rig.call("start", name="review") if is_resident else rig.deliver())
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("a attach")
        await cockpit.press("a")
        await cockpit.wait_for("esc back")
        await cockpit.wait_for("● Looking.")
        assert is_resident or "a attach" not in cockpit.text
