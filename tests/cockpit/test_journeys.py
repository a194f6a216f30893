"""What an operator comes to the cockpit to do, from the first key to the result."""

from datetime import timedelta

from harness.demo.demo_home import forge_event
from harness.recipes.listener import DEFAULT_LISTENER
from tests.cockpit.busy_day import NUMBER, store_reviews
from tests.cockpit.driver import open_cockpit
from tests.support.tables import LISTEN, job, webhook

WITH_SUBJECTS = {"subject": "auto"}


async def test_from_an_empty_home_to_a_first_run(rig, home):
    home.config.with_name("hooks.env").unlink()
    home.config.parent.rmdir()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("Welcome to Harness")
        await cockpit.press(*"webhook", "enter")
        await cockpit.fill("name", "first")
        await cockpit.wait_for(DEFAULT_LISTENER)
        await cockpit.fill("listen", "127.0.0.1:0")  # the usual port may be taken on this machine
        await cockpit.press("ctrl+s")
        await cockpit.wait_for("Added webhook.first")
        await cockpit.press("escape")
        await cockpit.wait_for("▌webhook.first", "listening")
        address = await cockpit.wait_for("address", "http://127.0.0.1:")
        await cockpit.press("y")
        await cockpit.wait_for_toast("Copied the URL")
        assert cockpit.app.clipboard.endswith("/hooks/first")
        assert cockpit.app.clipboard in address
        await cockpit.press("Y")
        await cockpit.wait_for_toast("Copied the secret")
        assert f"={cockpit.app.clipboard}\n" in home.config.with_name("hooks.env").read_text()
        await cockpit.press("T")
        await cockpit.wait_for("▌", "first run 1", "✓ success")
        await cockpit.press("enter")
        await cockpit.wait_for("esc back")
        await cockpit.wait_for("run 1 ended: success")
    assert home.event("first", 1)["source"] == "webhook.first"


async def test_a_recipe_is_appended_and_what_was_there_stays_as_it_was(rig, home):
    await rig.start(LISTEN, webhook() + "# Mine.\n", job())
    before = home.config.read_text()
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.choose("+", "triage")
        await cockpit.fill("agent_key", "a-dummy-key")
        assert "a-dummy-key" not in cockpit.text
        cockpit.app.screen.query_one("Checkbox").value = False
        await cockpit.press("ctrl+s")
        await cockpit.wait_for("Add triage?")
        assert home.config.read_text() == before
        await cockpit.press("y")
        await cockpit.wait_for("Added triage")
        await cockpit.press("escape")
        await cockpit.wait_for("▌triage", "armed")
    assert home.config.read_text().startswith(before)


async def test_one_pull_requests_failure_is_found_among_5000_by_its_number(rig):
    await rig.serve(keep_runs=10_000)
    first = rig.clock.now() - timedelta(days=30)
    store_reviews(rig, [(first + timedelta(minutes=n), n % 50 == 11) for n in range(5000)])
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("3")
        await cockpit.wait_for("1 of 5,000")
        await cockpit.press("G")
        await cockpit.wait_for("▌", "acme/shop#1 ")
        await cockpit.press("o", "o", "o", "o")
        await cockpit.wait_for("OUTCOME↑")
        await cockpit.wait_for("▌", "#4962 ", "✗ failed")
        await cockpit.press("/", *"#1262", "enter")
        await cockpit.wait_for("▌", "#1262 Speed up", "✗ failed")
        await cockpit.wait_for("1 of 1 ")
        await cockpit.press("enter")
        await cockpit.wait_for("review 1262 · acme/shop#1262")
        await cockpit.wait_for("esc back")
        await cockpit.press(":")
        await cockpit.wait_for("type to narrow")
        await cockpit.press(*"#312 ")
        await cockpit.wait_for("review 312 ")
        await cockpit.click("acme/shop#312 ")
        await cockpit.wait_for("review 312 · acme/shop#312")


async def test_a_firing_is_approved_and_another_cancelled(rig):
    await rig.serve(WITH_SUBJECTS, approval=True, queue_key=NUMBER)
    for number in (1, 2):
        await rig.deliver(forge_event(number))
    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("2 to approve")
        await cockpit.press("5")
        await cockpit.wait_for("▌", "#1 Retry uploads", "◇ approval")
        await cockpit.press("A")
        await cockpit.wait_for("Approve this firing?")
        assert await rig.runs() == []
        await cockpit.press("y")
        record = await rig.ended()
        assert (record["outcome"], "approved_by" in record) == ("success", True)
        await cockpit.wait_for("▌", "#2 Speed up")
        await cockpit.press("x")
        await cockpit.wait_for("Cancel this firing?")
        await cockpit.press("y")
        await cockpit.wait_for("Nothing is held")
    assert await rig.outcomes() == ["success", "cancelled"]


async def test_a_queued_delivery_becomes_its_run_and_the_others_say_why_not(rig, home):
    home.hold()
    await rig.serve(WITH_SUBJECTS, match={"action": ["opened", "synchronize"]})
    for event in (forge_event(1), forge_event(3, "closed"), forge_event(2), forge_event(4)):
        await rig.deliver(event)
    async with open_cockpit(rig, (160, 40)) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("4")
        await cockpit.wait_for("#3 Round", 'action was "closed"; wants opened, synchronize')
        await cockpit.wait_for("#4 Drop", "» skipped", "overlap")
        await cockpit.press("j")
        await cockpit.wait_for("▌", "#2 Speed up", "◇ queued")
        await cockpit.press("enter")
        await cockpit.wait_for("▌", "#2 Speed up", "◇ slot")
        await cockpit.press("escape")
        home.release()
        await cockpit.wait_for("▌", "#2 Speed up", "review run 3", "✓ success")
        await cockpit.press("enter")
        await cockpit.wait_for("review 3 · acme/shop#2")
        await cockpit.wait_for("working on review.3")


async def test_a_burst_is_followed_from_the_top_row_and_not_from_below_it(rig):
    await rig.serve(WITH_SUBJECTS, argv=["true"], concurrency=4, queue_key=NUMBER, keep_runs=100)

    async def burst(numbers):
        for number in numbers:
            await rig.deliver(forge_event(number))
        await cockpit.wait_for(f" of {numbers[-1]} ")

    async with open_cockpit(rig) as cockpit:
        await cockpit.wait_for("review")
        await cockpit.press("3")
        await burst(range(1, 31))
        await cockpit.wait_for("▌", "#30 ", "✓ success")
        await cockpit.press("j")
        await burst(range(31, 41))
        await cockpit.wait_for("▌", "#29 ")
        await cockpit.press("g")
        await cockpit.wait_for("▌", "#40 ")
