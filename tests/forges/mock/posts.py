"""Replies, reactions, and the text of reviews."""

from tests.forges.mock.access import github_user
from tests.forges.mock.comments import checked_text
from tests.forges.mock.reviews import MERGE, PULL
from tests.forges.mock.routes import Refusal, github, gitlab, or_404


def _by_id(forge, *, inline):
    threads = (thread for pull in forge.pulls.values() for thread in pull.threads)
    places = threads if inline else (forge.pulls | forge.issues).values()
    return {comment["id"]: comment for place in places for comment in place.comments}


@github("GET", f"{PULL}/reviews")
def github_reviews(forge, request, repo, number):
    listing = []
    for review in or_404(forge.pulls, (repo, number)).peoples_reviews:
        data = {"id": review["id"], "node_id": f"R{review['id']}", "body": review["body"]}
        data |= {
            "user": github_user(review["by"]),
            "html_url": f"#pullrequestreview-{review['id']}",
        }
        submitted = review["at"] and {
            "state": "COMMENTED",
            "submitted_at": review["at"].isoformat(),
        }
        listing.append(data | (submitted or {"state": "PENDING"}))
    return listing


@github("POST", PULL + "/comments/{id}/replies")
def github_reply(forge, request, repo, number, id):
    threads = {thread.comments[0]["id"]: thread for thread in forge.pulls[repo, number].threads}
    or_404(threads, id).say(forge, "bot", request.body["body"])  # never to a reply
    return {}


@gitlab("POST", MERGE + "/discussions/{thread}/notes")
def gitlab_reply(forge, request, repo, number, thread):
    threads = {thread.id: thread for thread in forge.pulls[repo, number].threads}
    or_404(threads, thread).say(forge, "bot", checked_text(forge, request.body["body"]))
    return {}


@github("POST", "repos/{repo}/{kind}/comments/{id}/reactions")
def github_react(forge, request, repo, kind, id):
    or_404(_by_id(forge, inline=kind == "pulls"), id)["reaction"] = request.body["content"]
    return {}


@gitlab("POST", "projects/{repo}/{kind}/{number}/notes/{id}/award_emoji")
def gitlab_react(forge, request, repo, kind, number, id):
    or_404({"issues": forge.issues, "merge_requests": forge.pulls}[kind], (repo, number))
    note = or_404(_by_id(forge, inline=True) | _by_id(forge, inline=False), id)
    if note.get("reaction") == request.body["name"]:
        raise Refusal(404, "404 Award Emoji Name has already been taken Not Found")
    note["reaction"] = request.body["name"]
    return {}
