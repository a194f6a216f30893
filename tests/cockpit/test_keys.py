"""Where keys go, and what they apply to."""

from harness_tui.editor.screen import Editor
from tests.cockpit.driver import SSH, open_cockpit
from tests.support.home import until
from tests.support.tables import LISTEN, job, webhook


async def paused(rig):
    return [view["name"] for view in await rig.call("list") if view["paused"]]


async def test_keys_typed_in_a_burst_go_to_the_screen_that_the_first_one_opens(rig):
    await rig.serve()
    await rig.deliver()
    await rig.ended()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("+", *"webhook", "enter", *"zone", "escape")
        await cockpit.press("l", "/", *"zz", "escape", "escape")
        await cockpit.press("c", *"zap")
        await cockpit.wait_for("name", "zap")
        assert isinstance(cockpit.app.screen, Editor)
    assert await paused(rig) == []
    assert await rig.outcomes() == ["success"]


async def test_an_action_applies_to_every_marked_row(rig, home):
    home.hold()
    await rig.start(LISTEN, webhook(), job("first"), job("second"), job("third"))
    await rig.deliver()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("third")
        await cockpit.press("space", "j", "space")
        await cockpit.wait_for("2 marked")
        await cockpit.press("z")
        await cockpit.wait_for_toast("Paused 2 harnesses")
        await cockpit.wait_until_gone("marked")
        assert await paused(rig) == ["first", "third"]

        await cockpit.press("3")
        await cockpit.wait_for("1 of 3")
        await cockpit.press("*", "space", "s")
        await cockpit.wait_for("Stop 2 runs?")
        await cockpit.press("y")
        await rig.ended(1, "first"), await rig.ended(1, "second")
        assert await rig.outcomes("third") == ["running"]


async def test_a_key_that_the_login_may_not_use_says_why(rig):
    await rig.start(SSH, webhook(), job())
    for role, key, reason in (("read_only", "z", "read-only"), ("full", "+", "over SSH")):
        async with open_cockpit(rig, role=role) as cockpit:
            await cockpit.wait_for("review")
            await cockpit.press(key)
            await cockpit.wait_for_toast(reason)
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await rig.stop()
        await until(lambda: cockpit.app.session.connection.status == "lost")
        await cockpit.press("z")
        await cockpit.wait_for_toast("There is no daemon")
