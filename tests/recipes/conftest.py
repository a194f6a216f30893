import pytest

from tests.forges.conftest import forge, github  # noqa: F401
from tests.support.programs import require

# Leaves a change when a comment asks, and names the hosts in an alert.
_CLAUDE = r"""#!/bin/sh
prompt=$(cat)
session=fresh
case "$*" in *--resume*) session=resumed ;; esac
case "$prompt" in
*"## The request"*)
    case "${prompt##*The request}" in *slowly*)
        touch .git/waiting
        until [ -e .git/go ]; do sleep 0.05; done ;;
    esac
    echo fixed >> fix.txt
    answer="Done, in a $session session." ;;
*Alertmanager*)
    answer="Full: $(echo "$prompt" | grep -o 'db[0-9]' | sort -u | xargs)." ;;
esac
[ -z "$FORGE_TOKEN" ] || answer="I hold the token."
printf '{"type":"result","session_id":"s","total_cost_usd":0.01,"result":"%s"}\n' "$answer"
"""


@pytest.fixture
def sandboxed_agent(home):
    (home.path / "bin/bwrap").symlink_to(require("bwrap"))
    home.write("~/bin/claude", _CLAUDE, mode=0o755)
