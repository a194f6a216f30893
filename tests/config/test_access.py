"""An agent that cannot be held to its `access` is a config error."""

import pytest

from harness.config.problems import ConfigError
from tests.support.tables import agent, webhook


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"harness": "gemini"}, "only the sandbox can hold gemini to reading"),
        ({"harness": "opencode"}, "only the sandbox can hold opencode to reading"),
        ({"harness": "crush"}, "only the sandbox can hold crush to reading"),
        ({"auto_accept": True}, "cannot be combined with auto_accept"),
        ({"trust_workspace": True}, "would run the workspace's hooks"),
        ({"args": ["--permission-mode=acceptEdits"]}, "--permission-mode in args would overrule"),
        ({"args": ["--allowedTools", "Read", "Bash(git log:*)"]}, "args allow Bash"),
        ({"harness": "codex", "args": ["-s", "danger-full-access"]}, "-s in args would overrule"),
    ],
)
def test_what_cannot_be_held_to_reading(home, keys, reason):
    with pytest.raises(ConfigError) as caught:
        home.load(webhook(), agent(access="read", **keys))
    assert reason in str(caught.value.errors)


def test_crush_in_a_checkout_is_a_warning_until_it_is_trusted(home):
    keys = {"harness": "crush", "workspace_clone": "https://git.example/app"}
    assert "trust_workspace = true" in str(home.load(webhook(), agent(**keys)).warnings)
    assert not home.load(webhook(), agent(**keys, trust_workspace=True)).warnings
