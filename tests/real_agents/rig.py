"""Real agent CLIs, started by a real daemon and pointed at the mock model."""

import json
import shutil
import subprocess
from contextlib import AsyncExitStack
from dataclasses import dataclass

import tomlkit

from harness.agents import AGENTS
from tests.real_agents.network import SECOND_ADDRESS, require_loopback_only
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.tables import LISTEN, agent, webhook

KEY = "dummy-key"
TOOLS = ("bash", "bwrap", "chmod", "dirname", "grep", "printenv", "sed", "tail", "uname")
MODELS = {"gemini": "gemini-3.8-flash", "opencode": "anthropic/claude-haiku-4-5"}
GIT_INIT = ["git", "init", "--quiet"]


@dataclass
class Run:
    record: dict
    log: str
    """The transcript, as `harness logs` shows it."""

    @property
    def outcome(self):
        return self.record["outcome"]

    @property
    def error(self):
        return self.record.get("error")

    @property
    def denials(self):
        return self.record["agent"].get("denials", 0)


class RealAgents:
    def __init__(self, home, model, installed):
        require_loopback_only()
        self.home, self.model, self.daemon = home, model, None
        self._exit_stack = AsyncExitStack()
        programs = {name: shutil.which(name) for name in TOOLS}
        for name in ("node", *(cli.program for cli in AGENTS.values())):
            programs[name] = (installed / "bin" / name).resolve(strict=True)
        for name, target in programs.items():
            (home.path / "bin" / name).unlink(missing_ok=True)  # a stand-in
            (home.path / "bin" / name).symlink_to(target)
        for name, text in self._settings().items():
            home.write(f"~/{name}", text)

    def variables(self, kind):
        """What signs an agent in to the mock model."""
        url = self.model.url
        return {
            "claude-code": {
                "ANTHROPIC_API_KEY": KEY,
                "ANTHROPIC_BASE_URL": url,
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_MAX_RETRIES": "0",
            },
            "codex": {"CODEX_API_KEY": KEY, "OPENAI_BASE_URL": f"{url}/v1"},
            "gemini": {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url},
            "opencode": {
                "ANTHROPIC_API_KEY": KEY,
                "ANTHROPIC_BASE_URL": f"{url}/v1",
                "OPENCODE_DISABLE_MODELS_FETCH": "1",
                "npm_config_fetch_retries": "0",  # with a plugin, it first waits for the registry
            },
            "crush": {
                "ANTHROPIC_API_KEY": KEY,
                "ANTHROPIC_API_ENDPOINT": f"http://{SECOND_ADDRESS}:{self.model.server_port}",
                "CRUSH_DISABLE_PROVIDER_AUTO_UPDATE": "1",
            },
        }[kind]

    def _settings(self):
        """Files under HOME, for what an agent will not take from a variable."""
        provider = {
            "name": "mock",
            "base_url": f"{self.model.url}/v1",
            "env_key": "CODEX_API_KEY",
            "request_max_retries": 0,
            "stream_max_retries": 0,
        }
        codex = {
            "model_provider": "mock",
            "model_providers": {"mock": provider},
            # Each of these waits five seconds for a name server.
            "features": {"plugins": False},
            "analytics": {"enabled": False},
        }
        security = {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}}
        gemini = {"security": security}
        return {
            ".codex/config.toml": tomlkit.dumps(codex),
            ".gemini/settings.json": json.dumps(gemini),
        }

    def write_env_file(self, kind, **changes):
        """Write `agent.env`. A variable given as None is left out."""
        variables = self.variables(kind) | changes
        self.home.write("agent.env", "".join(f"{k}={v}\n" for k, v in variables.items() if v))

    def table(self, kind, *, env=None, **keys):
        """`[harness.review]`, fired by `webhook.gh`. Each run starts in a new git repository."""
        self.write_env_file(kind, **env or {})
        setup = self.setup(keys.get("sandbox"))
        usual = {
            "model": MODELS.get(kind),
            "env_file": "agent.env",
            "workspace_setup": None if "workdir" in keys else setup,
            "trust_workspace": True if kind == "crush" else None,
        }
        return agent(harness=kind, **usual | keys)

    def setup(self, sandbox):
        """The usual `workspace_setup`. In the sandbox, HOME starts empty."""
        write = 'mkdir -p "$HOME/${1%/*}" && printf %s "$2" > "$HOME/$1"'
        files = self._settings().items() if sandbox else []
        return [GIT_INIT, *(["sh", "-c", write, "sh", *file] for file in files)]

    def repository(self):
        """Make `~/project` a git repository, for use as `workdir`."""
        subprocess.run(
            [*GIT_INIT, "project"], cwd=self.home.path, env=self.home.environ, check=True
        )
        return "~/project"

    async def start(self, *tables):
        """Start the daemon with `webhook.gh` and these tables, or with the config as it is."""
        require_loopback_only()
        if tables:
            self.home.configure(LISTEN, webhook(), *tables)
        self.daemon = await self._exit_stack.enter_async_context(daemon_process(self.home))

    async def run(self, kind, *replies, then=None, event=None, **keys):
        """The usual test: script the model, start a daemon, deliver, and wait for the run."""
        self.model.script(*replies, then=then)
        await self.start(self.table(kind, **keys))
        await self.daemon.fire(event)
        return await self.finished()

    async def finished(self, name="review", run_id=1):
        async def ended():
            runs = await self.daemon.client.call("runs", name=name)
            return next((r for r in runs if r["run_id"] == run_id and r.get("ended_at")), None)

        record = await until(ended, timeout=90)
        log = (await self.home.cli("logs", name, "--run", run_id)).stdout
        print(log)  # shown if the test fails
        return Run(record, log)

    async def stop(self):
        if self.daemon:
            await self.home.cli("daemon", "stop", "--all")
        await self._exit_stack.aclose()
