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
PROVIDER_PREFIXES = (
    *(f"{name}_" for name in _HOSTS),
    *("CLAUDE_", "CODEX_", "OPENCODE_", "GOOGLE_API_", "GOOGLE_GENERATIVE_AI_", "AZURE_OPENAI_"),
    *("AWS_BEARER_TOKEN_BEDROCK", "CEREBRAS_", "COHERE_", "DEEPSEEK_", "FIREWORKS_", "GROQ_"),
    *("MISTRAL_", "MOONSHOT_", "PERPLEXITY_", "TOGETHER_", "XAI_", "ZAI_"),
)
"""How the names of model providers' credentials start."""


def provider_hosts(env: Mapping[str, str], base_url_suffix: str) -> list[str]:
    """The host of each provider for which `env` has a key."""
    return [
        host
        for name, default in _HOSTS.items()
        if env.get(f"{name}_API_KEY")
        for host in hosts_of(env.get(name + base_url_suffix), default)
    ]
