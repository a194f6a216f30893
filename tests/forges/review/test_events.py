"""What people do reaches the review recipe's own steps, on each forge, by webhook and by poll."""

import asyncio
import itertools
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

from harness.cli.forge import NOTHING_TO_DO
from harness.cli.forge import forge as forge_command
from harness.config.loader import load_config
from harness.forges.api.registry import open_forge
from harness.forges.poll import poll
from tests.forges.conftest import Run
from tests.forges.mock import REPO, TOKEN
from tests.forges.review.conftest import answer, finding
from tests.recipes.adding import KEY, add, takers
from tests.support.home import until


class MockSite:
    """Each action also queues the payload that the forge's webhook would send."""

    repo, token = REPO, TOKEN

    def __init__(self, forge):
        self.forge, self.kind, self.url = forge, forge.kind, forge.url
        self.deliveries = queue.SimpleQueue()
        forge.commit("release", parent="main")

    def open(self, by, *, is_draft):
        self.pull = self.forge.open_pull(by, fork=by == "outsider")
        self.pull.is_draft = is_draft
        self._changed(self.forge.pull_event(self.pull))

    def leave_draft(self):
        self.pull.is_draft = False
        self._changed(self.forge.edit_event(self.pull))

    def change_base(self):
        self.pull.base = "release"
        self._changed(self.forge.edit_event(self.pull))

    async def next_second(self):
        self.forge.wait(seconds=1)

    def push(self):
        self.forge.push(self.pull)
        self._changed(self.forge.pull_event(self.pull))

    def say(self, text):
        self._changed(self.forge.post_event(self.pull, self.forge.say(self.pull, "dev", text)))

    def dismiss(self):
        thread = self.pull.threads[-1]
        thread.say(self.forge, "dev", "/dismiss")
        self._changed(self.forge.post_event(self.pull, thread.comments[-1]))

    def submit_review(self, text):
        if self.kind == "gitlab":  # where a review's text is a note
            return self.say(text)
        review = {"id": next(self.forge.ids), "by": "dev", "body": text, "at": self.forge.now}
        self.pull.peoples_reviews.append(review)
        return self._changed(self.forge.post_event(self.pull, review))

    def request_review(self):
        self.forge.act(self.pull, "dev", reviewer="bot")
        self._changed(self.forge.review_request_event(self.pull, "dev", "bot"))

    def close(self):
        self.pull.is_open = False
        self._changed(self.forge.close_event(self.pull))

    def path(self):
        return "app.txt"

    def status(self):
        states = [state for on, _, state in self.forge.statuses if on == self.forge.head(self.pull)]
        return {"failed": "failure"}.get(states[-1], states[-1]) if states else None

    def _changed(self, payload):
        self.pull.updated_at = self.forge.now
        self.forge.wait(seconds=10)
        self.deliveries.put(payload)


class GiteaSite:
    kind = "gitea"

    def __init__(self, gitea):
        self.gitea, self.url, self.token = gitea, gitea.url, gitea.tokens["bot"]
        self.repo, self.deliveries = gitea.repository(), queue.SimpleQueue()
        gitea.commit(self.repo, "release", new=True)

    def open(self, by, *, is_draft):
        title = "WIP: Add" if is_draft else "Add"
        self.pull = self.gitea.open_pull(self.repo, by=by, fork=by == "outsider", title=title)

    def leave_draft(self):
        self._call("PATCH", title="Add")

    def change_base(self):
        self._call("PATCH", by=self.pull["user"]["login"], base="release")

    async def next_second(self):
        """A request covers only the pushes of earlier seconds."""
        await asyncio.sleep(1)

    def push(self):
        head = self.pull["head"]
        by = self.pull["user"]["login"]
        head["sha"] = self.gitea.commit(head["repo"]["full_name"], head["ref"], by=by)

    def say(self, text):
        self.gitea.say(self.repo, self.pull["number"], text)

    def dismiss(self):
        self.say("/dismiss F1")

    def submit_review(self, text):
        self._call("POST", "/reviews", event="COMMENT", body=text)

    def request_review(self):
        self._call("POST", "/requested_reviewers", by="admin", reviewers=["bot"])

    def close(self):
        self._call("PATCH", by="admin", state="closed")

    def path(self):
        return self._call("GET", "/files")[0]["filename"]

    def status(self):
        return self.gitea.statuses(self.repo, self.pull["head"]["sha"]).get("harness/review")

    def _call(self, method, path="", by="dev", **body):
        pull = f"repos/{self.repo}/pulls/{self.pull['number']}"
        return self.gitea.call(method, pull + path, by=by, **body)


