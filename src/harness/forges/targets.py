"""What an event is about, and so what a verb works on."""

import re
from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class RepositoryTarget:
    noun: ClassVar[str] = "a repository"
    repo: str


@dataclass(frozen=True)
class ScheduledTarget(RepositoryTarget):
    """The repository of a run that the clock or the operator started, with no event."""

    noun: ClassVar[str] = "a scheduled run"


@dataclass(frozen=True)
class CommitTarget:
    noun: ClassVar[str] = "a commit"
    repo: str
    commit: str

    def __str__(self) -> str:
        return f"{self.repo}@{self.commit[:10]}"


@dataclass(frozen=True)
class IssueTarget:
    noun: ClassVar[str] = "an issue"
    repo: str
    number: int

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"


@dataclass(frozen=True)
class PullRequestTarget:
    noun: ClassVar[str] = "a pull request"
    repo: str
    number: int

    def __str__(self) -> str:
        return f"{self.repo}#{self.number}"


Target = RepositoryTarget | CommitTarget | IssueTarget | PullRequestTarget


def is_repository_name(name: str) -> bool:
    """Whether it is a path such as `team/app`, which is safe to put in a URL."""
    is_path = re.fullmatch(r"[\w.-]+(/[\w.-]+){1,20}", name, re.ASCII) is not None
    return is_path and {".", ".."}.isdisjoint(name.split("/"))


def is_commit_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{40}", text) is not None
