"""How each agent is told to resume, and which hosts it needs."""

import pytest

from harness.agents import AGENTS
from harness.agents.base import Options

BOTH_KEYS = {"ANTHROPIC_API_KEY": "k", "OPENAI_API_KEY": "k"}


@pytest.mark.parametrize(
    ("kind", "prompt", "ending"),
    [
        ("claude-code", "go", "--max-budget-usd 2.5 --resume s-1 --extra -- go"),
        ("codex", "go", "--json --extra resume -- s-1 go"),
        ("codex", None, "--json --extra resume -- s-1 -"),
        ("gemini", "-go", "stream-json --resume s-1 --extra --prompt=-go"),
        ("opencode", "go", "json --session s-1 --extra -- go"),
    ],
)
def test_resuming_with_a_cap(kind, prompt, ending):
    argv = AGENTS[kind].one_shot(Options(args=["--extra"], resume="s-1", max_cost=2.5), prompt)
    assert argv[-len(ending.split()) :] == ending.split()


@pytest.mark.parametrize(
    ("kind", "env", "hosts"),
    [
        ("claude-code", {"ANTHROPIC_BASE_URL": ""}, "api.anthropic.com"),
        ("claude-code", {"ANTHROPIC_BASE_URL": "https://me:pw@LLM.example/v1"}, "llm.example"),
        ("claude-code", {"ANTHROPIC_BASE_URL": "http://[::1]:8099"}, "[::1]:8099"),
        ("claude-code", {"ANTHROPIC_BASE_URL": "http://[broken"}, ""),
        ("codex", {}, "api.openai.com"),
        ("codex", {"OPENAI_BASE_URL": "http://127.0.0.1:8099/v1"}, "api.openai.com 127.0.0.1:8099"),
        ("gemini", {}, "generativelanguage.googleapis.com"),
        ("gemini", {"GOOGLE_GEMINI_BASE_URL": "https://llm.example"}, "llm.example"),
        (
            "opencode",
            BOTH_KEYS | {"OPENAI_BASE_URL": "https://llm.example"},
            "models.opencode.ai api.anthropic.com llm.example",
        ),
        (
            "crush",
            BOTH_KEYS | {"ANTHROPIC_API_ENDPOINT": "https://llm.example"},
            "llm.example api.openai.com",
        ),
        ("crush", {}, ""),
    ],
)
def test_api_hosts(kind, env, hosts):
    assert AGENTS[kind].api_hosts(env) == hosts.split()


@pytest.mark.parametrize("variable", ["GEMINI_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"])
def test_opencode_may_reach_google_with_either_key(variable):
    assert "generativelanguage.googleapis.com" in AGENTS["opencode"].api_hosts({variable: "key"})
