"""The review recipe on a large repository, on a real Gitea, against a shallow clone."""

import base64
import itertools
import json
import os
import queue
import random
import re
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median

import psutil

from benchmarks.measures import ms, timed
from benchmarks.servers import HARNESS, Server
from tests.forges.gitea import running_gitea

COMMITS, FILES, TAGS, BRANCHES = 16_000, 2_000, 200, 30
ROUNDS, AT_ONCE, AGENT_SECONDS = 9, 10, 20

_ANSWER = {"summary": "Fine.", "findings": [], "earlier": []}
_REPORT = {"type": "result", "result": json.dumps(_ANSWER), "structured_output": _ANSWER}
_AGENT = f"""#!/bin/bash
echo "began $EPOCHREALTIME"
if grep -q "Take your time"; then sleep {AGENT_SECONDS}; fi
git diff --name-only base...HEAD | grep -q topic || exit 1
echo '{json.dumps(_REPORT)}'
"""


def history():
    """A stream for `git fast-import`: source-like files, a few of which each commit edits."""
    rng = random.Random(1)
    words = ["".join(rng.choices("etaoinshrdlcu_", k=rng.randint(2, 10))) for _ in range(5000)]

    def lines(count):
        return [f"    {' '.join(rng.choices(words, k=6))}\n" for _ in range(count)]

    def data(text):
        return f"data {len(text)}\n{text}\n"

    paths = [f"src/part{n % 20}/module{n % 300}/file{n}.py" for n in range(FILES)]
    files = {path: lines(rng.randint(40, 160)) for path in paths}
    for number in range(1, COMMITS + 1):
        stamp = f"dev <dev@example.com> {1_500_000_000 + 9000 * number} +0000"
        yield f"commit refs/heads/main\nmark :{number}\ncommitter {stamp}\n{data(lines(1)[0])}"
        for path in paths if number == 1 else rng.sample(paths, 3):
            # Files grow, as real ones do. Git then stores the latest whole, which a clone likes.
            start = rng.randrange(len(files[path]) - 39)
            files[path][start : start + 40] = lines(42)
            yield f"M 644 inline {path}\n{data(''.join(files[path]))}"
        if number % (COMMITS // TAGS) == 0:
            yield f"tag v{number}\nfrom :{number}\ntagger {stamp}\n{data('A release')}"
        if number > COMMITS - BRANCHES:
            yield f"reset refs/heads/feature{number}\nfrom :{number}\n"


def git(folder, *args, **options):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["git", *args], cwd=folder, env=env, check=True, **options)


def generated():
    """A bare repository. It takes minutes to make, so it is kept for the next time."""
    folder = Path(__file__).parents[1] / f".bench_cache/{COMMITS}-{FILES}.git"
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        git(folder, "init", "--quiet", "--bare", "--template=", "--initial-branch=main")
        git(folder, "fast-import", "--quiet", input="".join(history()).encode())
        git(folder, "repack", "-adfq", "--write-bitmap-index")
        git(folder, "pack-refs", "--all")
        (folder / "done").touch()
    return folder


def megabytes(folder, without=None):
    files = (path for path in folder.rglob("*") if path.is_file() and without not in path.parts)
    return sum(path.stat().st_size for path in files) / 1e6


class Inbox(BaseHTTPRequestHandler):
    """Takes Gitea's deliveries, so that each can be passed on at a known moment."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if json.loads(body).get("action") == "opened":
            self.server.deliveries.put((self.path, body, dict(self.headers)))
        self.send_response_only(204)
        self.end_headers()


def cpu_seconds():
    """Used so far by this process's descendants: Gitea, Harness and git."""
    total = sum(os.times()[2:4])
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return total


def wait_until_idle():
    """Gitea goes on working after it answers, and a real one has cores of its own for that."""
    before = 0
    while (now := cpu_seconds()) - before > 0.03:
        before = now
        time.sleep(0.5)


