"""A pull request's life under `harness add review`, on a real Gitea, for any agent.

Each commit's message is the answer that its review should give, so an agent has only to repeat it.
"""

import asyncio
import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from tests.forges.review.conftest import answer, finding, numbered
from tests.support.daemon_process import daemon_process
from tests.support.home import until

FILE = "источник/app.py"
READ_ANSWER = "git log -1 --format=%B"


class Gateway(ThreadingHTTPServer):
    """A reverse proxy. It can go down just after a request has taken effect behind it."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.upstream = httpx.Client(base_url=upstream, trust_env=False, timeout=60)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.is_down, self.fails_after, self.methods = False, None, set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.upstream.close()


class _Forwarder(BaseHTTPRequestHandler):
    def do_GET(self):
        gateway, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        gateway.methods.add(self.command)
        if not gateway.is_down:
            headers = dict(self.headers) | {"Accept-Encoding": "identity"}
            reply = gateway.upstream.request(self.command, self.path, headers=headers, content=body)
            if gateway.fails_after == (self.command, self.path.rpartition("/")[2]):
                gateway.is_down, gateway.fails_after = True, None
        if gateway.is_down:
            reply = httpx.Response(503, headers={"Retry-After": "1"})
        self.send_response_only(reply.status_code)
        for name, value in reply.headers.items():
            if name not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET


def _team_repository(gitea):
    """`dev` may write only through a team."""
    repo = gitea.call("POST", "orgs/team/repos", name="story", auto_init=True, private=True)
    for user, permission in {"bot": "admin", "outsider": "read"}.items():
        gitea.call("PUT", f"repos/team/story/collaborators/{user}", permission=permission)
    units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), "write")
    team = gitea.call("POST", "orgs/team/teams", name="developers", units_map=units)
    for member in ("members/dev", "repos/team/story"):
        gitea.call("PUT", f"teams/{team['id']}/{member}")
    return repo["full_name"]


class Story:
    def __init__(self, home, gitea):
        self.home, self.gitea = home, gitea
        self.repo = _team_repository(gitea)
        self.path, self.head = f"repos/{self.repo}", None
        self._write("POST", numbered(40), "Start", by="admin", branch="main")
        rule = {"enable_status_check": True, "status_check_contexts": ["harness/review"]}
        gitea.call("POST", f"{self.path}/branch_protections", rule_name="main", **rule)

    async def tell(self, *flags, env):
        with Gateway(self.gitea.url) as gateway:
            added = await self.home.cli(
                *("add", "review", "--forge=gitea", f"--url={gateway.url}", f"--repo={self.repo}"),
                *flags,
                env=env | {"FORGE_TOKEN": self.gitea.tokens["bot"]},
            )
            assert added.returncode == 0, added.stderr
            config = self.home.config
            config.write_text(config.read_text().replace('every = "1m"', 'every = "1s"'))
            async with daemon_process(self.home) as self.daemon:
                await self._a_blocker_stops_the_merge()
                await self._a_fix_turns_it_green()
                await self._the_forge_goes_down_during_a_review(gateway)
            async with daemon_process(self.home) as self.daemon:
                assert await self._is_unpublished()
                gateway.is_down = False
                await self._the_review_is_published_once()
                await self._a_dismissal_turns_it_green()
                await self._the_dismissed_finding_stays_away(line=31)
                await self._the_dismissed_finding_stays_away(line=32)
            self._push(answer(finding(33, path=FILE, title="Again")), line33="odd()")
            async with daemon_process(self.home) as self.daemon:
                await self._status_becomes("success")
                await until(self._is_idle)
                outcomes = [run["outcome"] for run in await self._runs()]
        assert [outcome for outcome in outcomes if outcome != "skipped"] == ["success"] * 6
        assert (len(self._threads()), len(self.gitea.answers(self.repo, 1))) == (2, 1)
        await until(self._merge)

    async def _a_blocker_stops_the_merge(self):
        code, result = numbered(40, line10="bad()"), answer(finding(10, path=FILE))
        self._write("PUT", code, result, branch="main", new_branch="topic")
        self.gitea.call(
            "POST", f"{self.path}/pulls", by="dev", head="topic", base="main", title="A"
        )
        await self._status_becomes("failure")
        [thread] = self._threads()
        assert (thread["path"], thread["position"]) == (FILE, 10)
        assert thread["diff_hunk"].endswith("+bad()")
        assert "status checks" in await until(self._why_not_merged)

    async def _a_fix_turns_it_green(self):
        self._push(answer(F1="fixed"), line10="good()")
        await self._status_becomes("success")
        await until(lambda: "**Fixed.**" in self._threads()[0]["body"])

    async def _the_forge_goes_down_during_a_review(self, gateway):
        gateway.fails_after = "POST", "reviews"
        self._push(answer(finding(30, path=FILE, title="It is odd")), line30="odd()")
        await until(self._is_unpublished, timeout=90)
        assert self._status() == "pending"

    async def _the_review_is_published_once(self):
        await self._status_becomes("failure")
        assert [thread["position"] for thread in self._threads()] == [10, 30]

    async def _a_dismissal_turns_it_green(self):
        await self.daemon.client.call("pause", name="review")
        self.gitea.say(self.repo, 1, "/dismiss F2", by="outsider")
        self.gitea.say(self.repo, 1, "/dismiss F2 as it is meant")
        await self._status_becomes("success")
        assert "| dismissed by dev |" in self.gitea.answers(self.repo, 1)[0]["body"]
        await self.daemon.client.call("resume", name="review")

    async def _the_dismissed_finding_stays_away(self, line):
        reworded = finding(line, path=FILE, title=f"Line {line} is odd")
        self._push(answer(reworded), **{f"line{line}": "odd()"})
        await self._status_becomes("success")

    async def _status_becomes(self, state):
        async def has_it():
            await asyncio.sleep(0.2)
            failed = [run for run in await self._runs() if run["outcome"] == "failed"]
            assert not failed, (await self.home.cli("logs", "review")).stdout
            return self._status() == state

        await until(has_it, timeout=90)

    async def _is_unpublished(self):
        return "unpublished" in [run["outcome"] for run in await self._runs()]

    async def _is_idle(self):
        return "running" not in [run["outcome"] for run in await self._runs()]

    async def _runs(self):
        await asyncio.sleep(0.1)
        return await self.daemon.client.call("runs", name="review", limit=100)

    def _status(self):
        return self.gitea.statuses(self.repo, self.head).get("harness/review")

    def _threads(self):
        reviews = f"{self.path}/pulls/1/reviews"
        ids = [review["id"] for review in self.gitea.call("GET", reviews)]
        return [c for id in ids for c in self.gitea.call("GET", f"{reviews}/{id}/comments")]

    def _merge(self):
        return self._try_merge().is_success

    def _why_not_merged(self):
        """Nothing, while Gitea is still looking for conflicts."""
        response = self._try_merge()
        assert response.status_code == 405
        return "" if "try again" in response.text else response.text

    def _try_merge(self):
        url = f"{self.gitea.url}/api/v1/{self.path}/pulls/1/merge"
        headers = {"Authorization": f"token {self.gitea.tokens['dev']}"}
        return httpx.post(url, json={"Do": "merge"}, headers=headers, trust_env=False, timeout=60)

    def _push(self, result, **lines):
        self._write("PUT", numbered(40, **lines), result, branch="topic")

    def _write(self, method, text, message, by="dev", **where):
        path, content = f"{self.path}/contents/{FILE}", base64.b64encode(text.encode()).decode()
        if method == "PUT":
            where["sha"] = self.gitea.call("GET", f"{path}?ref={where['branch']}")["sha"]
        made = self.gitea.call(method, path, by=by, content=content, message=message, **where)
        self.head = made["commit"]["sha"]
