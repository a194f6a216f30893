"""A folder that stands in for a user's home, and a forge that sends to it."""

import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from harness.config.loader import load_config
from harness.config.webhook_table import WebhookTable
from harness.daemon.settings import Settings
from harness.demo.agent import pull_request
from harness.paths import Paths
from harness.schemes import SCHEMES
from harness.sources.webhook.sender import signed_delivery
from harness.store.files import write_private

_PROGRAMS = ("agent.py", "forge_steps.py", "pull_requests.toml")
_CONFIG = """\
[server]
webhook_listen = "127.0.0.1:0"

[webhook.forge]
description = "Pull requests from a make-believe forge"
verify = "github"
env_file = "hooks.env"
secret = "${FORGE_SECRET}"
events = ["pull_request", "issue_comment"]
subject = "auto"
rate_limit = "600/m"

[harness.review]
description = "A stand-in agent reviews each pull request"
harness = "claude-code"
prompt = "Review the pull request in $HARNESS_EVENT_FILE."
triggers = ["webhook.forge"]
events = ["pull_request"]
match = { action = ["opened", "synchronize"] }
"""


@contextmanager
def demo_home(more_config: str = "") -> Iterator[Settings]:
    """`more_config` continues the table of `review`."""
    with tempfile.TemporaryDirectory(prefix="harness-demo-") as name:
        home = Path(name)
        write_private(home / "harness.toml", (_CONFIG + more_config).encode())
        write_private(
            home / "hooks.env", f"FORGE_SECRET={SCHEMES['github'].new_secret()}\n".encode()
        )
        for program in _PROGRAMS:
            shutil.copy(Path(__file__).with_name(program), home)
        # First on the PATH, so that a real `claude` is never started.
        for command, program in (("claude", "agent.py"), ("forge", "forge_steps.py")):
            stand_in = shlex.join([sys.executable, "-I", str(home / program)])
            write_private(home / command, os.fsencode(f'#!/bin/sh\nexec {stand_in} "$@"\n'))
            (home / command).chmod(0o700)
        environ = {"HOME": name, "PATH": f"{name}:{os.defpath}", "PYTHONUTF8": "1"}
        yield Settings(Paths.find(home / "harness.toml", state=home / "state"), environ=environ)


def forge_event(number: int, action: str = "opened") -> dict[str, object]:
    about = {"number": number, "title": pull_request(number).title, "draft": False}
    repository = {"full_name": "acme/shop"}
    return {"action": action, "number": number, "pull_request": about, "repository": repository}


class Forge:
    def __init__(self, paths: Paths, url: str, http: httpx.AsyncClient) -> None:
        table = load_config(paths.config).sources["webhook.forge"]
        assert isinstance(table, WebhookTable)
        self._table = table
        self._url = url
        self._http = http

    async def send(
        self,
        number: int,
        event: str = "pull_request",
        delivery_id: str | None = None,
        *,
        action: str = "opened",
        forged: bool = False,
        **more_fields: object,
    ) -> httpx.Response:
        body = json.dumps(forge_event(number, action) | more_fields).encode()
        request = signed_delivery(self._url, "forge", self._table, body, event, delivery_id)
        if forged:
            request.headers["X-Hub-Signature-256"] = "sha256=" + "0" * 64
        return await self._http.send(request)
