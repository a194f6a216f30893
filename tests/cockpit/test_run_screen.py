"""One run's log and event."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_tui.transcript import log_file
from harness_tui.transcript.log_file import LogFile
from tests.agents.streams import claude
from tests.cockpit.driver import open_cockpit
from tests.support.home import until
from tests.support.tables import LISTEN, agent, table, webhook


async def test_a_log_is_followed_until_the_operator_scrolls_away(rig, home):
    os.mkfifo(pipe := home.path / "pipe")
    await rig.serve(argv=["cat", str(pipe)])
    with open(pipe, "r+b", buffering=0) as output:
        await rig.deliver()
        async with open_cockpit(rig, (80, 24)) as cockpit:
            await cockpit.wait_for("review", "running")
            await cockpit.press("l")
            await cockpit.wait_for("following")
            output.write(b"".join(b"line %d.\n" % n for n in range(100)))
            await cockpit.wait_for("line 99.")
            await cockpit.press("pageup")
            await cockpit.wait_until_gone("following")
            held_still = cockpit.rows[3:-2]
            output.write(b"the last line\n")
            await until(lambda: "the last line" in home.log("review", 1))
            output.close()
            await cockpit.wait_for("✓ success")
            assert cockpit.rows[3:-2] == held_still
            await cockpit.press("G")
            await cockpit.wait_for("run 1 ended: success")


async def test_a_log_of_100_mb_is_opened_unread_then_searched_and_copied(rig, home, monkeypatch):
    await rig.serve()
    await rig.deliver()
    await rig.ended()
    with home.job_file("review", "1.log").open("ab") as log:
        for number in range(100):
            log.write((b"x" * 63 + b"\n") * 16384 + b"Marker %d.\n" % number)
    offsets, real = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *args: offsets.append(args[2]) or real(*args))
    async with open_cockpit(rig, (80, 24)) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("l")
        await cockpit.wait_for("Marker 99.")
        assert min(offsets) > 99 * 2**20
        await cockpit.press("/", *"marker", "enter")
        await cockpit.wait_for("/marker")
        for key, number in (("n", 0), ("n", 1), ("N", 0), ("N", 99)):
            await cockpit.press(key)
            await cockpit.wait_for(f"Marker {number}.")
        await cockpit.press("y")
        await cockpit.wait_for_toast("Copied")
        assert cockpit.app.clipboard.endswith("x\nMarker 99.")


async def test_a_transcript_can_be_seen_raw_and_an_event_unfolded(rig, home):
    home.write("~/stdout", claude())
    await rig.start(LISTEN, webhook(), agent())
    await rig.deliver({"pull_request": {"title": "In sight", "user": {"login": "Folded away"}}})
    await rig.ended()
    async with open_cockpit(rig, (100, 30)) as cockpit:
        await cockpit.wait_for("review", "$0.25")
        await cockpit.press("l")
        await cockpit.wait_for("● AGENT TEXT")
        await cockpit.press("v")
        await cockpit.wait_for('{"type": "system"')
        await cockpit.press("tab")
        await cockpit.wait_for("AGENT RESULT")
        await cockpit.press("tab")
        await cockpit.wait_for('title "In sight"')
        assert "Folded away" not in cockpit.text
        await cockpit.click("user {1 key}")
        await cockpit.wait_for('login "Folded away"')


async def test_a_residents_log_goes_on_across_a_restart(rig, home):
    home.hold()
    await rig.start(table("harness", "docs", harness="command", argv=["worker"], enabled=True))
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("docs", "running")
        await cockpit.press("enter")
        await cockpit.wait_for("working on docs")
        home.write("~/stdout", "second life\n")
        await rig.call("restart", name="docs")
        await cockpit.wait_for("second life")


@pytest.mark.parametrize(
    "output", ["\x1b]52;c;aGk=\x07\x1b[2J\x9b1m[red]x[/]", "\x1b[38;5m" * 9999]
)
async def test_output_has_no_hold_on_the_terminal(rig, home, output):
    home.write("~/stdout", output + "[/bold]end\n")
    await rig.serve(description="[/oops] \u202e")
    await rig.deliver()
    await rig.ended()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("[/oops] \\u202e")
        await cockpit.press("l")
        await cockpit.wait_for("run 1 ended")
        assert cockpit.text.replace("\n", "").isprintable()


@given(st.lists(st.text("ab", max_size=9), min_size=1, max_size=12), st.booleans(), st.data())
async def test_a_scan_meets_each_line_once_wherever_chunks_end(tmp_path, lines, backwards, data):
    (path := tmp_path / "log").write_text("".join(f"{line}\n" for line in lines))
    starts = [sum(len(line) + 1 for line in lines[:n]) for n in range(len(lines))]
    first = data.draw(st.integers(0, len(lines) - 1))
    wanted = [starts[n] for n in [*range(first, len(lines)), *range(first)] if "ab" in lines[n]]
    file = LogFile(str(path))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_file, "CHUNK", 7)
        scan = file.scan(starts[first], lambda text: b"ab" in text, backwards=backwards)
        found = [offset async for offset in scan]
    file.close()
    assert found == (wanted[::-1] if backwards else wanted)


def test_a_log_that_starts_over_is_read_from_its_new_beginning(tmp_path):
    (path := tmp_path / "log").write_text("old\n")
    file = LogFile(str(path))
    path.rename(tmp_path / "log.1")
    path.write_text("new and longer\n")
    assert file.check_for_output()
    assert file.line_at(0) == b"new and longer\n"
    file.close()
