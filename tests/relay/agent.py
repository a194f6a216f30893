"""A shell script that stands in for an agent, and calls its model with curl."""

from tests.execution.bench import install
from tests.support.tables import agent

KEY = "dummy-key-that-stands-for-a-real-one"
FUNCTIONS = """
ask() {
    curl -sN -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"model": "'${MODEL:-claude-haiku-4-5}'"}' \
        "$@" $ANTHROPIC_BASE_URL${ROUTE:-/v1/messages}
}
status() { ask -o /dev/null -w '%{http_code}\\n' "$@"; }
wait_for() { until test -e $1; do sleep 0.01; done; }
"""


def relayed(home, provider, script, *, env=None, **keys):
    """The table of a sandboxed agent that runs `script` in `~/work`."""
    if not (home.path / "work").exists():
        install(home, "bwrap")
        (home.path / "work").mkdir()
    variables = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": provider.url} | (env or {})
    lines = (f'{name}="{value}"\n' for name, value in variables.items() if value)
    home.write("agent.env", "".join(lines))
    for program in ("claude", "codex", "gemini", "opencode"):
        home.write(f"~/bin/{program}", f"#!/bin/sh\n{FUNCTIONS}\n{script}\n", mode=0o755)
    return agent(**{"sandbox": True, "workdir": "~/work", "env_file": "agent.env"} | keys)
