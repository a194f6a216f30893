import pytest

from tests.forges.review.conftest import answer, finding, numbered


def by_comment(bot, who):
    bot.comment("/Dismiss f1 as it is meant", who)


def by_reply(bot, who):
    bot.pull.threads[0].say(bot.forge, who, "/dismiss")


def by_resolving(bot, who):
    bot.pull.threads[0].resolved_by = who


def by_thumbs_down(bot, who):
    bot.pull.threads[0].thumbs_down.append(who)


@pytest.mark.parametrize("dismiss", [by_comment, by_reply, by_resolving, by_thumbs_down])
@pytest.mark.parametrize("writer", ["dev", "bot"])  # the token may be a person's own
def test_only_someone_with_write_access_dismisses(bot, dismiss, writer):
    bot.review(finding(10), finding(30, "major", "Second"))

    dismiss(bot, "outsider")
    bot.refresh()
    assert bot.status() == "failure"

    dismiss(bot, writer)
    bot.refresh()
    assert (bot.states, bot.status()) == ({"F1": "dismissed", "F2": "open"}, "success")
    assert f"| dismissed by {writer} |" in bot.summary
    assert [bool(thread.resolved_by) for thread in bot.pull.threads] == [True, False]


def test_on_gitlab_an_outsider_cannot_clear_the_way_by_resolving(bot):
    bot.review(finding())
    by_resolving(bot, "outsider")

    bot.refresh()

    assert bot.pull.threads[0].resolved_by == {"github": "outsider", "gitlab": None}[bot.forge.kind]


@pytest.mark.parametrize(
    ("text", "dismissed"),
    [
        ("/dismiss F1, F2", ["F1", "F2"]),
        ("  /dismiss F1 and F2.\r\n", ["F1", "F2"]),
        ("/dismiss F1 because F2 covers it", ["F1"]),
        ("/dismiss F12", []),
        ("/dismiss", []),
        ("/dismissed F1", []),
        ("> /dismiss F1", []),
        ("Do not /dismiss F1", []),
    ],
)
def test_how_the_command_is_read(github_bot, text, dismissed):
    github_bot.review(finding(10), finding(30, title="Second"))

    github_bot.comment(text)

    assert [id for id, state in github_bot.states.items() if state == "dismissed"] == dismissed


def test_a_finding_cannot_be_dismissed_before_it_exists(github_bot):
    github_bot.comment("/dismiss F1")
    github_bot.forge.wait(seconds=1)

    github_bot.review(finding())

    assert github_bot.states == {"F1": "open"}


def test_a_dismissed_finding_stays_away_wherever_its_code_moves(bot):
    bot.review(finding())
    bot.refresh(bot.comment("/dismiss F1"))
    bot.pull.comments.pop()

    for line in (15, 20):
        bot.push(**{"app.py": numbered(40, **{f"line{line}": "    bad()"})})
        bot.review(finding(line, title=f"Reworded {line}"))

    assert (bot.states, bot.notifications, bot.status()) == ({"F1": "dismissed"}, 2, "success")


def test_a_dismissal_during_a_review_changes_only_the_last_reviewed_commit(bot):
    bot.review(finding())
    reviewed, _ = bot.forge.head(bot.pull), bot.push()
    run = bot.begin()

    bot.refresh(bot.comment("/dismiss F1"))
    assert (bot.status(reviewed), bot.status()) == ("success", "pending")

    bot.finish(run, answer(finding(), F1="open"))
    assert (bot.states, bot.status()) == ({"F1": "dismissed"}, "success")


def test_an_event_that_changes_nothing_writes_nothing(bot):
    bot.writes()
    bot.refresh(bot.comment("/dismiss F1", "outsider"))
    assert bot.writes() == []

    bot.review(finding())
    bot.writes()
    bot.refresh()
    assert bot.writes() == []
