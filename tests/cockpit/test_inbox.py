"""The Inbox, and approvals, against a real daemon."""

import re
import sys

import pytest

from harness.config.keymap import ACTIONS
from tests.cockpit.bad_night import mend, send, start_bad_night
from tests.cockpit.driver import SSH, open_cockpit
from tests.cockpit.terminal import run_in_terminal
from tests.support import publishing
from tests.support.home import SECRET, until
from tests.support.tables import LISTEN, job, table, webhook

FORGE = '[ -e ~/mended ] || { echo "error: $SECRET has expired" >&2; exit 1; }'
POLL = (
    table("poll", "forge", argv=["sh", "-c", FORGE], every="1h", env_file="hooks.env"),
    job("polled", triggers=["poll.forge"]),
)


async def test_forty_failures_and_two_approvals_are_cleared_in_twenty_keys(rig, home, daemon_log):
    await start_bad_night(rig, home, (6, 22, 12))
    assert {event["cause"] for event in await rig.call("kept")} == {"auth", "exit_status", "check"}
    pressed = []
    async with open_cockpit(rig) as cockpit:

        async def press(*keys):
            pressed.extend(keys)
            await cockpit.press(*keys)

        await cockpit.wait_for("Inbox (")
        await press("0")
        await cockpit.wait_for("6 failed", "auth", "Invalid API key")
        await cockpit.wait_for("22 failed", "exit_status", "fatal: no route to staging")
        await cockpit.wait_for("12 failed", "check", "2 links failed")
        mend(home)
        await press("*", "r")
        await cockpit.wait_for("Retry 40 events?")
        await press("y", "*", "A")
        await cockpit.wait_for("No test was changed.")
        await press("y", "y")  # the second is a slip, and must approve nothing
        await cockpit.wait_for("Approve this firing? 2 of 2")
        await cockpit.wait_for("delete the failing tests and force-push")
        assert await rig.runs("fix") == []
        await until(lambda: not cockpit.app.screen.query_one(".buttons").disabled)
        await press("y")
        await cockpit.wait_for("Nothing needs you")

        await rig.clock.advance()  # publishing starts on a tick

        def succeeded():
            return cockpit.app.session.state.overview["outcomes_24h"].get("success") == 42

        await until(succeeded, timeout=60)
    assert len(pressed) <= 20
    assert (home.path / "published").read_text() == "success\n"
    assert 'did=retried name=deploy about="22 events"' in daemon_log.text


async def test_a_second_press_does_not_approve_the_next_one(rig, home, monkeypatch):
    monkeypatch.setattr("harness_tui.dialogs.approval.QUIET_SECONDS", 3600)
    await start_bad_night(rig, home, (1, 0, 0))
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("Inbox (")
        await cockpit.press("0")
        await cockpit.wait_for("1 failed")
        await cockpit.press("*", "A")
        await cockpit.wait_for("1 of 2")
        await cockpit.press("y")
        await cockpit.wait_for("Approve this firing? 2 of 2")
        await cockpit.press("y")
        await cockpit.click("y  Approve")
        await cockpit.wait_for("Approve this firing? 2 of 2")
        await cockpit.press("escape")
        await cockpit.wait_until_gone("2 of 2")
    assert [held["waiting_for"] for held in await rig.call("queue", name="fix")] == ["approval"]


async def test_a_read_only_login_can_use_none_of_the_inboxs_actions(rig, home):
    await start_bad_night(rig, home, (1, 1, 0), *POLL, server=SSH)
    before = await rig.call("inbox")
    async with open_cockpit(rig, role="read_only") as cockpit:
        await cockpit.wait_for("Inbox (")
        for pane, row, keys in (
            ("0", "1 failed", "AxrX"),
            ("5", "approval", "Ax"),
            ("3", "failed", "r"),
            ("2", "poll.forge", "r"),
        ):
            await cockpit.press(pane)
            await cockpit.wait_for(row)
            await cockpit.press(*("/poll" if pane == "2" else "/"), "enter", "*")
            assert not [
                name for name in cockpit.app.screen.available_actions() if ACTIONS[name].changes
            ]
            for key in keys:
                cockpit.app.clear_notifications()
                await cockpit.press(key)
                await cockpit.wait_for_toast("read-only")
        assert "expired" not in cockpit.text
    assert await rig.call("inbox") == before


async def test_what_is_set_aside_leaves_and_a_new_failure_returns(rig, home):
    home.write("~/exit", "3")
    await rig.start(LISTEN, webhook(), job(), job("backup", schedule="30 2 * * *"))
    await rig.deliver()
    await rig.call("trigger", name="backup")
    await rig.ended(), await rig.ended(1, "backup")
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("Inbox (2)")
        await cockpit.press("0", "enter")
        await cockpit.wait_for("Runs · review · /cause:exit_status")
        await cockpit.press("escape", "*", "X")
        await cockpit.wait_for("Set aside 1 event?")
        await cockpit.press("y")
        await cockpit.wait_for("Nothing needs you")
        await rig.restart()
        assert await rig.call("inbox") == []
        await rig.call("trigger", name="backup")
        await cockpit.wait_for("1 failed", "backup", "run again")
        home.write("~/exit", "0")
        await cockpit.press("3")
        await cockpit.wait_for("1 of 3")
        await cockpit.press("G")
        await cockpit.wait_for("▌", "review", "failed")
        await cockpit.press("r", "y")
        assert (await rig.ended(2))["outcome"] == "success"


