"""Issues, their labels and their timelines."""

from tests.forges.mock.access import github_user, gitlab_user
from tests.forges.mock.routes import github, gitlab, or_404

ISSUE = "projects/{repo}/issues/{number}"


def _times(item):
    return {"created_at": item.created_at.isoformat(), "updated_at": item.updated_at.isoformat()}


def github_issue(forge, issue):
    return {
        "number": issue.number,
        "title": issue.title,
        "body": issue.body or None,
        "user": github_user(issue.author),
        "state": "open" if issue.is_open else "closed",
        "labels": [{"name": name} for name in issue.labels],
        "html_url": f"{forge.url}/{issue.repo}/issues/{issue.number}",
        **_times(issue),
    }


def gitlab_issue(forge, issue):
    return {
        "iid": issue.number,
        "title": issue.title,
        "description": issue.body or None,
        "author": gitlab_user(issue.author),
        "state": "opened" if issue.is_open else "closed",
        "labels": issue.labels,
        "confidential": issue.is_confidential,
        "web_url": f"{forge.url}/{issue.repo}/-/issues/{issue.number}",
        **_times(issue),
    }


def _listed(items, repo, *, closed_too, author, by_update):
    found = [
        item
        for item in items
        if item.repo == repo and (item.is_open or closed_too) and author in (None, item.author)
    ]
    found.sort(key=lambda item: (item.updated_at if by_update else item.created_at, item.number))
    return found[::-1]


@github("GET", "repos/{repo}/issues")
def github_list(forge, request, repo):
    """Pull requests are issues too."""
    items = _listed(
        [*forge.issues.values(), *forge.pulls.values()],
        repo,
        closed_too=request.query.get("state") == "all",
        author=request.query.get("creator"),
        by_update=request.query.get("sort") == "updated",
    )
    return [
        github_issue(forge, item)
        if item in forge.issues.values()
        else {"user": github_user(item.author), "pull_request": {"url": forge.url}, **_times(item)}
        for item in items
    ]


@gitlab("GET", "projects/{repo}/issues")
def gitlab_list(forge, request, repo):
    authors = {str(gitlab_user(login)["id"]): login for login in forge.roles}
    issues = _listed(
        forge.issues.values(),
        repo,
        closed_too=request.query.get("state", "all") == "all",
        author=authors.get(request.query.get("author_id")),
        by_update=request.query.get("order_by") == "updated_at",
    )
    return [gitlab_issue(forge, issue) for issue in issues]


@github("GET", "repos/{repo}/issues/{number}")
def github_get(forge, request, repo, number):
    return github_issue(forge, or_404(forge.issues, (repo, number)))


@gitlab("GET", ISSUE)
def gitlab_get(forge, request, repo, number):
    return gitlab_issue(forge, or_404(forge.issues, (repo, number)))


def github_issue_events(issue):
    """A change of the description is not among them."""
    names = {"label": "labeled", "unlabel": "unlabeled", "title": "renamed"}
    return [
        {"id": id, "event": names[kind], "actor": github_user(by), "created_at": at.isoformat()}
        | ({"label": {"name": label}} if label else {})
        for id, kind, by, at, label in issue.timeline
        if kind in names
    ]


def github_edits(issue):
    edits = [
        {"editedAt": at.isoformat(), "editor": {"__typename": "User", "login": by}}
        for _, kind, by, at, _ in reversed(issue.timeline)
        if kind == "body"
    ]
    latest = edits[0] if edits else {"editedAt": None, "editor": None}
    return latest | {"userContentEdits": {"nodes": edits}}


def gitlab_edit_notes(issue):
    texts = {"title": "changed title from **A** to **B**", "body": "changed the description"}
    if "- [x]" in issue.body:
        texts["body"] = "marked the checklist item **A** as completed"
    return [
        {"id": id, "by": by, "body": texts[kind], "at": at}
        for id, kind, by, at, _ in issue.timeline
        if kind in texts
    ]


@gitlab("GET", f"{ISSUE}/resource_label_events")
def gitlab_label_events(forge, request, repo, number):
    actions = {"label": "add", "unlabel": "remove"}
    return [
        {"id": id, "action": actions[kind], "user": gitlab_user(by), "created_at": at.isoformat()}
        | {"label": {"name": label}}
        for id, kind, by, at, label in or_404(forge.issues, (repo, number)).timeline
        if kind in actions
    ]


@github("GET", "repos/{repo}/labels")
@gitlab("GET", "projects/{repo}/labels")
def list_labels(forge, request, repo):
    archived = {"github": {"archived_at": forge.now.isoformat()}, "gitlab": {"archived": True}}
    return [
        {"name": name, "description": about} | (archived[forge.kind] if about == "archived" else {})
        for name, about in forge.labels.items()
    ]


def _add_labels(forge, issue, names):
    """One that does not exist is created."""
    for name in names:
        forge.labels.setdefault(name, None)
        forge.label(issue, "bot", name)
    return {}


@github("POST", "repos/{repo}/issues/{number}/labels")
def github_add_labels(forge, request, repo, number):
    return _add_labels(forge, or_404(forge.issues, (repo, number)), request.body["labels"])


@gitlab("PUT", ISSUE)
def gitlab_edit(forge, request, repo, number):
    issue = or_404(forge.issues, (repo, number))
    if "add_labels" in request.body:
        _add_labels(forge, issue, request.body["add_labels"].split(","))
    else:
        issue.title, issue.body = request.body["title"], request.body["description"].rstrip()
        issue.updated_at = forge.now
    return gitlab_issue(forge, issue)


@github("POST", "repos/{repo}/issues/{number}/reactions")
@gitlab("POST", f"{ISSUE}/award_emoji")
def react(forge, request, repo, number):
    [or_404(forge.issues, (repo, number)).reaction] = request.body.values()
    return {}
