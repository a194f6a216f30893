"""GitHub's webhook payloads, which follow its OpenAPI description."""

from tests.forges.mock import routes
from tests.forges.mock.access import github_user
from tests.forges.mock.forge import REPO, MockForge
from tests.forges.mock.issues import github_issue
from tests.forges.mock.pull_requests import github_pull_request


class MockGitHub(MockForge):
    kind, routes, pull_ref = "github", routes.github, "refs/pull/{}/head"

    def pull_event(self, pull, sender=None):
        return self._event(
            pull, sender, action="synchronize", pull_request=github_pull_request(self, pull)
        )

    def edit_event(self, pull, sender=None):
        return self.pull_event(pull, sender) | {"action": "edited"}

    def close_event(self, pull):
        return self.pull_event(pull) | {"action": "closed"}

    def review_request_event(self, pull, sender, reviewer):
        request = {"action": "review_requested", "requested_reviewer": github_user(reviewer)}
        return self.pull_event(pull, sender) | request

    def comment_event(self, pull, sender, text):
        issue = {"number": pull.number, "title": pull.title, "body": pull.body}
        issue["pull_request"] = {"url": self.url}
        return self._event(pull, sender, action="created", issue=issue, comment={"body": text})

    def post_event(self, pull, comment):
        """For a comment or a review that is on the pull request."""
        written, about = {"id": comment["id"], "body": comment["body"]}, self.pull_event(pull)
        if comment in pull.comments:
            return self.comment_event(pull, comment["by"], "") | {"comment": written}
        about["sender"] = github_user(comment["by"])
        if comment in pull.peoples_reviews:
            return about | {"action": "submitted", "review": written}
        return about | {"action": "created", "comment": written}

    def check_event(self, check):
        about = {"repository": {"full_name": REPO}, "sender": github_user("stranger")}
        state = "failure" if check.has_failed else "success"
        if check.log is None:
            return about | {"sha": check.commit, "context": check.name, "state": state}
        run = {"name": check.name, "head_sha": check.commit, "conclusion": state}
        return about | {"action": "completed", "check_run": run}

    def issue_event(self, issue):
        return self._event(issue, None, action="opened", issue=github_issue(self, issue))

    def label_event(self, issue, sender, name):
        added = {"action": "labeled", "label": {"name": name}, "sender": github_user(sender)}
        return self.issue_event(issue) | added

    def issue_comment_event(self, issue, comment):
        written = {"action": "created", "comment": {"id": comment["id"], "body": comment["body"]}}
        return self.issue_event(issue) | written | {"sender": github_user(comment["by"])}

    def _event(self, pull, sender, **fields):
        repository = {"full_name": pull.repo, "clone_url": f"{self.url}/elsewhere.git"}
        return {"repository": repository, "sender": github_user(sender or pull.author), **fields}
