"""A real Gitea on loopback, and the people who use it."""

import base64
import itertools
import os
import pwd
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.programs import require

PASSWORD = "a-test-password"
BOT_SCOPES = ["write:repository", "write:issue", "read:user", "read:organization"]
_SETTINGS = """
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[webhook]
ALLOWED_HOST_LIST = loopback
[api]
MAX_RESPONSE_ITEMS = 3
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Gitea:
    """`bot` administers the organisation's repositories, `dev` writes and `outsider` reads."""

    def __init__(self, http):
        self.url, self._http = str(http.base_url).removesuffix("/api/v1/"), http
        self._serial = itertools.count(1)
        self.tokens = {"admin": self._token("admin")}
        for name in ("bot", "dev", "outsider"):
            user = {"username": name, "email": f"{name}@example.com", "password": PASSWORD}
            self.call("POST", "admin/users", **user, must_change_password=False)
            self.tokens[name] = self._token(name)
        self.call("POST", "orgs", username="team")

    def call(self, method, path, *, by="admin", **body):
        headers = {"Authorization": f"token {self.tokens[by]}"}
        response = self._http.request(method, path, json=body or None, headers=headers)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def repository(self):
        name = f"app{next(self._serial)}"
        repo = self.call("POST", "orgs/team/repos", name=name, auto_init=True, private=True)
        for user, permission in {"bot": "admin", "dev": "write", "outsider": "read"}.items():
            self.call("PUT", f"repos/team/{name}/collaborators/{user}", permission=permission)
        return repo["full_name"]

    def commit(self, repo, branch, *, by="dev", new=False):
        """Add a file to a branch, and return the commit."""
        name = f"file{next(self._serial)}.txt"
        where = {"branch": "main", "new_branch": branch} if new else {"branch": branch}
        content = base64.b64encode(name.encode()).decode()
        made = self.call("POST", f"repos/{repo}/contents/{name}", by=by, content=content, **where)
        return made["commit"]["sha"]

    def open_pull(self, repo, *, by="dev", fork=False, title="Add"):
        branch = f"topic{next(self._serial)}"
        source = self.call("POST", f"repos/{repo}/forks", by=by, name=branch) if fork else None
        self.commit(source["full_name"] if fork else repo, branch, by=by, new=True)
        head = f"{by}:{branch}" if fork else branch
        return self.call("POST", f"repos/{repo}/pulls", by=by, head=head, base="main", title=title)

    def say(self, repo, number, text, *, by="dev"):
        return self.call("POST", f"repos/{repo}/issues/{number}/comments", by=by, body=text)

    def answers(self, repo, number):
        comments = self.call("GET", f"repos/{repo}/issues/{number}/comments")
        return [comment for comment in comments if comment["body"].startswith("<!-- harness:")]

    def statuses(self, repo, commit):
        combined = self.call("GET", f"repos/{repo}/commits/{commit}/status")
        return {status["context"]: status["status"] for status in combined["statuses"] or []}

    def _token(self, name):
        scopes = BOT_SCOPES if name == "bot" else ["all"]
        made = self._http.post(
            f"users/{name}/tokens", auth=(name, PASSWORD), json={"name": "test", "scopes": scopes}
        )
        return made.json()["sha1"]


@contextmanager
def running_gitea():
    program = require("gitea")
    with tempfile.TemporaryDirectory(prefix="gitea-") as folder:
        port, settings = free_port(), Path(folder, "app.ini")
        settings.write_text(_SETTINGS.format(port=port))
        options = {"cwd": folder, "env": {"HOME": folder, "PATH": os.environ["PATH"]}}
        if os.getuid() == 0:  # which Gitea refuses to run as
            nobody = pwd.getpwnam("nobody")
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, settings):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        gitea = [program, "--work-path", folder, "--config", str(settings)]
        admin = ["--admin", "--username=admin", f"--password={PASSWORD}", "--email=a@example.com"]
        for command in (["migrate"], ["admin", "user", "create", *admin]):
            subprocess.run([*gitea, *command], check=True, stdout=subprocess.DEVNULL, **options)
        base = f"http://127.0.0.1:{port}/api/v1/"
        with (
            subprocess.Popen([*gitea, "web"], stdout=subprocess.DEVNULL, **options) as server,
            httpx.Client(base_url=base, trust_env=False, timeout=60) as http,
        ):
            try:
                while not _is_up(http):
                    assert server.poll() is None, "Gitea did not start"
                    time.sleep(0.05)
                yield Gitea(http)
            finally:
                server.kill()


def _is_up(http):
    with suppress(httpx.TransportError):
        return http.get("version").is_success
