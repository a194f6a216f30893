"""A stand-in for claude that a test can script, inside a sandbox or out of one."""

import json
import shlex

_CLAUDE = """#!/bin/sh
prompt=$(cat)
{script}
printf '%s\\n' {result}
"""


def script_agent(home, answer, script=""):
    """From now on, it runs `script` in its workspace, and then answers."""
    result = {"type": "result", "session_id": "s", "total_cost_usd": 0.01, "result": answer}
    if not isinstance(answer, str):
        result |= {"result": json.dumps(answer), "structured_output": answer}
    text = _CLAUDE.format(script=script, result=shlex.quote(json.dumps(result)))
    home.write("~/bin/claude", text, mode=0o755)
