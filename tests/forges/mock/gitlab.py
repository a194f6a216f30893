"""GitLab's webhook payloads, which follow its documentation."""

from tests.forges.mock import routes
from tests.forges.mock.access import gitlab_user
from tests.forges.mock.forge import REPO, MockForge


class MockGitLab(MockForge):
    kind, routes, pull_ref = "gitlab", routes.gitlab, "refs/merge-requests/{}/head"

    def pull_event(self, pull, sender=None):
        about = {
            "iid": pull.number,
            "title": "Add",
            "description": "",
            "last_commit": {"id": self.head(pull)},
        }
        attributes = {**about, "action": "update", "oldrev": "0" * 40}
        return self._event(pull, sender, object_attributes=attributes)

    def edit_event(self, pull, sender=None):
        event = self.pull_event(pull, sender)
        del event["object_attributes"]["oldrev"]
        return event

    def close_event(self, pull):
        event = self.edit_event(pull)
        event["object_attributes"]["action"] = "merge"
        return event

    def review_request_event(self, pull, sender, reviewer):
        reviewers = {"previous": [], "current": [gitlab_user(reviewer)]}
        return self.edit_event(pull, sender) | {"changes": {"reviewers": reviewers}}

    def comment_event(self, pull, sender, text):
        attributes = {"action": "create", "note": text, "noteable_type": "MergeRequest"}
        about = {"iid": pull.number, "title": pull.title, "description": pull.body}
        return self._event(pull, sender, object_attributes=attributes, merge_request=about)

    def post_event(self, pull, comment):
        """For a note that is on the merge request."""
        event = self.comment_event(pull, comment["by"], comment["body"])
        event["object_attributes"]["id"] = comment["id"]
        return event | {"event_type": "confidential_note" if comment.get("internal") else "note"}

    def check_event(self, check):
        pipeline = {"iid": 1, "sha": check.commit}
        pipeline["status"] = "failed" if check.has_failed else "success"
        about = {"project": {"path_with_namespace": REPO}, "user": gitlab_user("stranger")}
        return about | {"object_kind": "pipeline", "object_attributes": pipeline}

    def issue_event(self, issue):
        about = {"iid": issue.number, "title": issue.title, "description": issue.body}
        about |= {"action": "open", "updated_at": f"{issue.updated_at:%Y-%m-%d %H:%M:%S} UTC"}
        labels = [{"title": name} for name in issue.labels]
        return self._event(issue, None, object_kind="issue", object_attributes=about, labels=labels)

    def label_event(self, issue, sender, name):
        event = self.issue_event(issue) | {"user": gitlab_user(sender)}
        event["object_attributes"]["action"] = "update"
        previous = [label for label in event["labels"] if label["title"] != name]
        return event | {"changes": {"labels": {"previous": previous, "current": event["labels"]}}}

    def issue_comment_event(self, issue, comment):
        note = {"action": "create", "id": comment["id"], "note": comment["body"]}
        return self._event(
            issue,
            comment["by"],
            object_kind="note",
            event_type="confidential_note" if comment.get("internal") else "note",
            object_attributes=note | {"noteable_type": "Issue"},
            issue=self.issue_event(issue)["object_attributes"],
        )

    def _event(self, pull, sender, **fields):
        project = {"path_with_namespace": pull.repo, "git_http_url": f"{self.url}/elsewhere.git"}
        return {"project": project, "user": gitlab_user(sender or pull.author), **fields}
