"""What a step knows of its run: the forge, the event, and what earlier steps have noted."""

import json
import os
import stat
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from harness.config.files import write_atomically
from harness.forges.base import Forge
from harness.forges.errors import ForgeError, NothingToDo
from harness.forges.events import PullEvent
from harness.forges.leaks import Secrets
from harness.forges.model import Pull
from harness.model.errors import UsageError
from harness.model.records import Outcome
from harness.model.units import MIB
from harness.payloads.envelope import Event

MAX_RESULT = 4 * MIB


@dataclass
class Notes:
    """Kept beside the run's log, out of the agent's reach."""

    authorized: bool | None = None
    """None unless `authorize` has begun."""
    commit: str | None = None
    branch: str | None = None
    """The pull request's, once it is checked out."""
    pushed: str | None = None
    problem: str | None = None
    """Why a step failed the run, in words fit for a comment."""


class Step:
    def __init__(self, forge: Forge, environ: Mapping[str, str]) -> None:
        self.forge, self._environ = forge, environ
        self.harness = self._variable("HARNESS_NAME")
        self.run_id = self._variable("HARNESS_RUN_ID")
        self.job_folder = Path(self._variable("HARNESS_JOB_DIR"))
        self._notes_file = self.job_folder / f"{self.run_id}.forge.json"
        saved = self._notes_file.read_bytes() if self._notes_file.exists() else b"{}"
        self.notes = Notes(**json.loads(saved))
        self.has_failed = False
        """Whether an earlier verb of this step did."""

    def save_notes(self) -> None:
        write_atomically(self._notes_file, json.dumps(asdict(self.notes)).encode())

    @cached_property
    def event(self) -> PullEvent:
        if not (file := self._environ.get("HARNESS_EVENT_FILE")):
            raise NothingToDo("this run has no event; give it one with `harness replay`")
        event = self.forge.read_event(Event.parse(Path(file).read_bytes()).payload)
        if event is None:
            raise NothingToDo("the event is not about a pull request")
        return event

    def pull(self) -> Pull:
        """The event's pull request, as it is now."""
        pull = self.forge.pull(self.event.repo, self.event.number)
        if pull is None:
            self.forge.repository(self.event.repo)  # a token that cannot see it is a failure
            raise NothingToDo(f"{self.event.pull} is not a pull request")
        return pull

    def commit(self) -> str:
        """The commit that the run is about. It stays the same when the pull request moves on."""
        if not self.notes.commit:
            self.notes.commit = self.event.head or self.pull().head
            self.save_notes()
        return self.notes.commit

    @property
    def outcome(self) -> str | None:
        """None in a `before` step."""
        outcome = self._environ.get("HARNESS_RUN_OUTCOME")
        is_spoiled = outcome == Outcome.SUCCESS and (self.has_failed or self.notes.problem)
        return Outcome.FAILED if is_spoiled else outcome

    def require_outcome(self) -> str:
        if not self.outcome:
            raise UsageError("this verb belongs in a harness's `after` steps")
        return self.outcome

    @property
    def workspace(self) -> Path:
        if not (path := self._environ.get("HARNESS_WORKSPACE")):
            raise UsageError("this verb needs `workspace = true` on the harness")
        return Path(path)

    @property
    def secrets(self) -> Secrets:
        files = self._environ.get("HARNESS_STEPS_ENV_FILES", "").split(os.pathsep)
        return Secrets([Path(file) for file in files if file], self.forge.token)

    def result(self) -> str:
        """The agent's final answer. It may have left a link, or a pipe, in its place."""
        try:
            path = self._environ["HARNESS_RESULT_FILE"]
            if not stat.S_ISREG(os.lstat(path).st_mode):
                raise ForgeError("the result is not a regular file")
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return file.read(MAX_RESULT).decode("utf-8-sig", errors="replace")
        except (KeyError, FileNotFoundError):
            return ""

    def _variable(self, name: str) -> str:
        if not self._environ.get(name):
            raise UsageError(f"{name} is not set: this verb runs as a `before` or `after` step")
        return self._environ[name]