class Bot:
    """The review recipe as `harness add` writes it, with a stand-in agent."""

    def __init__(self, gitea, server, inbox):
        self.gitea, self.server, self.repo = gitea, server, gitea.repository()
        self.url = f"{gitea.url}/{self.repo}.git".replace("://", f"://dev:{gitea.tokens['dev']}@")
        self.job = server.folder / ".local/state/harness/jobs/review"
        self._deliveries, self._numbers = inbox.deliveries, itertools.count(1)
        git(generated(), "push", "--force", self.url, "refs/*:refs/*", capture_output=True)
        (agent := server.folder / "bin/claude").parent.mkdir()
        agent.write_text(_AGENT)
        agent.chmod(0o755)
        server.environ["PATH"] = f"{agent.parent}:{os.defpath}"
        subprocess.run(
            [
                *(HARNESS, "add", "review", "--forge=gitea", f"--url={gitea.url}"),
                *(f"--repo={self.repo}", f"--listen=127.0.0.1:{server.port}"),
                f"--hook-url=http://127.0.0.1:{inbox.server_port}",
            ],
            env=server.environ
            | {"FORGE_TOKEN": gitea.tokens["bot"], "ANTHROPIC_API_KEY": "x" * 20},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        config = server.folder / ".config/harness/harness.toml"
        keys = f"concurrency = {AT_ONCE}\nmax_cost_per_day = 1000\n"
        text = re.sub(r"(?m)^(concurrency|max_cost_per_day) .*\n", "", config.read_text())
        config.write_text(text.replace("[harness.review]\n", f"[harness.review]\n{keys}"))

    def review(self, count=1, title="Add a file"):
        """The seconds from the first delivery until the last agent starts, and its run ends."""
        deliveries = [self._open_pull(title) for _ in range(count)]
        wait_until_idle()
        ended, began = self._ended(), time.time()
        for path, body, headers in deliveries:
            connection = HTTPConnection("127.0.0.1", self.server.port)
            connection.request("POST", path, body, headers)
            assert connection.getresponse().status == 202
            connection.close()
        while self._ended() < ended + count:
            time.sleep(0.1)
        records = self.server.json("runs", "review", "--limit", str(count))
        logs = [(self.job / f"{record['run_id']}.log").read_text() for record in records]
        assert [record["outcome"] for record in records] == ["success"] * count, logs
        self.workspace = self.job / f"{records[0]['run_id']}.workspace"
        start = max(float(re.search(r"began ([\d.]+)", log)[1]) for log in logs)
        end = max(datetime.fromisoformat(record["ended_at"]).timestamp() for record in records)
        return start - began, end - began

    def shallow_clone(self):
        wait_until_idle()
        folder = tempfile.mkdtemp(dir=self.server.folder)
        return timed(lambda: git(folder, "clone", "--quiet", "--depth=1", self.url, "."))

    def _open_pull(self, title):
        """Returns Gitea's delivery."""
        branch = f"topic{next(self._numbers)}"
        content = base64.b64encode(branch.encode()).decode()
        file = {"branch": "main", "new_branch": branch, "content": content}
        self.gitea.call("POST", f"repos/{self.repo}/contents/{branch}.py", by="dev", **file)
        pull = {"head": branch, "base": "main", "title": title}
        self.gitea.call("POST", f"repos/{self.repo}/pulls", by="dev", **pull)
        return self._deliveries.get(timeout=120)

    def _ended(self):
        return (self.server.folder / "log").read_text().count("run finished")


@contextmanager
def review_bot():
    assert shutil.which("gitea"), "this needs Gitea, which conda-forge has"
    with (
        running_gitea() as gitea,
        tempfile.TemporaryDirectory() as folder,
        HTTPServer(("127.0.0.1", 0), Inbox) as inbox,
    ):
        inbox.deliveries = queue.Queue()
        threading.Thread(target=inbox.serve_forever, daemon=True).start()
        bot = Bot(gitea, Server(Path(folder)), inbox)
        with bot.server.running(HARNESS, "daemon"):
            yield bot
        inbox.shutdown()


def large_repository():
    history_size = megabytes(generated())
    figure = f"{COMMITS:,} commits, {history_size:.0f} MB"
    yield "The repository's history", figure, "At least 70 MB", history_size >= 70
    with review_bot() as bot:
        yield "From a delivery to the agent, with no mirror", f"{bot.review()[0]:.1f} s", "", True

        rounds = [(bot.review()[0], bot.shallow_clone()) for _ in range(ROUNDS)]
        ours, clone = map(median, zip(*rounds, strict=True))
        figure = f"{ms(ours)}, against {ms(clone)}: {ours / clone:.2f} times"
        yield "The same with a mirror, against `git clone --depth 1`", figure, "1.0", ours <= clone

        files = megabytes(bot.workspace, without=".git")
        ratio = megabytes(bot.workspace) / files
        figure = f"{ratio:.2f} times its {files:.0f} MB of files"
        yield "A workspace's size", figure, "1.2 times", ratio <= 1.2

        took = bot.review(AT_ONCE, "Take your time")[1]
        name = f"{AT_ONCE} pull requests at once, with an agent of {AGENT_SECONDS} s"
        yield name, f"{took:.1f} s", "23 s", took <= 23


MEASURES = (large_repository,)
