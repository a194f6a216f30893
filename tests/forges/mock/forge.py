"""What a mock forge holds, and what people do on it."""

import itertools
import os
import subprocess
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from harness.forges.api.registry import open_forge
from tests.forges.mock.server import TOKEN, MockServer

REPO = "team/app"
USERS = {"bot": 1, "dev": 2, "outsider": 3, "stranger": 4}


def git(folder, *args, stdin=None):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    argv = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
    done = subprocess.run(argv, cwd=folder, env=env, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@dataclass
class MockPullRequest:
    repo: str
    number: int
    author: str
    source: str
    branch: str
    updated_at: datetime
    created_at: datetime
    is_open: bool = True
    comments: list = field(default_factory=list)
    title: str = "Add"
    body: str | None = None
    base: str = "main"
    is_draft: bool = False
    is_merged: bool = False
    reviewers: list = field(default_factory=list)
    versions: list = field(default_factory=list)
    """Each head that it has had, with the time of its push."""
    pushers: list = field(default_factory=list)
    actions: list = field(default_factory=list)
    """Who reopened it or asked for a review, when, and of whom if it was that."""
    peoples_reviews: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    threads: list = field(default_factory=list)


@dataclass
class MockIssue:
    repo: str
    number: int
    author: str
    title: str
    body: str
    created_at: datetime
    updated_at: datetime
    is_open: bool = True
    is_confidential: bool = False
    comments: list = field(default_factory=list)
    labels: list = field(default_factory=list)
    timeline: list = field(default_factory=list)
    """Each change's ID, kind, author and time, and the label if it was to one."""
    reaction: str | None = None


class MockForge(MockServer):
    def __init__(self, folder):
        super().__init__(folder)
        self.ids = itertools.count(100)
        self.roles = {"bot": "admin", "dev": "write", "outsider": "read"}
        self.pulls, self.issues = {}, {}
        self.labels = {"agent": None, "bug": "It does not work", "docs": None}
        self.hooks = {}
        self.hidden = set()
        """The forks that the token cannot see."""
        self.statuses, self.status_bodies = [], []
        self.checks, self.committed_at, self.is_fine_grained = {}, {}, False
        self.create(REPO)

    def client(self):
        return open_forge({"FORGE": self.kind, "FORGE_URL": self.url, "FORGE_TOKEN": TOKEN})

    def create(self, repo):
        git(self.folder, "init", "--bare", "--template=", "--initial-branch=main", f"{repo}.git")
        self.hooks[repo] = []
        self.commit("main", repo=repo, parent=None)

    def git(self, *args, repo=REPO, stdin=None):
        return git(self.folder / f"{repo}.git", *args, stdin=stdin)

    def commit(self, branch, *, repo=REPO, parent="", files=None):
        """Set the branch to a new commit, by default on top of itself. None deletes a file."""
        script = f"commit refs/heads/{branch}\ncommitter t <t@example.com> 0 +0000\ndata 0\n"
        script += "" if parent is None else f"from refs/heads/{parent or branch}^0\n"
        for name, text in (files or {"app.txt": f"change {next(self.ids)}"}).items():
            if text is None:
                script += f"D {name}\n"
            else:
                script += f"M 644 inline {name}\ndata {len(text.encode())}\n{text}\n"
        self.git("fast-import", "--force", repo=repo, stdin=script)
        return self.git("rev-parse", branch, repo=repo)

    def open_pull(self, author="dev", *, repo=REPO, fork=False, branch=None, files=None):
        number = len(self.pulls) + len(self.issues) + 1
        source, branch = f"{author}/fork" if fork else repo, branch or f"topic{number}"
        if fork:
            git(self.folder, "clone", "--bare", f"{repo}.git", f"{source}.git")
        pull = self.pulls[repo, number] = MockPullRequest(
            repo, number, author, source, branch, self.now, self.now
        )
        self.push(pull, parent="main", files=files)
        return pull

    def push(self, pull, parent="", *, serve=True, files=None, by=None):
        head = self.commit(pull.branch, repo=pull.source, parent=parent, files=files)
        pull.updated_at = self.now
        pull.versions.append((head, self.now))
        pull.pushers.append(by or pull.author)
        if serve:
            self.serve(pull)
        return head

    def serve(self, pull):
        refspec = f"+{pull.branch}:{self.pull_ref.format(pull.number)}"
        self.git("fetch", str(self.folder / f"{pull.source}.git"), refspec, repo=pull.repo)

    def head(self, pull):
        return (self.folder / f"{pull.source}.git/refs/heads/{pull.branch}").read_text().strip()

    def act(self, pull, by, *, reviewer=None):
        """Ask for a review, or else reopen it."""
        pull.is_open, pull.updated_at = True, self.now
        pull.actions.append((by, self.now, reviewer))

    def say(self, pull, author, text):
        pull.updated_at = self.now
        pull.comments.append({"id": next(self.ids), "by": author, "body": text, "at": self.now})
        return pull.comments[-1]

    def open_issue(self, author="outsider", title="It fails", body="Please look.", *, repo=REPO):
        number = len(self.pulls) + len(self.issues) + 1
        self.issues[repo, number] = MockIssue(repo, number, author, title, body, self.now, self.now)
        return self.issues[repo, number]

    def label(self, issue, by, name):
        issue.labels.append(name)
        self._note(issue, "label", by, name)

    def unlabel(self, issue, by, name):
        issue.labels.remove(name)
        self._note(issue, "unlabel", by, name)

    def edit(self, issue, by, part, text):
        """Change its "title" or its "body"."""
        setattr(issue, part, text)
        self._note(issue, part, by)

    def _note(self, issue, kind, by, label=None):
        issue.updated_at = self.now
        issue.timeline.append((next(self.ids), kind, by, self.now, label))

    def wait(self, **time):
        self.now += timedelta(**time)
