"""A repository's webhooks."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from harness.forges.api.access import gitlab_project
from harness.forges.api.client import Resource
from harness.model.records import Json


class Webhook(NamedTuple):
    id: int
    is_active: bool
    subscriptions: frozenset[str]


class GitHubWebhooks(Resource):
    def subscriptions_for(self, events: Iterable[str]) -> frozenset[str]:
        """What a webhook must subscribe to, to be sent the events with these names."""
        return frozenset(events)

    def find(self, repo: str, url: str) -> list[Webhook]:
        """Those that deliver to `url`."""
        hooks = self._api.paginate(self._path(repo))
        return [self._read(hook) for hook in hooks if self._url_of(hook) == url]

    def add(self, repo: str, url: str, secret: str, subscriptions: Collection[str]) -> None:
        self._api.send("POST", self._path(repo), self._settings(url, secret, sorted(subscriptions)))

    def remove(self, repo: str, url: str) -> None:
        for hook in self.find(repo, url):
            self._api.send("DELETE", f"{self._path(repo)}/{hook.id}")

    def _path(self, repo: str) -> str:
        return f"repos/{repo}/hooks"

    def _url_of(self, hook: Json) -> object:
        return hook["config"].get("url")

    def _read(self, hook: Json) -> Webhook:
        return Webhook(hook["id"], hook["active"], frozenset(hook["events"]))

    def _settings(self, url: str, secret: str, subscriptions: list[str]) -> Json:
        config = {"url": url, "secret": secret, "content_type": "json"}
        return {"active": True, "events": subscriptions, "config": config}


# Subscribing to `pull_request` turns on all of these, and the listing names each.
_GITEA_SUBSCRIPTIONS = {
    "pull_request": ("pull_request", "pull_request_sync", "pull_request_review_request"),
    "issues": ("issues", "issue_label"),
    "issue_comment": ("issue_comment", "pull_request_comment"),
    "pull_request_comment": ("pull_request", "pull_request_review"),
    "pull_request_approved": ("pull_request", "pull_request_review"),
    "pull_request_rejected": ("pull_request", "pull_request_review"),
}
_FAILED_CHECKS = {"status", "action_run_failure"}
"""Gitea keeps only the first of these, and Forgejo only the second."""


class GiteaWebhooks(GitHubWebhooks):
    def subscriptions_for(self, events: Iterable[str]) -> frozenset[str]:
        return frozenset().union(*(_GITEA_SUBSCRIPTIONS.get(event, [event]) for event in events))

    def _read(self, hook: Json) -> Webhook:
        alike = _FAILED_CHECKS if _FAILED_CHECKS.intersection(hook["events"]) else ()
        return super()._read(hook | {"events": [*hook["events"], *alike]})

    def _settings(self, url: str, secret: str, subscriptions: list[str]) -> Json:
        return super()._settings(url, secret, subscriptions) | {"type": "gitea"}


_GITLAB_SUBSCRIPTIONS = {
    "Merge Request Hook": "merge_requests_events",
    "Note Hook": "note_events",
    "Confidential Note Hook": "confidential_note_events",
    "Issue Hook": "issues_events",
    "Pipeline Hook": "pipeline_events",
    "Push Hook": "push_events",
}


class GitLabWebhooks(GitHubWebhooks):
    def subscriptions_for(self, events: Iterable[str]) -> frozenset[str]:
        return frozenset(filter(None, map(_GITLAB_SUBSCRIPTIONS.get, events)))

    def _path(self, repo: str) -> str:
        return f"{gitlab_project(repo)}/hooks"

    def _url_of(self, hook: Json) -> object:
        return hook.get("url")

    def _read(self, hook: Json) -> Webhook:
        is_active = hook.get("alert_status", "executable") == "executable"
        chosen = (name for name, value in hook.items() if name.endswith("_events") and value)
        return Webhook(hook["id"], is_active, frozenset(chosen))

    def _settings(self, url: str, secret: str, subscriptions: list[str]) -> Json:
        chosen = {"push_events": False} | dict.fromkeys(subscriptions, True)  # on by default
        return {"url": url, "token": secret, **chosen}


BY_FORGE = {"github": GitHubWebhooks, "gitea": GiteaWebhooks, "gitlab": GitLabWebhooks}
