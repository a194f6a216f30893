"""Mocks of GitHub and GitLab, laid out as `harness.forges.api` is.

`forge` holds their state, `github` and `gitlab` their webhook payloads, and each other module the
routes of one resource, which follow GitHub's OpenAPI description and GitLab's documentation.
"""

from tests.forges.mock import (  # noqa: F401
    access,
    checks,
    comments,
    github_app,
    history,
    issues,
    posts,
    proposals,
    pull_requests,
    reviews,
    statuses,
    webhooks,
)
from tests.forges.mock.forge import REPO, git
from tests.forges.mock.github import MockGitHub
from tests.forges.mock.gitlab import MockGitLab
from tests.forges.mock.server import TOKEN, Fault

__all__ = ["REPO", "TOKEN", "Fault", "MockGitHub", "MockGitLab", "git"]