class Bot:
    """Stands in for the daemon and the agent, with the config's own filters and steps."""

    def __init__(self, home, site, way, hook_url):
        self.home, self.site, self.way = home, site, way
        self.variables = {"FORGE": site.kind, "FORGE_URL": site.url, "FORGE_TOKEN": site.token}
        environ = {"FORGE_TOKEN": site.token, "ANTHROPIC_API_KEY": KEY}
        add(home, site, repos=[site.repo], environ=environ, hook_url=hook_url)
        self.harnesses = load_config(home.config).harnesses
        self.run_ids, self.seen = itertools.count(1), set()
        self.reviews, self.last_said = 0, ""

    async def reaches(self, status, *, reviews, says=""):
        def has_reached():
            for payload in self._polled() if self.way == "poll" else self._delivered():
                for name in takers(self.home, payload):
                    self._run(name, payload)
            return (self.site.status(), self.reviews, says in self.last_said) == wanted

        wanted, self.last_said = (status, reviews, True), ""
        await until(has_reached)

    def _delivered(self):
        while not self.site.deliveries.empty():
            yield self.site.deliveries.get()

    def _polled(self):
        cursor = self.home.path / "cursor"
        events = list(poll(open_forge(self.variables), [self.site.repo], cursor, None, ["close"]))
        new = [event for event in events if event["id"] not in self.seen]
        self.seen.update(event["id"] for event in events)
        return new

    def _run(self, name, payload):
        run = Run(self.site, self.home.path / "jobs" / name, next(self.run_ids), payload, name)
        run.environ |= self.variables | {"HARNESS_CONTEXT_FILE": str(run.result) + ".context"}
        harness = self.harnesses[name]
        if self._passes(harness.before, run) and harness.after:
            self.reviews += 1
            run.end(result=answer(finding(1, path=self.site.path())))
            assert self._passes(harness.after, run)

    def _passes(self, steps, run):
        [[_, _, *verbs]] = steps
        if self.site.kind == "gitlab" and "review" in verbs:
            verbs.insert(verbs.index("review") + 1, "--status")
        done = CliRunner().invoke(forge_command, verbs, env=run.environ, catch_exceptions=False)
        assert done.exit_code in (0, NOTHING_TO_DO), done.output
        self.last_said += done.output
        return done.exit_code == 0


async def story(bot, site):
    site.open("dev", is_draft=True)
    await bot.reaches("pending", reviews=0)
    site.leave_draft()
    await bot.reaches("failure", reviews=1)
    site.dismiss()
    await bot.reaches("success", reviews=1)
    site.change_base()
    await bot.reaches("success", reviews=2)

    site.open("outsider", is_draft=False)
    await bot.reaches(None, reviews=2, says="outsider has no write access")
    await site.next_second()
    site.say("/review")
    await bot.reaches("failure", reviews=3)
    site.dismiss()
    await bot.reaches("success", reviews=3)
    site.change_base()
    await bot.reaches("pending", reviews=3)
    site.request_review()
    await bot.reaches("success", reviews=4)
    site.push()
    await bot.reaches(None, reviews=4, says="outsider has no write access")
    await site.next_second()
    site.submit_review("/review")
    await bot.reaches("success", reviews=5)
    site.close()
    await bot.reaches("success", reviews=5, says="is closed")


@pytest.mark.parametrize("way", ["webhook", "poll"])
async def test_on_github_and_gitlab(home, forge, way):
    site = MockSite(forge)

    await story(Bot(home, site, way, "https://bot.example"), site)


@pytest.mark.xdist_group("gitea-review")
@pytest.mark.timeout(200)
@pytest.mark.parametrize("way", ["webhook", "poll"])
async def test_on_gitea(home, gitea, way):
    site = GiteaSite(gitea)

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            site.deliveries.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            await story(Bot(home, site, way, f"http://127.0.0.1:{server.server_port}"), site)
        finally:
            server.shutdown()
