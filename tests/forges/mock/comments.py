from tests.forges.mock.access import github_user, gitlab_user
from tests.forges.mock.issues import ISSUE, gitlab_edit_notes
from tests.forges.mock.routes import Refusal, github, gitlab, or_404


def checked_text(forge, text):
    if len(text) > {"github": 65_536, "gitlab": 1_000_000}[forge.kind]:
        raise Refusal(422, "Body is too long")
    return text


def _add(forge, request, repo, number):
    text = checked_text(forge, request.body["body"])
    comment = forge.say(or_404(forge.pulls | forge.issues, (repo, number)), "bot", text)
    comment["internal"] = request.body.get("internal", False)
    return comment


def _edit(forge, request, id):
    lists = [item.comments for item in (forge.pulls | forge.issues).values()]
    if forge.kind == "gitlab":  # where a thread's notes are notes too
        lists += [thread.comments for pull in forge.pulls.values() for thread in pull.threads]
    comment = or_404({comment["id"]: comment for comments in lists for comment in comments}, id)
    comment["body"] = checked_text(forge, request.body["body"])
    return comment


def github_comment(comment):
    about = {"user": github_user(comment["by"]), "created_at": comment["at"].isoformat()}
    url = f"https://github.example/pull#issuecomment-{comment['id']}"
    return {"id": comment["id"], "body": comment["body"], "html_url": url, **about}


@github("GET", "repos/{repo}/issues/{number}/comments")
def github_list(forge, request, repo, number):
    return list(map(github_comment, or_404(forge.pulls | forge.issues, (repo, number)).comments))


@github("POST", "repos/{repo}/issues/{number}/comments")
def github_add(forge, request, repo, number):
    return github_comment(_add(forge, request, repo, number))


@github("PATCH", "repos/{repo}/issues/comments/{id}")
def github_edit(forge, request, repo, id):
    return github_comment(_edit(forge, request, id))


def gitlab_note(comment):
    about = {"author": gitlab_user(comment["by"]), "created_at": comment["at"].isoformat()}
    about["internal"] = comment.get("internal", False)
    return {"id": comment["id"], "body": comment["body"], "system": False, **about}


@gitlab("GET", "projects/{repo}/merge_requests/{number}/notes")
def gitlab_list(forge, request, repo, number):
    pushed = {"id": 1, "by": "dev", "body": "added 1 commit", "at": forge.now}
    notes = [gitlab_note(pushed) | {"system": True}]
    pull = or_404(forge.pulls, (repo, number))
    for by, at, reviewer in pull.actions:
        if reviewer:
            asked = {"id": 2, "by": by, "body": f"requested review from @{reviewer}", "at": at}
            notes.append(gitlab_note(asked) | {"system": True})
    in_threads = [comment for thread in pull.threads for comment in thread.comments]
    notes += map(gitlab_note, sorted(pull.comments + in_threads, key=lambda note: note["id"]))
    return notes if request.query.get("sort") == "asc" else notes[::-1]


@gitlab("GET", f"{ISSUE}/notes")
def gitlab_list_on_issue(forge, request, repo, number):
    issue = or_404(forge.issues, (repo, number))
    notes = [gitlab_note(note) | {"system": True} for note in gitlab_edit_notes(issue)]
    notes = sorted([*notes, *map(gitlab_note, issue.comments)], key=lambda note: note["id"])
    return notes if request.query.get("sort") == "asc" else notes[::-1]


@gitlab("POST", "projects/{repo}/{kind}/{number}/notes")
def gitlab_add(forge, request, repo, kind, number):
    or_404({"issues": forge.issues, "merge_requests": forge.pulls}[kind], (repo, number))
    return gitlab_note(_add(forge, request, repo, number))


@gitlab("PUT", "projects/{repo}/{kind}/{number}/notes/{id}")
def gitlab_edit(forge, request, repo, kind, number, id):
    or_404({"issues": forge.issues, "merge_requests": forge.pulls}[kind], (repo, number))
    return gitlab_note(_edit(forge, request, id))
