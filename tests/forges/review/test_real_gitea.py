"""Reviews on a real Gitea."""

import httpx
import pytest

from harness.forges.api.registry import open_forge
from harness.forges.api.reviews import Anchor, NewThread
from harness.forges.targets import PullRequestTarget
from tests.forges.gitea import PASSWORD
from tests.support.home import until

pytestmark = pytest.mark.xdist_group("gitea-review")


@pytest.fixture
def client(gitea):
    return open_forge(
        {"FORGE": "gitea", "FORGE_URL": gitea.url, "FORGE_TOKEN": gitea.tokens["bot"]}
    )


def in_browser(gitea, user, *posts):
    """Gitea 1.25 can resolve a thread, or reply in one, only from its web pages."""
    with httpx.Client(base_url=gitea.url, trust_env=False, follow_redirects=True) as browser:
        browser.post("/user/login", data={"user_name": user, "password": PASSWORD})
        for path, form in posts:
            token = {"_csrf": browser.cookies.get("_csrf", "")}
            browser.post(path, data=form | token).raise_for_status()


def test_threads_with_their_replies_resolvers_and_thumbs(gitea, client):
    repo = gitea.repository()
    target, head = PullRequestTarget(repo, 1), gitea.open_pull(repo)["head"]["sha"]
    path = gitea.call("GET", f"repos/{repo}/pulls/1/files")[0]["filename"]
    texts = [f"<!-- harness:review F{n} -->\nOn one line." for n in (1, 2)]
    anchor = Anchor(path, 1, 1, path, None)
    client.reviews.post(target, head, "Two.", [NewThread(text, anchor) for text in texts])
    first, second = client.reviews.threads(target)
    [review] = gitea.call("GET", f"repos/{repo}/pulls/1/reviews")

    reply = {"origin": "timeline", "side": "proposed", "line": 1, "path": path, "content": "Why?"}
    in_browser(
        gitea,
        "dev",
        (
            f"/{repo}/pulls/1/files/reviews/comments",
            reply | {"reply": review["id"], "single_review": True},
        ),
        (
            f"/{repo}/issues/resolve_conversation",
            {"origin": "timeline", "action": "Resolve", "comment_id": first.id},
        ),
    )
    for by, content in (("outsider", "-1"), ("dev", "+1")):
        reactions = f"repos/{repo}/issues/comments/{second.id}/reactions"
        gitea.call("POST", reactions, by=by, content=content)
    client.reviews.resolve(target, second)
    client.reviews.edit(target, first, f"{texts[0]} Edited.")

    first, second = client.reviews.threads(target)
    assert (first.comments[0].text, first.resolved_by.login) == (f"{texts[0]} Edited.", "dev")
    assert [comment.text for comment in second.comments] == [texts[1], "Why?"]
    thumbs = [[u.login for u in client.reviews.thumbs_down(target, t)] for t in (first, second)]
    assert thumbs == [[], ["outsider"]]


async def test_the_time_of_the_last_push(gitea, client):
    repo = gitea.repository()
    target, head = (
        PullRequestTarget(repo, 1),
        gitea.open_pull(repo, by="outsider", fork=True)["head"],
    )
    gitea.say(repo, 1, "/review")
    [asked] = client.comments.oldest_first(target)

    def last_push():
        return client.reviews.last_push(client.pull_requests.get(target))

    assert last_push() <= asked.created_at

    async def pushed():
        gitea.commit(head["repo"]["full_name"], head["ref"], by="outsider")
        return await until(last_push) > asked.created_at

    await until(pushed)  # times are in whole seconds, so it may take several


@pytest.mark.parametrize(("draft", "expected"), [("<!-- harness:review F1 -->", 1), ("Mine.", 0)])
def test_a_pending_review_of_the_same_account_is_never_submitted(gitea, client, draft, expected):
    repo = gitea.repository()
    target, head = PullRequestTarget(repo, 1), gitea.open_pull(repo)["head"]["sha"]
    path = gitea.call("GET", f"repos/{repo}/pulls/1/files")[0]["filename"]
    comments = [{"path": path, "new_position": 1, "body": draft}]
    reviews = f"repos/{repo}/pulls/1/reviews"
    gitea.call("POST", reviews, by="bot", event="PENDING", body="Draft", comments=comments)

    thread = NewThread("<!-- harness:review F1 -->", Anchor(path, 1, 1, path, None))
    client.reviews.post(target, head, "One.", [thread])

    assert [t.comments[0].text for t in client.reviews.threads(target)] == [thread.text] * expected
