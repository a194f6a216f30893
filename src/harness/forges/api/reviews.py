"""Reviews, and the threads on a pull request's diff. GitLab calls a thread a discussion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from harness.forges.api.access import GiteaAccess, User, github_user, gitlab_project, gitlab_user
from harness.forges.api.client import MAX_PAGES, Resource
from harness.forges.api.comments import Comment, github_comment, gitlab_comment
from harness.forges.api.history import GiteaHistory
from harness.forges.api.pull_requests import PullRequest
from harness.forges.errors import ApiError, ForgeError
from harness.forges.markdown import has_marker
from harness.forges.targets import PullRequestTarget
from harness.model.records import Json

_THREADS_QUERY = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { id resolvedBy { databaseId login } comments(first: 1) { nodes { id } } }
    }
  } }
}"""
_RESOLVE_MUTATION = """
mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { id } } }"""


@dataclass(frozen=True)
class Thread:
    id: str
    comments: list[Comment]
    """Oldest first, and never empty."""
    path: str | None
    line: int | None
    resolved_by: User | None
    hunk: str = ""
    """The diff down to the line, as it was when the thread began. GitLab does not give it."""
    is_on_removed_line: bool = False


class Anchor(NamedTuple):
    """Lines of the head that lie within one hunk of the diff."""

    path: str
    line: int
    end_line: int
    old_path: str
    old_line: int | None
    """The number that `line` had before the change, or None if it was added."""


class NewThread(NamedTuple):
    text: str
    anchor: Anchor | None
    """None only where `threads_block_merge`."""


class GitHubReviews(Resource):
    threads_block_merge = False
    """Whether open threads, which then need no line, are what stops a merge, and not a status."""

    def threads(self, target: PullRequestTarget) -> list[Thread]:
        by_root: dict[int, list[Json]] = {}
        for data in self._api.paginate(f"{self._path(target)}/comments"):
            by_root.setdefault(data.get("in_reply_to_id") or data["id"], []).append(data)
        # Only GraphQL knows of threads.
        nodes = self._thread_nodes(target) if by_root else {}
        threads = []
        for first, *replies in by_root.values():
            node = nodes.get(first["node_id"], {"id": "", "resolvedBy": None})
            resolver = node["resolvedBy"]
            threads.append(
                Thread(
                    id=node["id"],
                    comments=[github_comment(data) for data in (first, *replies)],
                    path=first["path"],
                    line=first.get("line") or first.get("original_line"),
                    resolved_by=resolver and User(resolver["databaseId"], resolver["login"]),
                    hunk=first.get("diff_hunk", ""),
                )
            )
        return threads

    def post(
        self, target: PullRequestTarget, commit: str, text: str, threads: Sequence[NewThread]
    ) -> None:
        """Post one review. If the forge refuses a line, it has posted none of the threads."""
        comments = [self._position(anchor) | {"body": body} for body, anchor in threads if anchor]
        review = {"commit_id": commit, "event": "COMMENT", "body": text, "comments": comments}
        try:
            self._api.send("POST", f"{self._path(target)}/reviews", review)
        except ApiError as error:
            if error.status != 422:
                raise

    def edit(self, target: PullRequestTarget, thread: Thread, text: str) -> None:
        """Replace the thread's first comment."""
        self._api.send("PATCH", self._comment_path(target, thread), {"body": text})

    def resolve(self, target: PullRequestTarget, thread: Thread) -> None:
        self._api.graphql(_RESOLVE_MUTATION, id=thread.id)

    def thumbs_down(self, target: PullRequestTarget, thread: Thread) -> Iterator[User]:
        for data in self._api.paginate(f"{self._comment_path(target, thread)}/reactions"):
            if data["content"] == "-1":
                yield github_user(data["user"])

    def suggestion_label(self, anchor: Anchor) -> str | None:
        """What to call a code block so that it can be applied to these lines, if it can."""
        return "suggestion"

    def last_push(self, target: PullRequest) -> datetime | None:
        """A time, by the forge's clock, since which the head has not changed."""
        repository = self._api.get(self._path(target))["head"]["repo"]
        return datetime.fromisoformat(repository["pushed_at"]) if repository else None

    def _thread_nodes(self, target: PullRequestTarget) -> dict[str, Json]:
        """Each thread, by the node ID of its first comment."""
        owner, name = target.repo.split("/")
        nodes: dict[str, Json] = {}
        cursor = None
        for _ in range(MAX_PAGES):
            data = self._api.graphql(
                _THREADS_QUERY, owner=owner, name=name, number=target.number, after=cursor
            )
            page = data["repository"]["pullRequest"]["reviewThreads"]
            for node in page["nodes"]:
                nodes |= {first["id"]: node for first in node["comments"]["nodes"]}
            if not page["pageInfo"]["hasNextPage"]:
                return nodes
            cursor = page["pageInfo"]["endCursor"]
        raise ForgeError(f"{target} has over {MAX_PAGES} pages of threads")

    def _position(self, anchor: Anchor) -> Json:
        position = {"path": anchor.path, "line": anchor.end_line, "side": "RIGHT"}
        if anchor.line < anchor.end_line:
            position |= {"start_line": anchor.line, "start_side": "RIGHT"}
        return position

    def _path(self, target: PullRequestTarget) -> str:
        return f"repos/{target.repo}/pulls/{target.number}"

    def _comment_path(self, target: PullRequestTarget, thread: Thread) -> str:
        return f"repos/{target.repo}/pulls/comments/{thread.comments[0].id}"


