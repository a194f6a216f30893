"""The pull requests and issues that the bot opens."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from harness.forges.api.access import User, github_user, gitlab_project
from harness.forges.api.client import Resource
from harness.forges.api.pull_requests import PullRequest
from harness.forges.targets import IssueTarget
from harness.model.records import Json

_DRAFT_PREFIX = re.compile(r"((WIP:|\[WIP]|Draft:|\[Draft]|\(Draft\))\s*)*", re.IGNORECASE)


@dataclass(frozen=True)
class OwnIssue(IssueTarget):
    title: str
    description: str
    is_open: bool
    url: str


Proposal = PullRequest | OwnIssue


def without_draft_prefix(title: str) -> str:
    """Gitea and GitLab know a draft by the start of its title."""
    return _DRAFT_PREFIX.sub("", title, count=1)


class GitHubProposals(Resource):
    def issues_by(self, repo: str, user: User, *, closed_too: bool = False) -> Iterator[OwnIssue]:
        """Newest first."""
        path, state = f"repos/{repo}/issues", "all" if closed_too else "open"
        for data in self._api.paginate(path, None, state=state, **self._only_by(user)):
            if not data.get("pull_request") and github_user(data["user"]).id == user.id:
                is_open, text = data["state"] == "open", data.get("body") or ""
                yield OwnIssue(repo, data["number"], data["title"], text, is_open, data["html_url"])

    def open_issue(self, repo: str, title: str, text: str) -> str:
        """Returns its address, as `open_draft` does."""
        made = self._api.post(f"repos/{repo}/issues", {"title": title, "body": text})
        return str(made["html_url"])

    def open_draft(self, repo: str, branch: str, base: str, title: str, text: str) -> str:
        body = {"head": branch, "base": base, "body": text, **self._as_draft(title)}
        return str(self._api.post(f"repos/{repo}/pulls", body)["html_url"])

    def edit(self, proposal: Proposal, title: str, text: str) -> None:
        kind = "pulls" if isinstance(proposal, PullRequest) else "issues"
        body = {"title": _with_prefix_of(proposal, title), "body": text}
        self._api.send("PATCH", f"repos/{proposal.repo}/{kind}/{proposal.number}", body)

    def _only_by(self, user: User) -> dict[str, str]:
        return {"creator": user.login}

    def _as_draft(self, title: str) -> Json:
        return {"title": title, "draft": True}


class GiteaProposals(GitHubProposals):
    def _only_by(self, user: User) -> dict[str, str]:
        return {"created_by": user.login, "type": "issues"}

    def _as_draft(self, title: str) -> Json:
        return {"title": f"WIP: {title}"}


class GitLabProposals(Resource):
    _KINDS: ClassVar = {PullRequest: "merge_requests", OwnIssue: "issues"}

    def issues_by(self, repo: str, user: User, *, closed_too: bool = False) -> Iterator[OwnIssue]:
        path, state = f"{gitlab_project(repo)}/issues", "all" if closed_too else "opened"
        for data in self._api.paginate(path, state=state, author_id=str(user.id)):
            is_open, text = data["state"] == "opened", data["description"] or ""
            yield OwnIssue(repo, data["iid"], data["title"], text, is_open, data["web_url"])

    def open_issue(self, repo: str, title: str, text: str) -> str:
        body = {"title": title, "description": text}
        return str(self._api.post(f"{gitlab_project(repo)}/issues", body)["web_url"])

    def open_draft(self, repo: str, branch: str, base: str, title: str, text: str) -> str:
        body: Json = {"title": f"Draft: {title}", "description": text}
        body |= {"source_branch": branch, "target_branch": base, "remove_source_branch": True}
        return str(self._api.post(f"{gitlab_project(repo)}/merge_requests", body)["web_url"])

    def edit(self, proposal: Proposal, title: str, text: str) -> None:
        path = f"{gitlab_project(proposal.repo)}/{self._KINDS[type(proposal)]}/{proposal.number}"
        body = {"title": _with_prefix_of(proposal, title), "description": text}
        self._api.send("PUT", path, body)


def _with_prefix_of(proposal: Proposal, title: str) -> str:
    """So that a draft stays one, and one that was marked ready does not become one again."""
    return proposal.title.removesuffix(without_draft_prefix(proposal.title)) + title


BY_FORGE: dict[str, type[GitHubProposals | GitLabProposals]]
BY_FORGE = {"github": GitHubProposals, "gitea": GiteaProposals, "gitlab": GitLabProposals}
