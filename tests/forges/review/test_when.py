import pytest

from harness.forges.errors import NothingToDo
from harness.forges.poll import poll
from harness.forges.verbs.authorize import authorize
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.refresh import refresh
from tests.forges.review.conftest import Reviewer, answer, finding, numbered


@pytest.fixture
def outsiders(forge, new_run):
    bot = Reviewer(forge, new_run, author="outsider", fork=True)
    forge.wait(seconds=1)
    return bot


def test_a_draft_waits_until_it_is_ready(bot):
    bot.pull.is_draft = True
    bot.skips("no longer a draft")
    assert (bot.status(), bot.notifications) == ("pending", 0)

    bot.pull.is_draft = False
    bot.review(event=bot.forge.edit_event(bot.pull))
    bot.skips("has been reviewed", bot.forge.edit_event(bot.pull))
    assert bot.status() == "success"


@pytest.mark.parametrize(("line10", "is_same"), [("bad()", True), ("  bad()", False)])
def test_a_rebase_with_the_same_diff_keeps_the_verdict(github_bot, line10, is_same):
    bot = github_bot
    bot.review(finding())
    bot.forge.commit("main", files={"app.py": "new\n" + numbered(40)})
    changed = "new\n" + numbered(40, line10=line10, line11="worse()", line30="odd()")
    head = bot.forge.push(bot.pull, "main", files={"app.py": changed})

    if is_same:
        bot.skips("keeps that verdict")
    else:
        bot.begin()

    assert (bot.status(), head in bot.summary) == ("failure" if is_same else "pending", is_same)


@pytest.mark.parametrize("name", ["uv.lock", "logo.png"])
def test_a_change_that_the_agent_is_not_shown_is_still_a_change(github_bot, name):
    for text in ("\0one", "\0two"):
        github_bot.push(**{name: text})
        github_bot.review()

    assert github_bot.status() == "success"


def test_the_same_edit_in_another_function_is_another_change(github_bot):
    def code(read="check()", delete="check()"):
        around = "    step()\n" * 4
        bodies = {"read": read, "delete": delete}.items()
        return "".join(f"def {name}():\n{around}    {line}\n{around}" for name, line in bodies)

    bot = github_bot
    bot.forge.commit("main", files={"app.py": code()})
    bot.forge.push(bot.pull, "main", files={"app.py": code(read="pass")})
    bot.review()

    bot.push(**{"app.py": code(delete="pass")})
    bot.begin()

    assert bot.status() == "pending"


def test_a_binary_file_in_place_of_a_link_is_still_a_change(github_bot):
    bot, script = github_bot, "commit refs/heads/main\ncommitter t <t@example.com> 0 +0000\n"
    script += "data 0\nfrom refs/heads/main^0\nM 120000 inline tool\ndata 6\napp.py\n"
    bot.forge.git("fast-import", stdin=script)
    bot.forge.push(bot.pull, "main", files={"tool": "\0one"})
    bot.review()

    bot.push(tool="\0two")
    bot.begin()

    assert bot.status() == "pending"


def test_branches_that_have_each_merged_the_other_are_reviewed(github_bot):
    bot, git = github_bot, github_bot.forge.git
    tips = {"main": bot.forge.commit("main"), bot.pull.branch: bot.forge.head(bot.pull)}
    tree = git("merge-tree", "--write-tree", *tips.values())
    for branch in tips:
        merge = git("commit-tree", *(f"-p{tip}" for tip in tips.values()), "-m", branch, tree)
        git("update-ref", f"refs/heads/{branch}", merge)
    bot.push(**{"new.py": "new()\n"})

    assert "+new()" in bot.review().context.read_text()
    assert bot.status() == "success"


def test_a_change_of_base_by_anyone_makes_it_pending(outsiders):
    bot = outsiders
    bot.review(event=bot.comment("/review"))
    bot.forge.commit("release", parent="main")
    bot.pull.base = "release"

    bot.skips("no write access", bot.forge.edit_event(bot.pull, "outsider"))
    assert bot.status() == "pending"

    bot.review(event=bot.forge.edit_event(bot.pull, "dev"))
    assert bot.status() == "success"


def test_a_change_of_base_during_the_review_keeps_it_pending(github_bot):
    run = github_bot.begin()
    github_bot.pull.base = "release"

    github_bot.finish(run, answer())

    assert github_bot.status() == "pending"


def test_going_back_to_a_head_that_was_green_makes_it_pending(github_bot):
    bot = github_bot
    bot.review()
    first, _ = bot.forge.head(bot.pull), bot.push()
    bot.review(finding())
    bot.forge.git("update-ref", f"refs/heads/{bot.pull.branch}", first)

    bot.skips("no write access", bot.forge.pull_event(bot.pull, "outsider"))

    assert bot.status() == "pending"


@pytest.mark.parametrize(("base", "expected"), [("main", "success"), ("release", "pending")])
def test_a_green_commit_in_another_pull_request(github_bot, base, expected):
    bot = github_bot
    bot.review()
    head, bot.pull = bot.forge.head(bot.pull), bot.forge.open_pull("outsider")
    bot.forge.git("update-ref", f"refs/heads/{bot.pull.branch}", head)
    bot.pull.base = base

    bot.skips("no write access")

    assert bot.status() == expected


