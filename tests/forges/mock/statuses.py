from tests.forges.mock.checks import gitlab_statuses
from tests.forges.mock.routes import Refusal, github, gitlab


def _listed(forge, commit):
    pairs = enumerate(zip(forge.statuses, forge.status_bodies, strict=True), 1)
    return [body | {"id": id} for id, (status, body) in pairs if status[0] == commit][::-1]


@github("GET", "repos/{repo}/commits/{commit}/statuses")
def github_list(forge, request, repo, commit):
    return _listed(forge, commit)


@gitlab("GET", "projects/{repo}/repository/commits/{commit}/statuses")
def gitlab_list(forge, request, repo, commit):
    if "name" not in request.query:
        return gitlab_statuses(forge, commit)
    named = [body for body in _listed(forge, commit) if body["name"] == request.query["name"]]
    return [{"status": body.pop("state"), **body} for body in named[:1]]


@github("POST", "repos/{repo}/statuses/{commit}")
def github_set(forge, request, repo, commit):
    assert request.body["state"] in ("error", "failure", "pending", "success")
    if len(request.body["description"]) > 140:
        raise Refusal(422, "description is too long (maximum is 140 characters)")
    forge.statuses.append((commit, request.body["context"], request.body["state"]))
    forge.status_bodies.append(request.body)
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
    forge.status_bodies.append(request.body)
    return request.body
