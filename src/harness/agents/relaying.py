"""How an agent is pointed at the relay, which holds its key outside the sandbox."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

Provider = Literal["anthropic", "openai", "google"]

PROVIDER_URLS: dict[Provider, str] = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com",
    "google": "https://generativelanguage.googleapis.com",
}
MIN_KEY_LENGTH = 16
"""A shorter key, such as the "none" that a local model takes, may be part of any other text."""
BUDGET_SPENT = "refused the call: the budget of this run is spent"
"""What the relay tells the agent, which repeats it in its report."""


class NotRelayed(Exception):
    """The agent signs in by a way that the relay does not serve. The text says which."""


class Endpoint(NamedTuple):
    provider: Provider
    base_url: str
    """Where the agent would send its calls if there were no relay."""
    key_variables: Sequence[str]
    headers: Mapping[str, str] = {}
    """What the operator's gateway wants with each call. They may hold a secret."""


class RelaySetup(NamedTuple):
    endpoints: Sequence[Endpoint]
    env: Mapping[str, str]
    args: Sequence[str] = ()
    hosts: Sequence[str] = ()
    """Those that the agent still reaches by itself."""
    refusal_status: int = 402
    """The agent gives up at once on this status, and does not take it for a usage limit."""


def refuse_if_set(env: Mapping[str, str], *names: str) -> None:
    for name in names:
        if env.get(name, "").lower() not in ("", "0", "false"):
            raise NotRelayed(f"env_file sets {name}")


def require_key(env: Mapping[str, str], *names: str) -> None:
    if not any(env.get(name) for name in names):
        raise NotRelayed(f"env_file has no {' or '.join(names)}")


def parse_headers(text: str, separator: str) -> dict[str, str]:
    """Reads `Name: value` entries, between which `separator` is the pattern."""
    entries = (entry.partition(":") for entry in re.split(separator, text))
    return {name.strip().lower(): value.strip() for name, colon, value in entries if colon}
