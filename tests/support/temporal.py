"""A real Temporal server, on loopback."""

import shutil
import socket
import subprocess

NAMESPACE = "agents"
"""Besides "default"."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Temporal:
    program = shutil.which("temporal")

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._process = None

    def start(self, *flags):
        """Return once it serves. What it stored before a `kill` is still there."""
        argv = [self.program, "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
        argv += ["--port", str(self.port), "--db-filename", str(self.folder / "temporal.db")]
        argv += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL"]
        argv += ["--namespace", NAMESPACE, *flags]
        self._process = subprocess.Popen(
            argv, env={"HOME": str(self.folder)}, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert self._process.stdout.readline(), "Temporal did not start"

    def kill(self):
        self._process.kill()
        self._process.communicate()

    def stored(self):
        """Every byte of its database."""
        return b"".join(file.read_bytes() for file in self.folder.glob("temporal.db*"))
