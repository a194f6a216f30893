"""What a verb knows of its run: the forge, the event, and what earlier verbs have saved."""

import fcntl
import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness.config.files import write_atomically
from harness.forges.api.access import NOBODY
from harness.forges.api.events import ForgeEvent, PullRequestEvent
from harness.forges.api.issues import Issue
from harness.forges.api.posts import Post
from harness.forges.api.pull_requests import PullRequest
from harness.forges.api.registry import (
    REPO,
    START_LABEL,
    START_LABELS,
    open_forge,
    parse_repository_name,
)
from harness.forges.errors import ForgeError, NothingToDo
from harness.forges.git.diff import Diff
from harness.forges.git.mirror import Mirror
from harness.forges.review.conversation import Conversation
from harness.forges.secrets import Secrets
from harness.forges.targets import (
    IssueTarget,
    PullRequestTarget,
    ScheduledTarget,
    Target,
    is_commit_id,
)
from harness.model.errors import UsageError
from harness.model.records import Cause, Json, Outcome
from harness.model.units import MIB
from harness.payloads.envelope import Event
from harness.store.files import read_untrusted, write_private
from harness.store.folder import CACHE

MAX_RESULT = 4 * MIB

_CAUSES: dict[str, str] = {
    Cause.AUTH: "the agent's key was refused",
    Cause.CREDIT: "the agent's account is out of credit",
    Cause.USAGE_LIMIT: "the agent's account reached its usage limit",
    Cause.COST_CAP: "it reached its limit on cost",
    Cause.TURN_LIMIT: "it reached its limit on turns",
    Cause.AGENT_ERROR: "the agent reported an error",
    Cause.EXIT_STATUS: "the agent exited with an error",
    Cause.KILLED: "the agent was killed",
    Cause.CANNOT_START: "the agent could not be started",
    Cause.SETUP: "a step before the agent failed",
    Cause.BAD_RESULT: "the agent's answer did not fit its schema",
    Cause.CHECK: "a check of its work failed",
    Cause.PUBLISH: "a step after the agent failed",
}


@dataclass(frozen=True)
class SavedState:
    """What a run's verbs pass to later ones. It is kept out of the agent's reach."""

    authorized: bool | None = None
    """None until `authorize` begins."""
    commit: str | None = None
    base: str | None = None
    """The tip of the base branch, when the commit was checked out."""
    base_branch: str | None = None
    branch: str | None = None
    """The pull request's branch, once it is checked out."""
    tree: str | None = None
    """The files that the agent was given, if the run is not about a pull request."""
    may_push: bool = False
    """Whether a verb that pushes has run."""
    pushed: str | None = None
    pushed_branch: str | None = None
    """Where the commit went instead, if someone else had pushed to `branch` meanwhile."""
    opened: str | None = None
    """The address of the pull request or issue that the run opened or updated."""
    problem: str | None = None
    """Why a verb failed the run, in words that are safe to post."""
    request_ids: Sequence[int] = ()
    """The comments, or the timeline's entry for a label, that `reply` has taken on."""
    request_head: str | None = None
    """A fork's head, as it was when `reply` checked who had pushed it."""
    issue_text: str | None = None
    """An issue's title and description, as they were when `reply` checked them."""
    is_labelled: bool = False
    on_default_branch: bool | None = None
    """Whether the event's commit is there. None until a verb has looked."""
    pull_number: int | None = None
    """Otherwise, the pull request whose head it is."""