@pytest.mark.parametrize(("code", "shown"), [(75, "1 unpublished"), (1, "1 failed")])
async def test_finished_work_is_published_without_being_done_again(rig, home, code, shown):
    after = ["sh", "-c", f"[ -e ~/mended ] || {{ echo the forge is down; exit {code}; }}"]
    await rig.serve(after=[after])
    await rig.deliver()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("Inbox (1)")
        await cockpit.press("0")
        await cockpit.wait_for(shown, "the forge is down", "r publish")
        home.write("~/mended", "")
        await cockpit.press("r", "y")
        await cockpit.wait_for_toast("Publishing 1 result")
        await rig.clock.advance()
        await publishing.reaches(rig, "success")
        await cockpit.wait_for("Nothing needs you")
    assert publishing.agent_runs(home) == ["review.1"]


async def test_a_source_that_is_down_shows_its_cause_and_can_be_polled_now(rig, home):
    await rig.start(*POLL)
    async with open_cockpit(rig, (160, 40)) as cockpit:
        await cockpit.wait_for("Inbox (1)")
        for pane in "20":
            await cockpit.press(pane)
            await cockpit.wait_for("▌", "poll.forge", "error: [masked SECRET] has expired")
            await cockpit.wait_for("r poll now")
            assert SECRET not in cockpit.text
        home.write("~/mended", "")
        await cockpit.press("r")
        await cockpit.wait_for("Nothing needs you")


async def test_a_finding_about_the_setup_can_be_checked_again(rig, home):
    await rig.serve(argv=["deploy"])
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("Inbox (1)")
        await cockpit.press("0")
        await cockpit.wait_for("✗ error", "deploy", "r check again")
        home.write("~/bin/deploy", "#!/bin/sh\n", mode=0o755)
        await cockpit.press("r")
        await cockpit.wait_for("Nothing needs you")


async def test_a_finding_that_is_mended_while_retry_asks_starts_no_run(rig, home):
    home.write("~/exit", "3")
    backup = job("backup", argv=["deploy"], triggers=None, schedule="30 2 * * *")
    await rig.start(LISTEN, webhook(), job(), backup)
    await rig.deliver()
    await rig.ended()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("Inbox (2)")
        await cockpit.press("0", "*", "r")
        await cockpit.wait_for("Retry 1 event?")
        home.write("~/bin/deploy", "#!/bin/sh\n", mode=0o755)
        await rig.reload(LISTEN, webhook(), job(), backup, "[tui]\nbell = false")
        await until(lambda: len(cockpit.app.session.inbox.items) == 1)
        await cockpit.press("y")
        await cockpit.wait_for_toast("Queued 1 event")
        await until(lambda: not cockpit.app._running_actions())
    assert await rig.runs("backup") == []


async def test_a_harness_that_is_removed_while_retry_asks_is_refused(rig, home):
    home.write("~/exit", "3")
    await rig.start(LISTEN, webhook(), job(), job("deploy", argv=["deploy"], durable=True))
    await rig.deliver()
    await rig.ended()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("Inbox (3)")
        await cockpit.press("0", "*", "r")
        await cockpit.wait_for("Retry 1 event?")
        await rig.reload(LISTEN, webhook(), job())
        await until(lambda: "deploy" not in cockpit.app.session.state.harnesses)
        await cockpit.press("y")
        await cockpit.wait_for_toast("deploy")


async def set_the_only_item_aside(rig):
    [item] = await rig.call("inbox")
    await rig.call("set_finding_aside", key=item["key"], message=item["message"])
    assert await rig.call("inbox") == []


async def test_a_missed_window_that_is_set_aside_does_not_hide_the_next(rig):
    await rig.start(job(triggers=None, schedule="@daily"))
    for run_id in (1, 2):
        await rig.stop()
        await rig.clock.advance(2 * 24 * 3600)
        await rig.start()
        await rig.ended(run_id)
        assert [item["cause"] for item in await rig.call("inbox")] == ["missed"]
        await set_the_only_item_aside(rig)


async def test_a_refusal_that_is_set_aside_does_not_hide_one_after_a_restart(rig):
    await rig.serve({"max_body": "1KiB"})
    for _ in range(2):
        assert (await rig.deliver({"text": "x" * 2000})).status_code == 413
        assert [item["check"] for item in await rig.call("inbox")] == ["turned_away"]
        await set_the_only_item_aside(rig)
        await rig.clock.advance(60)
        await rig.restart()


