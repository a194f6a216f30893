"""Opening and editing pull requests and issues."""

from tests.forges.mock.comments import checked_text
from tests.forges.mock.forge import MockPullRequest
from tests.forges.mock.issues import github_issue, gitlab_issue
from tests.forges.mock.pull_requests import github_pull_request, gitlab_merge_request
from tests.forges.mock.routes import Refusal, github, gitlab, or_404

_INVALID = {"github": 422, "gitlab": 400}


def _text(forge, request):
    """The title and the description, as the forge stores them."""
    title, longest = request.body["title"].strip(), {"github": 256, "gitlab": 255}[forge.kind]
    if not title or len(title) > longest:
        raise Refusal(_INVALID[forge.kind], "The title is blank or too long")
    text = request.body["body" if forge.kind == "github" else "description"]
    return title, checked_text(forge, text).rstrip()


def _open_pull(forge, request, repo, branch, base):
    if not forge.git("branch", "--list", branch, repo=repo):
        raise Refusal(_INVALID[forge.kind], "The branch does not exist")
    if any(p.is_open and (p.source, p.branch) == (repo, branch) for p in forge.pulls.values()):
        raise Refusal(422 if forge.kind == "github" else 409, "One already exists")
    if forge.kind == "github" and not forge.git("rev-list", f"{base}..{branch}", repo=repo):
        raise Refusal(422, f"No commits between {base} and {branch}")
    number = len(forge.pulls) + len(forge.issues) + 1
    pull = MockPullRequest(repo, number, "bot", repo, branch, forge.now, forge.now, base=base)
    _edit(forge, request, pull)
    forge.pulls[repo, number] = pull
    pull.versions.append((forge.head(pull), forge.now))
    pull.pushers.append("bot")
    forge.serve(pull)
    return pull


def _edit(forge, request, item):
    item.title, item.body = _text(forge, request)
    item.updated_at = forge.now
    if isinstance(item, MockPullRequest):
        on_github = request.body.get("draft", item.is_draft)
        item.is_draft = on_github if forge.kind == "github" else item.title.startswith("Draft:")
    return item


@github("POST", "repos/{repo}/pulls")
def github_open_pull(forge, request, repo):
    pull = _open_pull(forge, request, repo, request.body["head"], request.body["base"])
    return github_pull_request(forge, pull)


@github("PATCH", "repos/{repo}/pulls/{number}")
def github_edit_pull(forge, request, repo, number):
    return github_pull_request(forge, _edit(forge, request, or_404(forge.pulls, (repo, number))))


@github("POST", "repos/{repo}/issues")
def github_open_issue(forge, request, repo):
    return github_issue(forge, forge.open_issue("bot", *_text(forge, request), repo=repo))


@github("PATCH", "repos/{repo}/issues/{number}")
def github_edit_issue(forge, request, repo, number):
    return github_issue(forge, _edit(forge, request, or_404(forge.issues, (repo, number))))


@gitlab("POST", "projects/{repo}/merge_requests")
def gitlab_open_pull(forge, request, repo):
    branches = request.body["source_branch"], request.body["target_branch"]
    return gitlab_merge_request(forge, _open_pull(forge, request, repo, *branches))


@gitlab("PUT", "projects/{repo}/merge_requests/{number}")
def gitlab_edit_pull(forge, request, repo, number):
    return gitlab_merge_request(forge, _edit(forge, request, or_404(forge.pulls, (repo, number))))


@gitlab("POST", "projects/{repo}/issues")
def gitlab_open_issue(forge, request, repo):
    return gitlab_issue(forge, forge.open_issue("bot", *_text(forge, request), repo=repo))
