"""What people do to a finding just before the merge still reaches the stats."""

from harness.forges.poll import poll
from tests.forges.mock import REPO
from tests.forges.review.conftest import answer, finding
from tests.recipes.adding import add, takers
from tests.recipes.agent import script_agent


async def test_a_thread_resolved_before_the_merge_counts(home, rig, github, sandboxed_agent):
    add(home, github, hook_url=None)
    script_agent(home, answer(finding(1, path="app.txt")))
    pull = github.open_pull()
    await rig.start()
    assert (await rig.ended(1, "review"))["outcome"] == "success"

    github.wait(seconds=10)
    pull.threads[0].resolved_by = "dev"
    pull.is_open, pull.updated_at = False, github.now
    await rig.clock.advance(60)
    await rig.ended(1, "dismiss")

    findings = (await home.json("stats", "review"))["total"]["findings"]
    assert (findings["dismissed"], findings["open"]) == (1, 0)


def test_a_poll_tells_of_a_close_once_and_only_if_asked(home, forge):
    add(home, forge, hook_url=None)
    pull = forge.open_pull()

    def polled(*on):
        return list(poll(forge.client(), [REPO], home.path / f"cursor{len(on)}", None, on))

    assert len(polled()) == len(polled("close")) == 1
    forge.wait(seconds=10)
    pull.is_open, pull.updated_at = False, forge.now

    [event] = polled("close")
    assert list(takers(home, event)) == ["dismiss"]
    assert polled() == polled("close") == []
