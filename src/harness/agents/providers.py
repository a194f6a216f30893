"""The common model providers, for agents that work with any of them."""

from collections.abc import Mapping

from harness.agents.base import hosts_of

_HOSTS = {
    "ANTHROPIC": "api.anthropic.com",
    "OPENAI": "api.openai.com",
    "GEMINI": "generativelanguage.googleapis.com",
    "OPENROUTER": "openrouter.ai",
}
PROVIDER_KEYS = tuple(f"{name}_API_KEY" for name in _HOSTS)


def provider_hosts(env: Mapping[str, str], base_url_suffix: str) -> list[str]:
    """The host of each provider for which `env` has a key."""
    return [
        host
        for name, default in _HOSTS.items()
        if env.get(f"{name}_API_KEY")
        for host in hosts_of(env.get(name + base_url_suffix), default)
    ]
