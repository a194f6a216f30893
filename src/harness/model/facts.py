"""What a run's steps say that it was about, in `$HARNESS_FACTS_FILE`."""

import json
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, Self, get_args

from harness.model.units import MIB

MAX_FACTS = MIB

FindingState = Literal["open", "fixed", "withdrawn", "dismissed"]

_NAME = re.compile(r"\S.{0,199}")
_LINK = re.compile(r"https?://[!-~]{1,2000}")


class FindingFact(NamedTuple):
    id: str
    """It is unique among the findings with the same link."""
    state: FindingState
    is_new: bool
    """Whether this run posted it. Otherwise the run only saw its state."""


class Facts(NamedTuple):
    repository: str | None = None
    link: str | None = None
    """The web page of the pull request, the issue, or whatever else the run was about."""
    findings: Sequence[FindingFact] = ()

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Raises ValueError, which quotes nothing. Fields that are not known are ignored."""
        if len(data) > MAX_FACTS:
            raise ValueError(f"it is over the limit of {MAX_FACTS // MIB} MiB")
        try:
            fields = json.loads(data)
        except (ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict):
            raise ValueError("it is not a JSON object")
        repository, link = fields.get("repository"), fields.get("link")
        findings = fields.get("findings") or []
        if repository is not None and not _fits(repository, _NAME):
            raise ValueError("repository must be one line of up to 200 characters")
        if link is not None and not _fits(link, _LINK):
            raise ValueError("link must be an http or https URL, in ASCII")
        if not isinstance(findings, list) or (findings and not link):
            raise ValueError("findings must be a list, and needs a link")
        return cls(repository, link, [_finding(finding) for finding in findings])

    def to_json(self) -> dict[str, object]:
        return self._asdict() | {"findings": [finding._asdict() for finding in self.findings]}

    @classmethod
    def from_json(cls, fields: object) -> Self:
        return cls.parse(json.dumps(fields).encode())


def _finding(fields: object) -> FindingFact:
    states = get_args(FindingState)
    if (
        isinstance(fields, dict)
        and _fits(fields.get("id"), _NAME)
        and fields.get("state") in states
    ):
        return FindingFact(fields["id"], fields["state"], fields.get("is_new") is True)
    raise ValueError(f"each finding needs an id, and a state: {', '.join(states)}")


def _fits(value: object, pattern: re.Pattern[str]) -> bool:
    return isinstance(value, str) and value.isprintable() and bool(pattern.fullmatch(value))
