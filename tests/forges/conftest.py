import itertools
import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest

from harness.forges.verbs.current_run import CurrentRun
from harness.payloads.envelope import Event
from tests.forges.mock import TOKEN, MockGitHub, MockGitLab, git
from tests.support.programs import require

AGENT_KEY = "an-agent-key-0123456789"


class Run:
    """One run's folder and variables, as the daemon would give them to its steps."""

    def __init__(self, forge, job, run_id, payload, harness="review", source="poll.forge"):
        self.workspace, self.result = job / f"{run_id}.workspace", job / f"{run_id}.result"
        self.workspace.mkdir(parents=True)
        event = Event.from_object(source, str(run_id), datetime.now(UTC), json.dumps(payload))
        (job / f"{run_id}.event.json").write_bytes(event.to_bytes())
        (job / "agent.env").write_text(f"API_KEY={AGENT_KEY}\n")
        self.environ = {
            "PATH": os.environ["PATH"],
            "FORGE": forge.kind,
            "FORGE_URL": forge.url,
            "FORGE_TOKEN": TOKEN,
            "HARNESS_NAME": harness,
            "HARNESS_RUN_ID": str(run_id),
            "HARNESS_JOB_DIR": str(job),
            "HARNESS_EVENT_FILE": str(job / f"{run_id}.event.json"),
            "HARNESS_FACTS_FILE": str(job / f"{run_id}.facts.json"),
            "HARNESS_WORKSPACE": str(self.workspace),
            "HARNESS_STEPS_ENV_FILES": str(job / "agent.env"),
        }

    def do(self, *verbs):
        """What the last of them said."""
        for verb in verbs:
            said = verb(run := CurrentRun(self.environ))
            for _, work in run.background:
                said = work.result()
        return said

    def as_trial(self, original=None):
        self.environ["HARNESS_TRIAL"] = "1"
        for name in ("RUN_ID", "JOB_DIR") if original else ():
            self.environ[f"HARNESS_ORIGINAL_{name}"] = original.environ[f"HARNESS_{name}"]
        return self

    def end(self, outcome="success", result=None):
        self.environ |= {"HARNESS_RUN_OUTCOME": outcome, "HARNESS_RESULT_FILE": str(self.result)}
        if result is not None:
            self.result.write_text(result)
        return self

    @property
    def facts(self):
        return json.loads(Path(self.environ["HARNESS_FACTS_FILE"]).read_bytes())

    def git(self, *args):
        return git(self.workspace, *args)

    def commit(self, name="fix.txt", text="fixed", message="Fix it"):
        (self.workspace / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--message", message)
        return self.git("rev-parse", "HEAD")


def _serving(kind, tmp_path, monkeypatch):
    require("git")
    monkeypatch.setenv("NO_PROXY", "*")
    (tmp_path / "forge").mkdir()
    forge = kind(tmp_path / "forge")
    yield forge
    forge.close()


@pytest.fixture(params=[MockGitHub, MockGitLab], ids=lambda kind: kind.kind)
def forge(request, tmp_path, monkeypatch):
    yield from _serving(request.param, tmp_path, monkeypatch)


@pytest.fixture
def github(tmp_path, monkeypatch):
    """For what does not depend on the kind of forge."""
    yield from _serving(MockGitHub, tmp_path, monkeypatch)


@pytest.fixture
def new_run(tmp_path):
    ids = itertools.count(1)
    return lambda forge, *args: Run(forge, tmp_path / "job", next(ids), *args)