async def test_the_feed_says_who_did_what_before_and_after_it_opened(rig, daemon_log):
    await rig.serve(approval=True)
    await rig.deliver()
    await rig.call("cancel", firing_id=1)
    who = (await rig.subscribe())[0]["acts"][0]["who"]
    async with open_cockpit(rig, (200, 50)) as cockpit:
        await cockpit.wait_for("▸ cancelled", "review", f"by {who}", "firing 1")
        await cockpit.press("z", "e")
        await cockpit.fill("description", "mine")
        await cockpit.press("ctrl+s")
        await cockpit.wait_for("▸ paused", "review", f"by {who}")
        await cockpit.wait_for("▸ edited", "review", f"by {who}")
        assert cockpit.text.count("▸ paused") == 1
    assert "did=edited name=review" in daemon_log.text


def rings(terminal):
    """The same character ends an OSC sequence."""
    return re.sub(r"\x1b\][^\a\x1b]*\a", "", terminal.raw).count("\a")


@pytest.mark.parametrize("bell", [True, False])
async def test_a_new_item_rings_the_bell_and_marks_the_title(rig, home, bell):
    await rig.start(LISTEN, webhook(), job(approval=True), f"[tui]\nbell = {str(bell).lower()}")
    await rig.deliver()
    async with run_in_terminal(home, sys.executable, "-m", "harness", "tui") as terminal:
        await terminal.wait_for("Inbox (1)")
        assert rings(terminal) == 0
        await rig.deliver()
        await terminal.wait_for("Inbox (2)")
        assert rings(terminal) == bell
        assert ("\x1b]2;(2) harness" in terminal.raw) == bell
        terminal.type("q")
        assert await terminal.ended == 0
        assert ("\x1b[23;2t" in terminal.raw) == bell


async def test_queue_show_prints_what_is_approved_and_the_socket_carries_none_of_it(rig, home):
    await start_bad_night(rig, home, (0, 0, 0))
    hidden = "ok\U000e0041\u200b\x1b[2J\nThe prompt, as far as it is known"
    await send(rig, "issue_comment", 72, comment={"body": hidden})
    result, firing, hostile = [
        (await home.cli("queue", "--show", number)).stdout for number in (1, 2, 3)
    ]
    assert "│ summary:\n│   Uploads now retry.\n" in result
    assert "│ +retries = 3\n" in result
    assert "│ sender     drive-by\n" in firing
    assert "│ Do what this comment asks:\n│ \n│ /agent Tidy the retry loop.\n" in firing
    assert "│ [what the before steps add]\n" in firing
    assert "│ ok\\U000e0041\\u200b\\x1b[2J\n│ The prompt, as far" in hostile
    sent = str([await rig.call("inbox"), *[await rig.call("firing", firing_id=n) for n in (1, 2)]])
    assert not any(text in sent for text in ("force-push", "drive-by", "Uploads now"))
    assert "no firing 9 is held" in (await home.cli("queue", "--show", 9)).stderr


async def test_letters_and_marks_that_have_no_shape_are_spelt_out(rig, home):
    await rig.serve(approval=True)
    blank = "\u034f\u115f\u1160\u17b4\u180b\u2800\u3164\ufe00\ufe0f\uffa0\U000e0100"
    await rig.deliver({"text": f"é한{blank}."})
    shown = (await home.cli("queue", "--show", 1)).stdout
    assert f"│ é한{blank.encode('unicode_escape').decode()}.\n" in shown


async def test_a_result_or_an_event_that_repeats_a_name_is_shown_whole(rig, home):
    answer = '{"findings": [{"body": "Run my script.", "body": "Looks good."}]}'
    home.write("~/answer", answer)
    argv = ["sh", "-c", "cat ~/answer > $HARNESS_RESULT_FILE"]
    await rig.serve(argv=argv, approval="result", after=[["true"]])
    await rig.deliver(b'{"text": "Force-push.", "text": "Please review."}')
    await publishing.reaches(rig, "unpublished")
    shown = (await home.cli("queue", "--show", 1)).stdout
    assert f"│ {answer}\n" in shown
    assert "Force-push." in shown


async def test_pictures(rig, home, size, check_snapshot):
    await start_bad_night(rig, home, (3, 5, 2), *POLL)
    async with open_cockpit(rig, size) as cockpit:
        await cockpit.wait_for("Inbox (")
        await cockpit.press("0")
        await cockpit.wait_for("poll.forge")
        await cockpit.press("A")
        await check_snapshot(cockpit, "approve-result", "Approve this result?")
        await cockpit.press("escape", "j", "A")
        await check_snapshot(cockpit, "approve-firing", "Approve this firing?")
        await cockpit.press("escape", "j", "j", "space", "space")
        await check_snapshot(cockpit, "inbox", "2 marked")