def test_after_the_last_automatic_review_it_waits_to_be_asked(github_bot, monkeypatch):
    monkeypatch.setattr("harness.forges.review.state.MAX_AUTOMATIC_REVIEWS", 2)
    bot = github_bot
    for event in (None, "/review", None):
        bot.review(event=event and bot.comment(event))
        bot.push()

    bot.skips("automatic reviews")
    assert ("Comment `/review`" in bot.summary, bot.status()) == (True, "pending")

    bot.review(event=bot.comment("/review"))
    assert ("Comment `/review`" in bot.summary, bot.status()) == (False, "success")
    bot.push()
    bot.skips("automatic reviews")


def test_a_large_change_waits_to_be_asked(github_bot):
    bot = github_bot
    bot.push(**{"uv.lock": numbered(20_000)})
    bot.review()
    bot.push(**{"big.py": numbered(20_000)})

    bot.skips("the diff is over 200,000 bytes")
    assert bot.status() == "pending"

    context = bot.begin(bot.comment("/review")).context.read_text()
    assert "+bad()" in context
    assert context.endswith("```\nbig.py\n```\n\n")


def test_a_closed_pull_request_gets_nothing(bot):
    run = bot.begin()
    bot.pull.is_open = False
    bot.writes()

    with pytest.raises(NothingToDo, match="closed"):
        bot.finish(run, answer(finding()))
    bot.skips("closed")

    assert bot.writes() == []


def test_an_outsiders_head_is_reviewed_only_when_a_member_asks(outsiders):
    bot, forge = outsiders, outsiders.forge
    bot.skips("no write access")
    bot.skips("no write access", bot.comment("/review", "outsider"))
    assert (bot.notifications, bot.status()) == (0, None)
    bot.skips("not from someone with write access", forge.edit_event(bot.pull, "dev"))
    bot.skips("not from someone", forge.review_request_event(bot.pull, "dev", "stranger"))

    bot.review(finding(), event=forge.review_request_event(bot.pull, "dev", "bot"))
    assert bot.status() == "failure"

    bot.push()
    bot.skips("no write access")
    assert bot.status() is None


def test_a_request_does_not_cover_a_later_push(outsiders):
    bot = outsiders
    asked = bot.comment("/review")
    bot.forge.wait(seconds=1)
    bot.push()

    bot.skips("a push since the request", asked)
    bot.forge.wait(seconds=1)
    bot.review(event=bot.comment("/review"))

    assert bot.status() == "success"


def polled_request(bot):
    events = poll(bot.forge.client(), [bot.pull.repo], None, None)
    return max((e for e in events if "review-request" in e["id"]), key=lambda e: e["id"])


@pytest.mark.parametrize("is_polled", [False, True])
@pytest.mark.parametrize(
    ("asker", "is_served", "times_told"),
    [("dev", False, 1), ("dev", True, 0), ("outsider", False, 0)],
)
def test_a_member_is_told_once_that_a_push_overtook_a_request_of_the_bots_account(
    outsiders, is_polled, asker, is_served, times_told
):
    bot, forge = outsiders, outsiders.forge
    forge.wait(minutes=1)
    forge.act(bot.pull, asker, reviewer="bot")
    event = forge.review_request_event(bot.pull, asker, "bot")
    if is_served:
        bot.review(event=event)
    forge.wait(minutes=1)
    bot.push()
    event = polled_request(bot) if is_polled else event

    bot.skips("moved on|no write access", event)
    bot.refresh(event)

    assert sum("has pushed since" in c["body"] for c in bot.pull.comments) == times_told
    assert bot.status() is None


def test_the_sender_of_a_request_is_looked_up_once_in_a_step(github_bot, new_run):
    forge = github_bot.forge
    event = forge.review_request_event(github_bot.pull, "dev", "bot")
    run = CurrentRun(new_run(forge, event).environ)
    refresh(run)
    authorize(run)
    assert sum(request.path.endswith("/dev/permission") for request in forge.requests) == 1


def test_a_request_that_came_with_the_opening_is_not_a_second_review(github_bot, new_run):
    bot, forge = github_bot, github_bot.forge
    request = forge.review_request_event(bot.pull, "dev", "bot")
    queued = new_run(forge, request)
    bot.review()

    with pytest.raises(NothingToDo, match="has been reviewed"):
        bot.before(queued)
    bot.review(finding(), event=request)

    assert bot.status() == "failure"


def test_a_request_that_a_poll_brings_late_is_not_a_second_review(bot):
    forge = bot.forge
    forge.wait(minutes=1)
    forge.act(bot.pull, "dev", reviewer="bot")
    bot.review(event=forge.review_request_event(bot.pull, "dev", "bot"))
    bot.push()
    bot.review()
    forge.wait(minutes=10)
    bot.skips("has been reviewed", polled_request(bot))

    forge.act(bot.pull, "dev", reviewer="bot")
    bot.review(finding(), event=polled_request(bot))
    assert bot.status() == "failure"
