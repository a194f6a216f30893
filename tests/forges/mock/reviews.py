"""Reviews and threads. A line is checked against git's own diff, as the real services do."""

import re
from dataclasses import dataclass, field

from tests.forges.mock.access import github_user, gitlab_user
from tests.forges.mock.comments import checked_text, github_comment, gitlab_note
from tests.forges.mock.issues import github_edits
from tests.forges.mock.routes import Refusal, github, gitlab, or_404

PULL, MERGE = "repos/{repo}/pulls/{number}", "projects/{repo}/merge_requests/{number}"


@dataclass
class MockThread:
    id: str
    path: str | None
    line: int | None
    end_line: int | None
    comments: list = field(default_factory=list)
    resolved_by: str | None = None
    may_resolve: bool = True
    thumbs_down: list = field(default_factory=list)

    @property
    def text(self):
        return self.comments[0]["body"]

    def say(self, forge, author, text):
        text = checked_text(forge, text)
        self.comments.append({"id": next(forge.ids), "by": author, "body": text, "at": forge.now})


def open_thread(forge, pull, author, text, path=None, line=None, end_line=None):
    thread = MockThread(f"T{next(forge.ids)}", path, line, end_line or line)
    thread.say(forge, author, text)
    pull.threads.append(thread)
    pull.updated_at = forge.now
    return thread


def _hunks(forge, pull, commit, path):
    """For each hunk of a file, its new lines' numbers and the old number of each, if it had one."""
    diff = forge.git(
        "-c", "core.quotePath=false", "diff", f"{pull.base}...{commit}", repo=pull.repo
    )
    files = re.split(r"^diff --git .*\n", diff, flags=re.M)
    patch = next((f for f in files if re.search(rf"^\+\+\+ b/{re.escape(path)}\t?$", f, re.M)), "")
    for hunk in re.split(r"^@@ ", patch, flags=re.M)[1:]:
        header, *lines = hunk.removesuffix("\n").split("\n")
        old, new = map(int, re.findall(r"[-+](\d+)", header)[:2])
        numbers = {}
        for mark in (line[:1] for line in lines):
            if mark in ("+", " "):
                numbers[new] = old if mark == " " else None
            old, new = old + (mark in ("-", " ")), new + (mark in ("+", " "))
        yield numbers


def _threads(forge):
    return [thread for pull in forge.pulls.values() for thread in pull.threads]


def _starting_with(forge, comment_id):
    return or_404({thread.comments[0]["id"]: thread for thread in _threads(forge)}, comment_id)


def _github_thread(thread):
    root = thread.comments[0]["id"]
    for comment in thread.comments:
        place = {"node_id": f"C{comment['id']}", "path": thread.path, "line": thread.end_line}
        reply = {} if comment["id"] == root else {"in_reply_to_id": root}
        review = {"pull_request_review_id": comment.get("review_id")}
        yield github_comment(comment) | place | reply | review


@github("GET", f"{PULL}/comments")
def github_list(forge, request, repo, number):
    comments = [c for thread in forge.pulls[repo, number].threads for c in _github_thread(thread)]
    return sorted(comments, key=lambda comment: comment["id"])


@github("POST", f"{PULL}/reviews")
def github_post(forge, request, repo, number):
    pull, review = forge.pulls[repo, number], request.body
    if review["event"] != "COMMENT" or not review["body"]:
        raise Refusal(422, "Unprocessable Entity")
    for comment in review["comments"]:
        assert comment.keys() <= {"path", "body", "line", "side", "start_line", "start_side"}
        ends = {comment["line"], comment.get("start_line", comment["line"])}
        hunks = _hunks(forge, pull, review["commit_id"], comment["path"])
        is_ordered = comment.get("start_line", 0) < comment["line"]
        if not (is_ordered and any(ends <= hunk.keys() for hunk in hunks)):
            raise Refusal(422, "Line could not be resolved")
    for comment in review["comments"]:
        start, end = comment.get("start_line", comment["line"]), comment["line"]
        open_thread(forge, pull, "bot", comment["body"], comment["path"], start, end)
    pull.reviews.append(review["body"])
    return {"id": next(forge.ids)}


@github("PATCH", "repos/{repo}/pulls/comments/{id}")
@gitlab("PUT", MERGE + "/discussions/{thread}/notes/{id}")
def edit(forge, request, id, **_):
    comment = or_404({c["id"]: c for thread in _threads(forge) for c in thread.comments}, id)
    comment["body"] = checked_text(forge, request.body["body"])
    return {"id": id}


@github("GET", "repos/{repo}/pulls/comments/{id}/reactions")
def github_reactions(forge, request, repo, id):
    logins = _starting_with(forge, id).thumbs_down
    others = [{"content": "+1", "user": github_user("dev")}]
    return others + [{"content": "-1", "user": github_user(login)} for login in logins]


