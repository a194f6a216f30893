from tests.forges.mock.routes import Refusal, github, gitlab


@github("POST", "repos/{repo}/statuses/{commit}")
def github_set(forge, request, repo, commit):
    assert request.body["state"] in ("error", "failure", "pending", "success")
    forge.statuses.append((commit, request.body["context"], request.body["state"]))
    return request.body


@gitlab("POST", "projects/{repo}/statuses/{commit}")
def gitlab_set(forge, request, repo, commit):
    state = request.body["state"]
    status = commit, request.body["name"], state
    assert state in ("pending", "running", "success", "failed", "canceled")
    if "ref" not in request.body and not forge.git("branch", "--contains", commit, repo=repo):
        raise Refusal(404, "404 References for commit Not Found")
    if state == "pending" and forge.statuses[-1:] == [status]:
        raise Refusal(400, "Cannot transition status via :enqueue from :pending")
    forge.statuses.append(status)
    return request.body