class GiteaReviews(GitHubReviews):
    def threads(self, target: PullRequestTarget) -> list[Thread]:
        threads: list[Thread] = []
        for review in self._api.paginate(f"{self._path(target)}/reviews"):
            if review["comments_count"] and review["state"] != "PENDING":
                threads += self._threads_of(target, review["id"])
        return threads

    def post(
        self, target: PullRequestTarget, commit: str, text: str, threads: Sequence[NewThread]
    ) -> None:
        """Gitea would submit the account's pending review along with this one."""
        if (pending := self._own_pending_review(target)) is not None:
            drafts = self._threads_of(target, pending)
            if not all(has_marker(thread.comments[0].text) for thread in drafts):
                return  # a person's own, so this is refused as on GitHub
            self._api.send("DELETE", f"{self._path(target)}/reviews/{pending}")  # a post cut short
        super().post(target, commit, text, threads)

    def resolve(self, target: PullRequestTarget, thread: Thread) -> None:
        try:
            self._api.send("POST", f"repos/{target.repo}/pulls/comments/{thread.id}/resolve")
        except ApiError as error:
            if error.status not in (404, 405):  # Gitea 1.25 has no such route
                raise

    def suggestion_label(self, anchor: Anchor) -> str | None:
        return None

    def last_push(self, target: PullRequest) -> datetime | None:
        push = GiteaHistory(self._api).push(target)
        return push.at if push else None

    def _own_pending_review(self, target: PullRequestTarget) -> int | None:
        owner = GiteaAccess(self._api).token_owner()
        for review in self._api.paginate(f"{self._path(target)}/reviews"):
            if review["state"] == "PENDING" and github_user(review["user"]) == owner:
                return int(review["id"])
        return None

    def _threads_of(self, target: PullRequestTarget, review_id: int) -> Iterator[Thread]:
        """A reply belongs to the same review and line as the comment that it answers."""
        comments = self._api.get(f"{self._path(target)}/reviews/{review_id}/comments")
        latest: dict[tuple[str, int, int], Thread] = {}
        for data in sorted(comments, key=lambda data: data["id"]):
            comment = github_comment(data)
            place = data["path"], data["position"], data["original_position"]
            if place in latest and not has_marker(comment.text):
                latest[place].comments.append(comment)
                continue
            line = data["position"] or data["original_position"]
            resolver = github_user(data["resolver"]) if data["resolver"] else None
            latest[place] = Thread(
                str(comment.id), [comment], data["path"], line, resolver, data["diff_hunk"]
            )
            yield latest[place]

    def _position(self, anchor: Anchor) -> Json:
        return {"path": anchor.path, "new_position": anchor.line}

    def _comment_path(self, target: PullRequestTarget, thread: Thread) -> str:
        return f"repos/{target.repo}/issues/comments/{thread.id}"


