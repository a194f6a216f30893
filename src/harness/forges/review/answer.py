"""The agent's answer to a review. Its harness may have no schema, so it is checked here too."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel, ValidationError

from harness.forges.errors import ForgeError
from harness.forges.review.findings import Finding, Severity, most_severe_first
from harness.model.text import one_line

MAX_FINDINGS = 50
MAX_TITLE = 150
MAX_PATH = 1000


class _Reported(BaseModel):
    path: str
    line: int
    end_line: int | None = None
    severity: Severity
    title: str
    body: str = ""
    suggestion: str | None = None


class _Earlier(BaseModel):
    id: str
    state: Literal["open", "fixed", "withdrawn"]


class Answer(BaseModel):
    summary: str = ""
    findings: list[_Reported]
    earlier: list[_Earlier] = []

    @property
    def text(self) -> str:
        """All of the agent's words, free of JSON's escapes."""
        parts = [part for f in self.findings for part in (f.path, f.title, f.body, f.suggestion)]
        return "\n".join([self.summary, *filter(None, parts)])

    def reported(self, changed_paths: Sequence[str]) -> list[Finding]:
        """The most severe findings, each once."""
        findings = dict.fromkeys(_finding(reported, changed_paths) for reported in self.findings)
        return most_severe_first(findings)[:MAX_FINDINGS]


def parse_answer(text: str) -> Answer:
    try:
        return Answer.model_validate_json(text)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        field = ".".join(map(str, error["loc"])) or "it"
        problem = "is missing" if error["type"] == "missing" else "is not valid"
        if error["type"] == "json_invalid":
            problem = "is not JSON"
        raise ForgeError(f"the agent's answer is not a review: {field} {problem}") from None


def _finding(reported: _Reported, changed_paths: Sequence[str]) -> Finding:
    finding = Finding(
        path=_repository_path(reported.path, changed_paths),
        line=reported.line,
        end_line=reported.end_line or reported.line,
        severity=reported.severity,
        title=one_line(" ".join(reported.title.split()), MAX_TITLE) or "Untitled",
        body=reported.body.strip(),
        suggestion=reported.suggestion,
    )
    if finding.end_line < finding.line:  # so it is not known what the suggestion would replace
        return replace(finding, end_line=finding.line, suggestion=None)
    return finding


def _repository_path(path: str, changed_paths: Sequence[str]) -> str:
    """An agent may give an absolute path, or compose an accent that the file's name does not."""
    if path in changed_paths:
        return path
    wanted = unicodedata.normalize("NFC", path).removeprefix("./")
    for changed in sorted(changed_paths, key=len, reverse=True):
        name = unicodedata.normalize("NFC", changed)
        if wanted == name or (wanted.startswith("/") and wanted.endswith(f"/{name}")):
            return changed
    return path.removeprefix("./")[:MAX_PATH]
