import json
from functools import partial

import pytest

from harness.forges.errors import NothingToDo
from harness.forges.review.conversation import current_findings
from harness.forges.targets import PullRequestTarget
from harness.forges.verbs.authorize import authorize
from harness.forges.verbs.checkout import checkout
from harness.forges.verbs.context import context
from harness.forges.verbs.refresh import refresh
from harness.forges.verbs.review import review
from tests.forges.gitea import running_gitea


def numbered(count, **changed):
    """A file of `count` lines. `line5="x"` changes the fifth."""
    return "".join(f"{changed.get(f'line{n}', f'code({n})')}\n" for n in range(1, count + 1))


def finding(line=10, severity="blocker", title="It breaks", **fields):
    usual = {"path": "app.py", "end_line": None, "body": "Here is why.", "suggestion": None}
    return usual | {"line": line, "severity": severity, "title": title} | fields


def answer(*findings, summary="I read it.", **states):
    earlier = [{"id": id, "state": state} for id, state in states.items()]
    return json.dumps({"summary": summary, "findings": findings, "earlier": earlier})


class Reviewer:
    """The recipe's steps, on a pull request that changes lines 10, 11 and 30 of app.py."""

    def __init__(self, forge, new_run, **pull):
        self.forge, self._new_run = forge, partial(new_run, forge)
        self.options = {"status": True}
        forge.commit("main", files={"app.py": numbered(40)})
        changed = numbered(40, line10="bad()", line11="worse()", line30="odd()")
        self.pull = forge.open_pull(**{"files": {"app.py": changed}} | pull)

    def begin(self, event=None, harness="review"):
        return self.before(self._new_run(event or self.forge.pull_event(self.pull), harness))

    def before(self, run):
        run.context = run.result.with_suffix(".context")
        run.environ["HARNESS_CONTEXT_FILE"] = str(run.context)
        run.do(refresh, partial(authorize, any_update=True), checkout)
        run.do(partial(review, **self.options), partial(context, with_diff=True))
        return run

    def finish(self, run, result=None, outcome="success"):
        return run.end(outcome, result).do(partial(review, **self.options))

    def review(self, *findings, event=None, harness="review", **fields):
        run = self.begin(event, harness)
        self.finish(run, answer(*findings, **fields))
        return run

    def skips(self, why, event=None):
        with pytest.raises(NothingToDo, match=why):
            self.begin(event)

    def push(self, **files):
        return self.forge.push(self.pull, files=files or None)

    def comment(self, text, by="dev"):
        """Returns its event."""
        self.forge.say(self.pull, by, text)
        return self.forge.comment_event(self.pull, by, text)

    def refresh(self, event=None):
        self._new_run(event or self.forge.edit_event(self.pull), "dismiss").do(refresh)

    def status(self, commit=None):
        commit = commit or self.forge.head(self.pull)
        states = [state for on, _, state in self.forge.statuses if on == commit]
        return {"failed": "failure"}.get(states[-1], states[-1]) if states else None

    @property
    def states(self):
        target = PullRequestTarget(self.pull.repo, self.pull.number)
        return {f.id: f.state for f in current_findings(self.forge.client(), target)}

    @property
    def summary(self):
        """What people see of it."""
        own = (c["body"] for c in self.pull.comments if c["by"] == "bot")
        [text] = [text for text in own if text.startswith("<!-- harness:review findings ")]
        return text.partition("\n")[2]

    @property
    def notifications(self):
        own_comments = [comment for comment in self.pull.comments if comment["by"] == "bot"]
        return len(own_comments) + len(self.pull.threads)

    def writes(self):
        """Those since the last call."""
        requests, self.forge.requests = self.forge.requests, []
        return [
            request
            for request in requests
            if request.method != "GET"
            and ".git/" not in request.path
            and not request.body.get("query", "").lstrip().startswith("query")
        ]


@pytest.fixture(scope="package")
def gitea():
    with running_gitea() as gitea:
        yield gitea


@pytest.fixture
def bot(forge, new_run):
    return Reviewer(forge, new_run)


@pytest.fixture
def github_bot(github, new_run):
    """For what does not depend on the kind of forge."""
    return Reviewer(github, new_run)
