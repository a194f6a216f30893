"""GitLab's webhook payloads, which follow its documentation."""

from tests.forges.mock import routes
from tests.forges.mock.access import gitlab_user
from tests.forges.mock.forge import MockForge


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

    def comment_event(self, pull, sender, text):
        attributes = {"action": "create", "note": text, "noteable_type": "MergeRequest"}
        about = {"iid": pull.number, "title": "Add"}
        return self._event(pull, sender, object_attributes=attributes, merge_request=about)

    def _event(self, pull, sender, **fields):
        project = {"path_with_namespace": pull.repo, "git_http_url": f"{self.url}/elsewhere.git"}
        return {"project": project, "user": gitlab_user(sender or pull.author), **fields}