class CurrentRun:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.forge, self._environ = open_forge(environ), environ
        self.harness = self._variable("HARNESS_NAME")
        self.id = self._variable("HARNESS_RUN_ID")
        self.job_folder = Path(self._variable("HARNESS_JOB_DIR"))
        self.is_trial = bool(environ.get("HARNESS_TRIAL"))
        self.checkout_file = self.job_folder / f"{self.id}.checkout.json"
        self._state_file = self.job_folder / f"{self.id}.forge.json"
        saved = self._state_file.read_bytes() if self._state_file.exists() else b"{}"
        self.state = SavedState(**json.loads(saved))
        self.verb_failed = False
        """Whether an earlier verb in this step failed."""
        self.background: list[tuple[str, Future[str]]] = []
        """What verbs have left running, by their names. The step waits for it."""
        self._pull_requests: dict[str, PullRequest] = {}
        self._conversations: dict[str, Conversation] = {}

    def save(self, **changes: Any) -> None:
        self.state = replace(self.state, **changes)
        write_atomically(self._state_file, json.dumps(asdict(self.state)).encode())

    def in_background(self, verb: str, work: Callable[[], str]) -> None:
        """Do the rest of a verb's work beside the verbs that follow. It returns a line too."""
        pool = ThreadPoolExecutor(1)
        self.background.append((verb, pool.submit(work)))
        pool.shutdown(wait=False)

    @contextmanager
    def turn_at(self, subject: str) -> Iterator[None]:
        """No forge can write conditionally, so this machine's verbs take turns at a subject."""
        path = self.job_folder.parent / CACHE / "reviews.lock"
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with open(path, "w") as lock:
            # Each subject locks one byte, so one file serves them all.
            fcntl.lockf(lock, fcntl.LOCK_EX, 1, zlib.crc32(subject.lower().encode()))
            yield

    @cached_property
    def original(self) -> "CurrentRun | None":
        """The past run that this trial repeats, for reading what it saved."""
        if not (run_id := self._environ.get("HARNESS_ORIGINAL_RUN_ID")):
            return None
        folder = self._variable("HARNESS_ORIGINAL_JOB_DIR")
        own = {"HARNESS_RUN_ID": run_id, "HARNESS_JOB_DIR": folder}
        return CurrentRun(
            {**self._environ, **own, "HARNESS_FACTS_FILE": f"{folder}/{run_id}.facts.json"}
        )

    @property
    def facts(self) -> Json:
        """What this run's steps have said of it so far. See `model/facts.py`."""
        with suppress(KeyError, FileNotFoundError, ValueError, TypeError):
            return dict(json.loads(Path(self._environ["HARNESS_FACTS_FILE"]).read_bytes()))
        return {}

    def leave_facts(self, *, link: str | None = None, **facts: object) -> None:
        if link:
            facts["link"] = quote(link, safe=":/?#&=%[]@+,;")
        if file := self._environ.get("HARNESS_FACTS_FILE"):
            write_private(Path(file), json.dumps(self.facts | facts).encode())

    @cached_property
    def envelope(self) -> Event:
        if not (file := self._environ.get("HARNESS_EVENT_FILE")):
            raise NothingToDo("this run has no event; give it one with `harness replay`")
        return Event.parse(Path(file).read_bytes())

    @cached_property
    def event(self) -> ForgeEvent[Target] | None:
        """None if the run's event is not one of the forge's."""
        if not self._environ.get("HARNESS_EVENT_FILE") and (repo := self._environ.get(REPO)):
            # An event has the repository's present name, but the variable may have an old one.
            target = ScheduledTarget(self.forge.access.repository(parse_repository_name(repo)).name)
            return ForgeEvent(target, NOBODY, None, None, is_empty_update=False)
        return self.forge.kind.read_event(self.envelope.payload)

    @property
    def delivery(self) -> tuple[str, str]:
        """The event's source, and its ID there. A retry or a replay has the same."""
        return self.envelope.source, self.envelope.event_id

    @property
    def delivery_tag(self) -> str:
        """Tells, in a comment's marker, which event it answers."""
        return hashlib.sha256(json.dumps(self.delivery).encode()).hexdigest()[:12]

    @cached_property
    def posts(self) -> list[Post]:
        """What was written on the event's pull request or issue, when this step first asked."""
        assert self.event
        assert isinstance(self.event.target, PullRequestTarget | IssueTarget)
        return self.forge.posts.oldest_first(self.event.target)

    def pull_request(self, target: PullRequestTarget) -> PullRequest:
        pull_request = self.forge.pull_requests.get(target)
        if pull_request is None:
            self.forge.access.repository(target.repo)  # raises if the token cannot see it
            raise NothingToDo(f"{target} is not a pull request")
        self.leave_facts(link=pull_request.url)
        self._pull_requests[str(target)] = pull_request
        return pull_request

    def recent_pull_request(self, target: PullRequestTarget) -> PullRequest:
        """As this step last read it, which spares a request. No write may depend on it."""
        return self._pull_requests.get(str(target)) or self.pull_request(target)

    def conversation(self, target: PullRequestTarget) -> Conversation:
        self._conversations[str(target)] = Conversation(self.forge, target)
        return self._conversations[str(target)]

    def recent_conversation(self, target: PullRequestTarget) -> Conversation:
        """Likewise as this step last read it."""
        return self._conversations.get(str(target)) or self.conversation(target)

    def issue(self, target: IssueTarget) -> Issue:
        issue = self.forge.issues.get(target)
        self.leave_facts(link=self.state.opened or issue.url)
        return issue

    @property
    def start_labels(self) -> set[str]:
        """Those that start a recipe."""
        listed = self._environ.get(START_LABELS, "").split(",")
        return {START_LABEL, *filter(None, map(str.strip, listed))}

    def commit(self, event: PullRequestEvent) -> str:
        """The commit that the run is about. It stays the same when the pull request moves on."""
        commit = self.state.commit or event.head or self.pull_request(event.target).head
        if not self.state.commit:
            self.save(commit=commit)
        return commit

    @cached_property
    def diff(self) -> Diff:
        """The changes that were checked out."""
        if not (self.event and self.state.base and self.state.commit):
            raise UsageError("this verb needs `harness forge checkout` before it")
        mirror = Mirror(self.job_folder, self.forge, self.event.target.repo)
        return Diff(mirror.git, self.state.base, self.state.commit)

    def add_context(self, text: str) -> None:
        with open(self._variable("HARNESS_CONTEXT_FILE"), "ab") as file:
            file.write(text.encode(errors="replace"))

    @property
    def cause(self) -> str:
        """Why the run did not succeed, in words that are safe to post."""
        if self.outcome == Outcome.TIMED_OUT:
            return "it ran out of time"
        if self.outcome != Outcome.FAILED:
            return f"it was {self.outcome}"
        cause = self._environ.get("HARNESS_RUN_CAUSE", "")
        return self.state.problem or _CAUSES.get(cause, "it failed")

    @property
    def log_hint(self) -> str:
        return f"Its log is in `harness logs {self.harness} --run {self.id}`."

    @property
    def outcome(self) -> str | None:
        """None in a `before` step."""
        outcome = self._environ.get("HARNESS_RUN_OUTCOME")
        if outcome == Outcome.SUCCESS and (self.verb_failed or self.state.problem):
            return Outcome.FAILED
        return outcome

    def require_outcome(self) -> str:
        if not self.outcome:
            raise UsageError("this verb belongs in a harness's `after` steps")
        return self.outcome

    @property
    def workspace(self) -> Path:
        if not (path := self._environ.get("HARNESS_WORKSPACE")):
            raise UsageError("this verb needs `workspace = true` on the harness")
        return Path(path)

    def require_empty_workspace(self) -> None:
        if self.outcome or any(self.workspace.iterdir()):
            raise UsageError("checkout belongs in `before`, and needs the workspace to be empty")

    def show_in_sandbox(self, folder: Path) -> None:
        """Let the sandbox, if the run has one, read this folder of the cache."""
        if listing := self._environ.get("HARNESS_MOUNTS_FILE"):
            with open(listing, "ab") as file:
                file.write(os.fsencode(folder) + b"\n")

    def checked_commit(self) -> str | None:
        """The commit that `success_check` was run on. None without `workspace_commit`."""
        try:
            data = read_untrusted(Path(self._environ["HARNESS_COMMIT_FILE"]), 100)
        except (KeyError, FileNotFoundError):
            return None
        if not is_commit_id(commit := data.decode(errors="replace").strip()):
            raise ForgeError("workspace_commit left no commit")
        return commit

    @property
    def secrets(self) -> Secrets:
        files = self._environ.get("HARNESS_STEPS_ENV_FILES", "").split(os.pathsep)
        return Secrets([Path(file) for file in files if file], self.forge.auth.secrets())

    def result(self) -> str:
        """The agent's final answer. Raises ForgeError if it is not safe to post."""
        try:
            data = read_untrusted(Path(self._environ["HARNESS_RESULT_FILE"]), MAX_RESULT)
        except (KeyError, FileNotFoundError):
            return ""
        except OSError:
            raise ForgeError("the result is not a regular file, or cannot be read") from None
        text = data.decode("utf-8-sig", errors="replace")
        self.refuse_secrets(text)
        return text

    def refuse_secrets(self, text: str) -> None:
        """Call it again on what is parsed from the result, as JSON's escapes can hide one."""
        if secret := self.secrets.find_in(text.encode()):
            raise ForgeError(f"the result holds {secret}")

    def _variable(self, name: str) -> str:
        if not self._environ.get(name):
            raise UsageError(f"{name} is not set: this verb runs as a `before` or `after` step")
        return self._environ[name]
