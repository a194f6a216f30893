from tests.forges.mock.access import github_user, gitlab_project_id, gitlab_user
from tests.forges.mock.routes import github, gitlab, or_404


def _latest_first(forge, repo, state):
    pulls = [p for p in forge.pulls.values() if p.repo == repo and (p.is_open or state == "all")]
    return sorted(pulls, key=lambda pull: (pull.updated_at, pull.number), reverse=True)


def github_pull_request(forge, pull):
    source = {"full_name": pull.source, "pushed_at": pull.versions[-1][1].isoformat()}
    return {
        "number": pull.number,
        "title": pull.title,
        "body": pull.body,
        "user": github_user(pull.author),
        "state": "open" if pull.is_open else "closed",
        "merged_at": pull.updated_at.isoformat() if pull.is_merged else None,
        "created_at": pull.created_at.isoformat(),
        "updated_at": pull.updated_at.isoformat(),
        "head": {"sha": forge.head(pull), "ref": pull.branch, "repo": source},
        "base": {"ref": pull.base, "repo": {"full_name": pull.repo}},
        "draft": pull.is_draft,
        "requested_reviewers": [github_user(login) for login in pull.reviewers],
        "html_url": f"{forge.url}/{pull.repo}/pull/{pull.number}",
    }


@github("GET", "repos/{repo}/pulls")
def github_list(forge, request, repo):
    assert (request.query["sort"], request.query["direction"]) == ("updated", "desc")
    pulls = _latest_first(forge, repo, request.query["state"])
    return [github_pull_request(forge, pull) for pull in pulls]


@github("GET", "repos/{repo}/pulls/{number}")
def github_get(forge, request, repo, number):
    return github_pull_request(forge, or_404(forge.pulls, (repo, number)))


def gitlab_merge_request(forge, pull):
    return {
        "iid": pull.number,
        "title": pull.title,
        "description": pull.body,
        "author": gitlab_user(pull.author),
        "state": "opened" if pull.is_open else "merged" if pull.is_merged else "closed",
        "created_at": pull.created_at.isoformat(),
        "updated_at": pull.updated_at.isoformat(),
        "sha": forge.head(pull),
        "source_branch": pull.branch,
        "target_branch": pull.base,
        "draft": pull.is_draft,
        "reviewers": [gitlab_user(login) for login in pull.reviewers],
        "web_url": f"{forge.url}/{pull.repo}/-/merge_requests/{pull.number}",
        "source_project_id": gitlab_project_id(pull.source),
        "target_project_id": gitlab_project_id(pull.repo),
    }


@gitlab("GET", "projects/{repo}/merge_requests")
def gitlab_list(forge, request, repo):
    assert (request.query["order_by"], request.query["sort"]) == ("updated_at", "desc")
    assert request.query["state"] in ("opened", "all")
    pulls = _latest_first(forge, repo, request.query["state"])
    return [gitlab_merge_request(forge, pull) for pull in pulls]


@gitlab("GET", "projects/{repo}/merge_requests/{number}")
def gitlab_get(forge, request, repo, number):
    return gitlab_merge_request(forge, or_404(forge.pulls, (repo, number)))
