"""What CI says of a commit: which checks failed, and the logs of its jobs."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from harness.forges.api.access import gitlab_project
from harness.forges.api.client import ETag, Resource
from harness.forges.api.statuses import OWN_PREFIX
from harness.forges.errors import ApiError
from harness.forges.targets import CommitTarget
from harness.model.records import Json

FAILED_STATES = ["failure", "error"]
FAILED_CONCLUSIONS = ["failure", "timed_out"]

ETags = defaultdict[str, ETag]
"""One for each listing that was read."""


class FailedCheck(NamedTuple):
    name: str
    at: datetime
    summary: str


class Job(NamedTuple):
    id: int
    name: str


class Checks(Resource):
    """As Gitea has them, whose own jobs set statuses as any other CI does."""

    def failed(self, target: CommitTarget, etags: ETags | None = None) -> list[FailedCheck]:
        """Leaves out Harness's own statuses, and listings that `etags` show to be unchanged."""
        checks = self._failed(target, defaultdict(ETag) if etags is None else etags)
        return [check for check in checks if not check.name.startswith(OWN_PREFIX)]

    def failed_jobs(self, target: CommitTarget) -> list[Job]:
        return [Job(job["id"], job["name"]) for job in self._failed_jobs(target)]

    def log(self, repo: str, job: Job) -> bytes:
        return self._api.download(f"repos/{repo}/actions/jobs/{job.id}/logs")

    def _failed(self, target: CommitTarget, etags: ETags) -> Iterator[FailedCheck]:
        path = f"repos/{target.repo}/commits/{target.commit}/status"
        for data in self._api.paginate(path, etags["statuses"], "statuses"):
            if (data.get("state") or data["status"]) in FAILED_STATES:
                yield _check(data["context"], data["updated_at"], data["description"])

    def _failed_jobs(self, target: CommitTarget, etag: ETag | None = None) -> Iterator[Json]:
        path = f"repos/{target.repo}/actions/runs"
        for run in self._api.paginate(path, etag, "workflow_runs", head_sha=target.commit):
            # A job may have failed in a run that is still going.
            if _conclusion(run) not in ("success", "skipped"):
                jobs = self._api.paginate(f"{path}/{run['id']}/jobs", None, "jobs")
                yield from (job for job in jobs if _conclusion(job) in FAILED_CONCLUSIONS)


class GitHubChecks(Checks):
    def _failed(self, target: CommitTarget, etags: ETags) -> Iterator[FailedCheck]:
        yield from super()._failed(target, etags)
        path = f"repos/{target.repo}/commits/{target.commit}/check-runs"
        try:
            runs = list(self._api.paginate(path, etags["check runs"], "check_runs"))
        except ApiError as error:
            if error.status != 403:
                raise
            # A fine-grained token cannot read check runs, but it can read those of Actions as jobs.
            runs = list(self._failed_jobs(target, etags["workflow runs"]))
        for run in runs:
            if run["conclusion"] in FAILED_CONCLUSIONS:
                texts = (run.get("output", {}).get(part) for part in ("title", "summary", "text"))
                yield _check(run["name"], run["completed_at"], "\n".join(filter(None, texts)))


class GitLabChecks(Checks):
    """A job is a status too, and has the same ID."""

    def log(self, repo: str, job: Job) -> bytes:
        return self._api.download(f"{gitlab_project(repo)}/jobs/{job.id}/trace")

    def _failed(self, target: CommitTarget, etags: ETags) -> Iterator[FailedCheck]:
        for data in self._failed_jobs(target, etags["statuses"]):
            at = data["finished_at"] or data["created_at"]
            yield _check(data["name"], at, data["description"])

    def _failed_jobs(self, target: CommitTarget, etag: ETag | None = None) -> Iterator[Json]:
        path = f"{gitlab_project(target.repo)}/repository/commits/{target.commit}/statuses"
        for data in self._api.paginate(path, etag):
            is_own = data["name"].startswith(OWN_PREFIX)
            if data["status"] == "failed" and not (data["allow_failure"] or is_own):
                yield data


def _check(name: str, at: str, summary: str | None) -> FailedCheck:
    return FailedCheck(name, datetime.fromisoformat(at), summary or "")


def _conclusion(data: Json) -> str:
    """Forgejo has it in `status`."""
    return str(data.get("conclusion") or data["status"])


BY_FORGE = {"github": GitHubChecks, "gitea": Checks, "gitlab": GitLabChecks}
