"""All that is written on an issue or a pull request: comments, threads and reviews' own text."""

from datetime import datetime
from typing import NamedTuple

from harness.forges.api.access import gitlab_project
from harness.forges.api.client import Resource
from harness.forges.api.comments import Comment, GitHubComments, GitLabComments, github_comment
from harness.forges.api.reviews import GiteaReviews, GitHubReviews, GitLabReviews, Thread
from harness.forges.errors import ApiError
from harness.forges.targets import IssueTarget, PullRequestTarget
from harness.model.records import Json

_REACTION = "eyes"
_REACT_MUTATION = """
mutation($id: ID!) { addReaction(input: {subjectId: $id, content: EYES}) { clientMutationId } }"""


class Post(NamedTuple):
    comment: Comment
    published_at: datetime
    """A review's comments are drafts until it is submitted."""
    thread: Thread | None = None
    review_node: str | None = None
    """Set for the text of a GitHub review, which only GraphQL can react to."""
    label: str | None = None
    """Set for the adding of a label, which asks for work as a comment can."""
    is_opening: bool = False
    """Whether it stands for the issue itself."""

    @property
    def is_comment(self) -> bool:
        return not (self.label or self.is_opening)


Place = PullRequestTarget | IssueTarget


class GitHubPosts(Resource):
    _reviews = GitHubReviews

    def oldest_first(self, target: Place) -> list[Post]:
        comments = GitHubComments(self._api).oldest_first(target)
        posts = [Post(comment, comment.created_at) for comment in comments]
        if isinstance(target, IssueTarget):
            return posts
        reviews = self.reviews(target)
        posts += [review for review in reviews.values() if review.comment.text]
        for thread in self._reviews(self._api).threads(target):
            for comment in thread.comments:
                if comment.review_id is None:
                    posts.append(Post(comment, comment.created_at, thread))
                elif review := reviews.get(comment.review_id):
                    published_at = max(comment.created_at, review.published_at)
                    posts.append(Post(comment, published_at, thread))
        return sorted(posts, key=lambda post: (post.published_at, post.comment.id))

    def reviews(self, target: PullRequestTarget) -> dict[int, Post]:
        """The submitted ones, by ID. Their own text may be empty."""
        listing = self._api.paginate(f"repos/{target.repo}/pulls/{target.number}/reviews")
        return {data["id"]: self._review(data) for data in listing if data["state"] != "PENDING"}

    def react(self, target: Place, post: Post) -> None:
        """A second reaction changes nothing."""
        if post.review_node:
            self._api.graphql(_REACT_MUTATION, id=post.review_node)
        else:
            issue = f"repos/{target.repo}/issues/{target.number}"
            path = self._path(target, post) if post.is_comment else issue
            self._api.send("POST", f"{path}/reactions", {"content": _REACTION})

    def reply(self, target: Place, post: Post, text: str) -> None:
        if post.thread:
            first = post.thread.comments[0]
            path = f"repos/{target.repo}/pulls/{target.number}/comments/{first.id}/replies"
            try:
                return self._api.send("POST", path, {"body": text})
            except ApiError as error:
                if error.status not in (404, 405):  # Gitea 1.25 has no such route
                    raise
        return GitHubComments(self._api).add(target, text)

    def edit(self, target: Place, post: Post, text: str) -> None:
        self._api.send("PATCH", self._path(target, post), {"body": text})

    def _path(self, target: Place, post: Post) -> str:
        kind = "pulls" if post.thread else "issues"
        return f"repos/{target.repo}/{kind}/comments/{post.comment.id}"

    def _review(self, data: Json) -> Post:
        comment = github_comment(data | {"created_at": data["submitted_at"]})
        return Post(comment, comment.created_at, review_node=data["node_id"])


class GiteaPosts(GitHubPosts):
    _reviews = GiteaReviews

    def _path(self, target: Place, post: Post) -> str:
        return f"repos/{target.repo}/issues/comments/{post.comment.id}"

    def _review(self, data: Json) -> Post:
        """Its text is a comment, which only its URL names. `submitted_at` is when it was begun."""
        comment_id = int(data["html_url"].partition("#issuecomment-")[2] or 0)
        fields = {"id": comment_id, "created_at": data["updated_at"]}
        fields["pull_request_review_id"] = data["id"]
        comment = github_comment(data | fields)
        return Post(comment, comment.created_at)


class GitLabPosts(Resource):
    def oldest_first(self, target: Place) -> list[Post]:
        threads = (
            [] if isinstance(target, IssueTarget) else GitLabReviews(self._api).threads(target)
        )
        by_note = {comment.id: thread for thread in threads for comment in thread.comments}
        notes = GitLabComments(self._api).oldest_first(target)
        return [Post(note, note.created_at, by_note.get(note.id)) for note in notes]

    def reviews(self, target: PullRequestTarget) -> dict[int, Post]:
        """A review's text is a note here."""
        return {}

    def react(self, target: Place, post: Post) -> None:
        note = f"/notes/{post.comment.id}" if post.is_comment else ""
        try:
            self._api.send("POST", f"{self._path(target)}{note}/award_emoji", {"name": _REACTION})
        except ApiError as error:
            if "already been taken" not in str(error):
                raise

    def reply(self, target: Place, post: Post, text: str) -> None:
        path, body = self._path(target), {"body": text}
        if post.comment.is_internal:  # a reply within a thread cannot ask to be internal
            self._api.send("POST", f"{path}/notes", {**body, "internal": True})
        elif post.thread:
            self._api.send("POST", f"{path}/discussions/{post.thread.id}/notes", body)
        else:
            self._api.send("POST", f"{path}/notes", body)

    def edit(self, target: Place, post: Post, text: str) -> None:
        GitLabComments(self._api).edit(target, post.comment.id, text)

    def _path(self, target: Place) -> str:
        kind = "issues" if isinstance(target, IssueTarget) else "merge_requests"
        return f"{gitlab_project(target.repo)}/{kind}/{target.number}"


BY_FORGE: dict[str, type[GitHubPosts | GitLabPosts]]
BY_FORGE = {"github": GitHubPosts, "gitea": GiteaPosts, "gitlab": GitLabPosts}
