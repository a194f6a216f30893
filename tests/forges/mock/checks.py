"""What CI has said of a commit, and the default branch's commits."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.forges.mock.routes import Refusal, Reply, github, gitlab, or_404


@dataclass
class MockCheck:
    """With a log it is a job of the forge's own CI, and otherwise another CI's status."""

    id: int
    commit: str
    name: str
    at: datetime
    log: bytes | None = None
    has_failed: bool = True
    may_fail: bool = False


def run_check(forge, commit, name="test", log=None, **how):
    """It takes the place of an earlier one with that name."""
    forge.checks[commit, name] = MockCheck(next(forge.ids), commit, name, forge.now, log, **how)
    return forge.checks[commit, name]


def of_commit(forge, commit):
    """Harness's own statuses are among them."""
    own = {
        name: MockCheck(0, commit, name, forge.now, has_failed=state not in ("pending", "success"))
        for where, name, state in forge.statuses
        if where == commit
    }
    return [check for check in forge.checks.values() if check.commit == commit] + [*own.values()]


def _conclusion(check):
    return "failure" if check.has_failed else "success"


def _jobs(forge, commit):
    return [check for check in of_commit(forge, commit) if check.log is not None]


def _job(forge, id):
    return or_404({check.id: check for check in forge.checks.values() if check.log}, id)


def _github_job(check):
    ended = {"status": "completed", "completed_at": check.at.isoformat()}
    return {"id": check.id, "name": check.name, "conclusion": _conclusion(check), **ended}


@github("GET", "repos/{repo}/commits/{commit}/status")
def github_combined_status(forge, request, repo, commit):
    statuses = [
        {"context": c.name, "state": _conclusion(c), "updated_at": c.at.isoformat()}
        for c in of_commit(forge, commit)
        if c.log is None
    ]
    return Reply([status | {"description": None} for status in statuses], key="statuses")


@github("GET", "repos/{repo}/commits/{commit}/check-runs")
def github_check_runs(forge, request, repo, commit):
    if forge.is_fine_grained:
        raise Refusal(403, "Resource not accessible by personal access token")
    output = {"output": {"title": None, "summary": None, "text": None}}
    return Reply([_github_job(job) | output for job in _jobs(forge, commit)], key="check_runs")


@github("GET", "repos/{repo}/actions/runs")
def github_workflow_runs(forge, request, repo):
    """Each has one job, with the same ID."""
    jobs = _jobs(forge, request.query["head_sha"])
    return Reply([_github_job(job) for job in jobs], key="workflow_runs")


@github("GET", "repos/{repo}/actions/runs/{id}/jobs")
def github_jobs(forge, request, repo, id):
    return Reply([_github_job(_job(forge, id))], key="jobs")


@github("GET", "repos/{repo}/actions/jobs/{id}/logs")
def github_log_link(forge, request, repo, id):
    link = f"{forge.url}/storage/{_job(forge, id).id}?signature=a-secret"
    return Reply(None, status=302, headers={"Location": link})


@github("GET", "/storage/{id}")
def github_stored_log(forge, request, id):
    if "Authorization" in request.headers:
        raise Refusal(400, "Only one way to authenticate is allowed")
    return Reply(_job(forge, id).log)


@gitlab("GET", "projects/{repo}/jobs/{id}/trace")
def gitlab_log(forge, request, repo, id):
    return Reply(_job(forge, id).log)


def gitlab_statuses(forge, commit):
    return [
        {"id": c.id, "name": c.name, "status": "failed" if c.has_failed else "success"}
        | {"allow_failure": c.may_fail, "description": None, "finished_at": c.at.isoformat()}
        for c in of_commit(forge, commit)
    ]


def _commits(forge, repo, *flags):
    """Each is a day old, unless `committed_at` says otherwise."""
    for line in forge.git("rev-list", "--parents", *flags, "main", repo=repo).splitlines():
        commit, *parents = line.split()
        at = forge.committed_at.get(commit, forge.now - timedelta(days=1))
        yield commit, parents, at.isoformat()


@github("GET", "repos/{repo}/commits")
def github_commits(forge, request, repo):
    listed = [
        {
            "sha": sha,
            "parents": [{"sha": p} for p in parents],
            "commit": {"committer": {"date": at}},
        }
        for sha, parents, at in _commits(forge, repo, "--topo-order")
    ]
    return Reply(listed[: int(request.query["per_page"])])


@gitlab("GET", "projects/{repo}/repository/commits")
def gitlab_commits(forge, request, repo):
    flags = ["--first-parent"] if request.query.get("first_parent") == "true" else []
    listed = [
        {"id": sha, "parent_ids": parents, "committed_date": at}
        for sha, parents, at in _commits(forge, repo, *flags)
    ]
    return Reply(listed[: int(request.query["per_page"])])
