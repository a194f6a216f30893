"""An event's subject: one line that says what it is about, taken from its payload."""

from typing import Any

from harness.payloads.lookup import look_up

_TITLES = (
    *("title", "subject", "summary", "content", "message", "text"),
    *("data.title", "data.issue.title", "data.event.title", "issue.fields.summary", "name"),
)


def text_at(payload: Any, *paths: str) -> str:
    """The first of `paths` that holds some text or a whole number, or else nothing."""
    for path in paths:
        value = look_up(payload, path.split("."))
        if type(value) in (str, int) and value != "":
            return str(value)
    return ""


def words(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def usual_subject(name: str | None, payload: Any) -> str:
    if isinstance(payload, str):
        return payload
    return (
        _forge_subject(name, payload) or _alert_subject(payload) or _generic_subject(name, payload)
    )


def _alert_subject(payload: Any) -> str:
    """As Alertmanager sends one, and Grafana after it."""
    alert = text_at(payload, "commonLabels.alertname", "alerts.0.labels.alertname")
    summary = text_at(payload, "commonAnnotations.summary", "alerts.0.annotations.summary")
    if not alert:
        return ""
    status = text_at(payload, "status")
    return words(alert, f"{status}: {summary}" if summary else status)


def _forge_subject(name: str | None, payload: Any) -> str:
    repository = text_at(payload, "repository.full_name", "project.path_with_namespace")
    if not repository:
        return ""
    own_mark = "!" if text_at(payload, "object_kind") == "merge_request" else "#"
    for item, mark, numbers in (
        ("pull_request", "#", ("pull_request.number", "number")),
        ("merge_request", "!", ("merge_request.iid",)),
        ("issue", "#", ("issue.number", "issue.iid")),
        ("discussion", "#", ("discussion.number",)),
        ("pullrequest", "#", ("pullrequest.id",)),
        ("object_attributes", own_mark, ("object_attributes.iid",)),
    ):
        if (number := text_at(payload, *numbers)) and (title := text_at(payload, f"{item}.title")):
            return f"{repository}{mark}{number} {title}"
    if number := text_at(payload, "pull_request.number", "issue.number", "number"):
        return f"{repository}#{number}"
    ref = text_at(payload, "ref", "release.tag_name", "object_attributes.ref")
    checks = "workflow_run.name", "check_run.name", "context"
    about = text_at(payload, "head_commit.message", "commits.0.message", *checks)
    commit = text_at(payload, "sha", "check_run.head_sha")[:10]
    branch = ref.removeprefix("refs/heads/").removeprefix("refs/tags/") or commit
    return words(
        f"{repository}@{branch}" if branch else repository, about.partition("\n")[0] or name
    )


def _generic_subject(name: str | None, payload: Any) -> str:
    identifier = text_at(payload, "data.identifier", "issue.key")
    return words(identifier, text_at(payload, *_TITLES)) or name or text_at(payload, "id")