@github("POST", "/api/graphql")
def github_graphql(forge, request):
    variables = request.body["variables"]
    if "userContentEdits" in request.body["query"]:
        issue = forge.issues[f"{variables['owner']}/{variables['name']}", variables["number"]]
        return {"data": {"repository": {"issue": github_edits(issue)}}}
    if "addReaction" in request.body["query"]:
        reviews = {f"R{r['id']}": r for pull in forge.pulls.values() for r in pull.peoples_reviews}
        reviews[variables["id"]]["reaction"] = "eyes"
        return {"data": {"addReaction": {}}}
    if "resolveReviewThread" in request.body["query"]:
        [thread] = [thread for thread in _threads(forge) if thread.id == variables["id"]]
        if not thread.may_resolve:
            return {"errors": [{"type": "FORBIDDEN", "message": "Resource not accessible"}]}
        thread.resolved_by = "bot"
        return {"data": {"resolveReviewThread": {"thread": {"id": thread.id}}}}
    threads = forge.pulls[f"{variables['owner']}/{variables['name']}", variables["number"]].threads
    start = int(variables["after"] or 0)
    page = {
        "pageInfo": {"hasNextPage": start + 2 < len(threads), "endCursor": str(start + 2)},
        "nodes": [_graphql_node(thread) for thread in threads[start : start + 2]],
    }
    return {"data": {"repository": {"pullRequest": {"reviewThreads": page}}}}


def _graphql_node(thread):
    user = thread.resolved_by and github_user(thread.resolved_by)
    return {
        "id": thread.id,
        "resolvedBy": user and {"databaseId": user["id"], "login": user["login"]},
        "comments": {"nodes": [{"id": f"C{thread.comments[0]['id']}"}]},
    }


def _gitlab_discussion(thread):
    resolver = thread.resolved_by and gitlab_user(thread.resolved_by)
    about = {"resolved": bool(resolver), "resolved_by": resolver}
    if thread.path:
        about["position"] = {"new_path": thread.path, "new_line": thread.line, "old_line": None}
    notes = [gitlab_note(comment) | about for comment in thread.comments]
    return {"id": thread.id, "individual_note": False, "notes": notes}


@gitlab("GET", f"{MERGE}/discussions")
def gitlab_list(forge, request, repo, number):
    pull = forge.pulls[repo, number]
    notes = [
        {"id": f"N{comment['id']}", "individual_note": True, "notes": [gitlab_note(comment)]}
        for comment in pull.comments
    ]
    return notes + [_gitlab_discussion(thread) for thread in pull.threads]


@gitlab("GET", f"{MERGE}/versions")
def gitlab_versions(forge, request, repo, number):
    pull = forge.pulls[repo, number]
    return [
        {
            "head_commit_sha": head,
            "base_commit_sha": forge.git("merge-base", pull.base, head, repo=repo),
            "start_commit_sha": forge.git("rev-parse", pull.base, repo=repo),
            "created_at": pushed_at.isoformat(),
        }
        for head, pushed_at in reversed(pull.versions)
    ]


@gitlab("POST", f"{MERGE}/discussions")
def gitlab_open(forge, request, repo, number):
    pull, place = forge.pulls[repo, number], ()
    if position := request.body.get("position"):
        assert position.keys() >= {"position_type", "old_path"}
        ends, versions = ("base", "start", "head"), gitlab_versions(forge, request, repo, number)
        known = [[version[f"{end}_commit_sha"] for end in ends] for version in versions]
        if [position.get(f"{end}_sha") for end in ends] not in known:
            raise Refusal(400, '400 Bad request - Note {:position=>["is incomplete"]}')
        place = position["new_path"], position["new_line"]
        hunks = _hunks(forge, pull, position["head_sha"], position["new_path"])
        # An unchanged line needs both of its numbers, and an added one only the new.
        if not any((place[1], position.get("old_line")) in hunk.items() for hunk in hunks):
            raise Refusal(400, '400 Bad request - Note {:line_code=>["can\'t be blank"]}')
    return _gitlab_discussion(open_thread(forge, pull, "bot", request.body["body"], *place))


@gitlab("PUT", MERGE + "/discussions/{thread}")
def gitlab_resolve(forge, request, repo, number, thread):
    found = or_404({t.id: t for t in forge.pulls[repo, number].threads}, thread)
    found.resolved_by = "bot" if request.body["resolved"] else None
    return _gitlab_discussion(found)


@gitlab("GET", MERGE + "/notes/{id}/award_emoji")
def gitlab_awards(forge, request, repo, number, id):
    logins = _starting_with(forge, id).thumbs_down
    others = [{"name": "thumbsup", "user": gitlab_user("dev")}]
    return others + [{"name": "thumbsdown", "user": gitlab_user(login)} for login in logins]
