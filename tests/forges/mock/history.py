from tests.forges.mock.access import github_user, gitlab_project_id, gitlab_user
from tests.forges.mock.issues import github_issue_events
from tests.forges.mock.routes import Refusal, github, gitlab, or_404


def _pushes(forge, is_source):
    """Latest first, with the pull request that each was to."""
    pulls = [pull for pull in forge.pulls.values() if is_source(pull.source)]
    if any(pull.source in forge.hidden for pull in pulls):
        raise Refusal(404, "Not Found")
    for pull in pulls:
        for (head, at), by in reversed(list(zip(pull.versions, pull.pushers, strict=True))):
            yield pull, head, by, at.isoformat()


@github("GET", "repos/{repo}/activity")
def github_activity(forge, request, repo):
    return [
        {"after": head, "actor": github_user(by), "timestamp": at}
        for pull, head, by, at in _pushes(forge, lambda source: source == repo)
        if request.query["ref"] == f"refs/heads/{pull.branch}"
    ]


@github("GET", "repos/{repo}/issues/{number}/events")
def github_events(forge, request, repo, number):
    if issue := forge.issues.get((repo, number)):
        return github_issue_events(issue)
    events = []
    for by, at, reviewer in or_404(forge.pulls, (repo, number)).actions:
        event = {"event": "reopened", "actor": github_user(by), "created_at": at.isoformat()}
        if reviewer:
            users = {
                "review_requester": github_user(by),
                "requested_reviewer": github_user(reviewer),
            }
            event |= {"event": "review_requested", **users}
        events.append(event)
    return events


@gitlab("GET", "projects/{repo}/events")
def gitlab_events(forge, request, repo):
    assert request.query["action"] == "pushed"
    pushes = _pushes(forge, lambda source: str(gitlab_project_id(source)) == repo)
    return [
        {
            "push_data": {"ref": pull.branch, "commit_to": head},
            "author": gitlab_user(by),
            "created_at": at,
        }
        for pull, head, by, at in pushes
    ]


@gitlab("GET", "projects/{repo}/merge_requests/{number}/resource_state_events")
def gitlab_state_events(forge, request, repo, number):
    return [
        {"state": "reopened", "user": gitlab_user(by), "created_at": at.isoformat()}
        for by, at, reviewer in or_404(forge.pulls, (repo, number)).actions
        if not reviewer
    ]
