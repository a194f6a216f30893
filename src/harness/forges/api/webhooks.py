"""A repository's webhooks."""

from harness.forges.api.access import gitlab_project
from harness.forges.api.client import Resource
from harness.model.records import Json


class GitHubWebhooks(Resource):
    def find(self, repo: str, url: str) -> list[int]:
        """The IDs of those that deliver to `url`."""
        hooks = self._api.paginate(self._path(repo))
        return [hook["id"] for hook in hooks if self._url_of(hook) == url]

    def add(self, repo: str, url: str, secret: str) -> None:
        """Have pull requests and their comments sent to `url`."""
        settings = self._settings(url, secret)
        self._api.send("POST", self._path(repo), settings, lambda: self.find(repo, url))

    def remove(self, repo: str, url: str) -> None:
        for hook_id in self.find(repo, url):
            self._api.send("DELETE", f"{self._path(repo)}/{hook_id}")

    def _path(self, repo: str) -> str:
        return f"repos/{repo}/hooks"

    def _url_of(self, hook: Json) -> object:
        return hook["config"].get("url")

    def _settings(self, url: str, secret: str) -> Json:
        config = {"url": url, "secret": secret, "content_type": "json"}
        return {"active": True, "events": ["pull_request", "issue_comment"], "config": config}


class GiteaWebhooks(GitHubWebhooks):
    def _settings(self, url: str, secret: str) -> Json:
        events = ["pull_request", "pull_request_sync", "pull_request_comment"]
        return super()._settings(url, secret) | {"type": "gitea", "events": events}


class GitLabWebhooks(GitHubWebhooks):
    def _path(self, repo: str) -> str:
        return f"{gitlab_project(repo)}/hooks"

    def _url_of(self, hook: Json) -> object:
        return hook.get("url")

    def _settings(self, url: str, secret: str) -> Json:
        events = {"merge_requests_events": True, "note_events": True, "push_events": False}
        return {"url": url, "token": secret, **events}


BY_FORGE = {"github": GitHubWebhooks, "gitea": GiteaWebhooks, "gitlab": GitLabWebhooks}