class GitLabReviews(Resource):
    threads_block_merge = True
    MAX_SUGGESTION_LINES = 100

    def threads(self, target: PullRequestTarget) -> list[Thread]:
        threads = []
        for data in self._api.paginate(f"{self._path(target)}/discussions"):
            notes = [note for note in data["notes"] if not note["system"]]
            if data["individual_note"] or not notes:
                continue
            position = notes[0].get("position") or {}
            resolver = notes[0].get("resolved") and notes[0].get("resolved_by")
            threads.append(
                Thread(
                    id=data["id"],
                    comments=[gitlab_comment(note) for note in notes],
                    path=position.get("new_path"),
                    line=position.get("new_line") or position.get("old_line"),
                    resolved_by=gitlab_user(resolver) if resolver else None,
                    is_on_removed_line=bool(position) and not position.get("new_line"),
                )
            )
        return threads

    def post(
        self, target: PullRequestTarget, commit: str, text: str, threads: Sequence[NewThread]
    ) -> None:
        """A review has no text of its own here. A thread whose line is refused goes on no line."""
        versions = self._api.paginate(f"{self._path(target)}/versions")
        version = next((v for v in versions if v["head_commit_sha"] == commit), None)
        for body, anchor in threads:
            if anchor and version:
                try:
                    self._open(target, body, position=self._position(anchor, version))
                    continue
                except ApiError as error:
                    if error.status != 400:
                        raise
            self._open(target, body)

    def edit(self, target: PullRequestTarget, thread: Thread, text: str) -> None:
        path = f"{self._path(target)}/discussions/{thread.id}/notes/{thread.comments[0].id}"
        self._api.send("PUT", path, {"body": text})

    def resolve(self, target: PullRequestTarget, thread: Thread) -> None:
        self._api.send("PUT", f"{self._path(target)}/discussions/{thread.id}", {"resolved": True})

    def reopen(self, target: PullRequestTarget, thread: Thread) -> None:
        self._api.send("PUT", f"{self._path(target)}/discussions/{thread.id}", {"resolved": False})

    def thumbs_down(self, target: PullRequestTarget, thread: Thread) -> Iterator[User]:
        path = f"{self._path(target)}/notes/{thread.comments[0].id}/award_emoji"
        for data in self._api.paginate(path):
            if data["name"].startswith("thumbsdown"):  # a skin tone may follow
                yield gitlab_user(data["user"])

    def suggestion_label(self, anchor: Anchor) -> str | None:
        below = anchor.end_line - anchor.line
        return f"suggestion:-0+{below}" if below <= self.MAX_SUGGESTION_LINES else None

    def last_push(self, target: PullRequest) -> datetime | None:
        versions = self._api.paginate(f"{self._path(target)}/versions")
        return max((datetime.fromisoformat(v["created_at"]) for v in versions), default=None)

    def _open(self, target: PullRequestTarget, text: str, **fields: Json) -> None:
        path = f"{self._path(target)}/discussions"
        self._api.send("POST", path, {"body": text, **fields})

    def _position(self, anchor: Anchor, version: Json) -> Json:
        position = {
            "position_type": "text",
            "base_sha": version["base_commit_sha"],
            "start_sha": version["start_commit_sha"],
            "head_sha": version["head_commit_sha"],
            "old_path": anchor.old_path,
            "new_path": anchor.path,
            "new_line": anchor.line,
        }
        return position | {"old_line": anchor.old_line} if anchor.old_line else position

    def _path(self, target: PullRequestTarget) -> str:
        return f"{gitlab_project(target.repo)}/merge_requests/{target.number}"


BY_FORGE: dict[str, type[GitHubReviews | GitLabReviews]]
BY_FORGE = {"github": GitHubReviews, "gitea": GiteaReviews, "gitlab": GitLabReviews}
