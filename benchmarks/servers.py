"""Harness and its peer, each in a temporary folder with a clean environment."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.traffic import SECRET

HARNESS = str(Path(sys.executable).with_name("harness"))
CONFIG = ".config/harness/harness.toml"
ROUTE = """
[webhook.{name}]
verify = "github"
env_file = "hooks.env"
secret = "${{SECRET}}"
events = ["pull_request"]
rate_limit = "0"
max_body = "25MiB"
"""


def harness_table(name, argv, route="pr", extra=""):
    return (
        f'[harness.{name}]\nharness = "command"\nargv = {json.dumps(argv)}\n'
        f'triggers = ["webhook.{route}"]\n{extra}\n'
    )


def route_and_harness(name, argv, extra=""):
    return ROUTE.format(name=name) + harness_table(name, argv, name, extra)


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.environ = {"HOME": str(folder), "PATH": os.defpath, "TERM": "xterm-256color"}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        os.mkfifo(folder / "started")
        self.started = os.open(folder / "started", os.O_RDWR)
        self.signal_start = folder / "signal-start"
        self.signal_start.write_text(f"#!/bin/sh\necho > {folder}/started\n")
        self.signal_start.chmod(0o755)

    @contextmanager
    def running(self, *argv):
        """Yields once `GET /healthz` has any answer, and notes how long that took."""
        began = time.perf_counter()
        with open(self.folder / "log", "wb") as log:
            child = subprocess.Popen(
                argv, env=self.environ, cwd=self.folder, stdout=log, stderr=log
            )
        try:
            while not self._answers():
                assert child.poll() is None, (self.folder / "log").read_text()
                time.sleep(0.005)
            self.ready_after = time.perf_counter() - began
            self.process = psutil.Process(child.pid)
            yield self
        finally:
            child.terminate()
            child.wait()
            os.close(self.started)

    def cli(self, *args):
        done = subprocess.run([HARNESS, *args], env=self.environ, capture_output=True, check=True)
        return done.stdout

    def json(self, *args):
        return json.loads(self.cli(*args, "--json"))

    def megabytes(self):
        return self.process.memory_info().rss / 1e6

    def _answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as probe:
            probe.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            return probe.recv(1)


@contextmanager
def harness(tables=None, prepare=None, environ=None):
    """By default one route, whose command signals that it has started."""
    with tempfile.TemporaryDirectory() as name:
        server, config = Server(Path(name)), Path(name, CONFIG)
        server.environ |= environ or {}
        config.parent.mkdir(parents=True)
        config.with_name("hooks.env").touch(0o600)
        config.with_name("hooks.env").write_text(f"SECRET={SECRET}\n")
        tables = tables or route_and_harness("pr", ["~/signal-start"])
        config.write_text(f'[server]\nwebhook_listen = "127.0.0.1:{server.port}"\n{tables}')
        if prepare:
            prepare(Path(name, ".local/state/harness"))
        with server.running(HARNESS, "daemon"):
            yield server


@contextmanager
def harness_from_init():
    """The config that `init` writes, with its `events` line on, so that it ignores something."""
    with tempfile.TemporaryDirectory() as name:
        server, config = Server(Path(name)), Path(name, CONFIG)
        server.cli("init")
        config.with_name("hooks.env").write_text(f"HELLO_SECRET={SECRET}\n")
        text = config.read_text().replace("# events =", "events =").replace(".hello", ".pr")
        config.write_text(text.replace(":8484", f":{server.port}"))
        with server.running(HARNESS, "daemon"):
            yield server


@contextmanager
def harness_at(commit):
    """Harness as it was at a commit, on today's interpreter and libraries."""
    git = ["git", "-C", Path(__file__).parents[1], "archive", commit, "src"]
    with tempfile.TemporaryDirectory() as name:
        subprocess.run(["tar", "-xC", name], input=subprocess.check_output(git), check=True)
        with harness(environ={"PYTHONPATH": f"{name}/src"}) as server:
            yield server


@contextmanager
def peer():
    """adnanh/webhook, with the same signature check, event filter and command."""
    with tempfile.TemporaryDirectory() as name:
        server = Server(Path(name))
        rules = [
            ({"type": "payload-hmac-sha256", "secret": SECRET}, "X-Hub-Signature-256"),
            ({"type": "value", "value": "pull_request"}, "X-GitHub-Event"),
        ]
        matches = [{"match": r | {"parameter": {"source": "header", "name": h}}} for r, h in rules]
        hook = {
            "id": "pr",
            "execute-command": str(server.signal_start),
            "trigger-rule": {"and": matches},
        }
        Path(name, "hooks.json").write_text(json.dumps([hook]))
        with server.running(
            "webhook", "-hooks", "hooks.json", "-ip", "127.0.0.1", "-port", str(server.port)
        ):
            yield server
