"""The poll's search for failed checks.

A failure changes no listing, so each commit that CI may be working on has to be asked about.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice, takewhile

from pydantic import AwareDatetime, BaseModel

from harness.forges.api.access import NOBODY
from harness.forges.api.checks import FailedCheck
from harness.forges.api.client import ETag
from harness.forges.api.forge import Forge
from harness.forges.targets import CommitTarget
from harness.model.records import Json

WATCH = timedelta(hours=3)
"""How long after its last change a pull request, or a commit behind the tip, is asked about."""
MAX_PULL_REQUESTS, MAX_COMMITS = 30, 10


class ChecksCursor(BaseModel):
    began: AwareDatetime
    etags: dict[str, dict[str, ETag]] = {}
    """By commit."""


def failed_checks(forge: Forge, repo: str, cursor: ChecksCursor, start: datetime) -> Iterator[Json]:
    """An event for each commit with a new failure. `start` is a little before the last poll."""
    earlier_etags, cursor.etags = cursor.etags, {}
    for commit, since in _watched(forge, repo, cursor.began, start).items():
        target = CommitTarget(repo, commit)
        cursor.etags[commit] = etags = defaultdict(ETag, earlier_etags.get(commit, {}))
        if new := [check for check in forge.checks.failed(target, etags) if check.at >= since]:
            yield _event(forge, target, max(new, key=lambda check: check.at))


def _watched(forge: Forge, repo: str, began: datetime, start: datetime) -> dict[str, datetime]:
    """Each commit, and the time from which its failures count.

    A branch may fail before its pull request is opened. A commit that failed before it reached the
    default branch says nothing of that branch.
    """
    line = forge.commits.on_default_branch(repo)[:MAX_COMMITS]
    commits = line[:1] + [commit for commit in line[1:] if commit.at >= start - WATCH]
    listing = forge.pull_requests.latest_first(repo, closed_too=False, etag=ETag())
    recent = islice(
        takewhile(lambda pr: pr.updated_at >= start - WATCH, listing), MAX_PULL_REQUESTS
    )
    heads = {pull_request.head: began for pull_request in recent}
    return heads | {commit.id: max(began, start) for commit in reversed(commits)}


def _event(forge: Forge, target: CommitTarget, check: FailedCheck) -> Json:
    payload = forge.kind.failed_check_event[0].write(
        repo=target.repo,
        head=target.commit,
        status_name=check.name,
        sender_id=NOBODY.id,
        sender_login=NOBODY.login,
    )
    event_id = f"{target.repo}@{target.commit}/failed/{check.at.timestamp():.0f}"
    return {"id": event_id, "subject": f"{target} {check.name} failed", **payload}
