"""The key that a sandboxed agent needs in an env file, as it cannot see its user's own login."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from harness.agents.providers import PROVIDER_KEYS
from harness.model.errors import UsageError
from harness.model.records import Json
from harness.recipes.request import AGENT_KEY, MissingInput, RecipeRequest


class SignIn(NamedTuple):
    """One way for an agent to reach a model."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    """Those beyond the agent's own API. `{NAME}` is a variable's value."""

    def fits(self, variables: Mapping[str, str]) -> bool:
        return all(variables.get(name, "").strip() not in _OFF for name in self.required)


_OFF = ("", "0", "false")
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_BEDROCK = ("CLAUDE_CODE_USE_BEDROCK", "AWS_REGION")
_BEDROCK_HOSTS = (
    "bedrock-runtime.{AWS_REGION}.amazonaws.com",
    "bedrock.{AWS_REGION}.amazonaws.com",
)
_VERTEX_HOSTS = ("aiplatform.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com")
_ANTHROPIC_GATEWAY = ("ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS")


def _providers(url_suffix: str) -> list[SignIn]:
    return [SignIn((key,), (key.replace("_API_KEY", url_suffix),)) for key in PROVIDER_KEYS]


# A cloud comes before a plain key, because the agent itself would choose it.
SIGN_INS = {
    "claude-code": [
        SignIn((*_BEDROCK, "AWS_BEARER_TOKEN_BEDROCK"), hosts=_BEDROCK_HOSTS),
        SignIn(
            (*_BEDROCK, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
            ("AWS_SESSION_TOKEN",),
            _BEDROCK_HOSTS,
        ),
        SignIn(
            ("CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION", _KEY_FILE),
            hosts=("{CLOUD_ML_REGION}-aiplatform.googleapis.com", *_VERTEX_HOSTS),
        ),
        SignIn(("ANTHROPIC_API_KEY",), _ANTHROPIC_GATEWAY),
        SignIn(("ANTHROPIC_AUTH_TOKEN",), _ANTHROPIC_GATEWAY),
        SignIn(("CLAUDE_CODE_OAUTH_TOKEN",), _ANTHROPIC_GATEWAY),
    ],
    "codex": [SignIn(("CODEX_API_KEY",), ("OPENAI_BASE_URL",))],
    "gemini": [
        SignIn(("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_API_KEY"), hosts=_VERTEX_HOSTS),
        SignIn(
            (
                "GOOGLE_GENAI_USE_VERTEXAI",
                "GOOGLE_CLOUD_PROJECT",
                "GOOGLE_CLOUD_LOCATION",
                _KEY_FILE,
            ),
            hosts=("{GOOGLE_CLOUD_LOCATION}-aiplatform.googleapis.com", *_VERTEX_HOSTS),
        ),
        SignIn(("GEMINI_API_KEY",), ("GOOGLE_GEMINI_BASE_URL",)),
    ],
    "opencode": _providers("_BASE_URL"),
    "crush": _providers("_API_ENDPOINT"),
}
_KEY_PREFIXES = {
    "sk-ant-oat": "CLAUDE_CODE_OAUTH_TOKEN",
    "sk-ant-": "ANTHROPIC_API_KEY",
    "sk-or-": "OPENROUTER_API_KEY",
    "sk-": "OPENAI_API_KEY",
    "AIza": "GEMINI_API_KEY",
}


def store_credentials(agent: str, request: RecipeRequest, stored: dict[str, str]) -> Json:
    """Put the request's credentials in `stored`. Returns the sandbox keys that they need."""
    sign_ins, offered = SIGN_INS[agent], _offered(agent, request)
    if sign_in := _find(sign_ins, offered):
        names = (*sign_in.required, *sign_in.optional)
        # What is left of another way to sign in could win over this one.
        for other in sign_ins:
            for name in {*other.required, *other.optional}.difference(names):
                stored.pop(name, None)
        stored.pop("AWS_SESSION_TOKEN", None)  # it is valid only with the key that it came with
        stored |= {name: offered[name].strip() for name in names if offered.get(name)}
    elif not (sign_in := _find(sign_ins, stored)):
        keys = " or ".join(_plain_keys(agent))
        raise MissingInput(AGENT_KEY, f"a sandboxed {agent} needs a key of its own: set {keys}")
    needs = {"sandbox_hosts": [host.format_map(stored) for host in sign_in.hosts]}
    if _KEY_FILE in sign_in.required:
        stored[_KEY_FILE] = str(Path(stored[_KEY_FILE]).expanduser().absolute())
        needs["sandbox_read"] = [stored[_KEY_FILE]]
    return {key: values for key, values in needs.items() if values}


def _find(sign_ins: list[SignIn], variables: Mapping[str, str]) -> SignIn | None:
    return next((sign_in for sign_in in sign_ins if sign_in.fits(variables)), None)


def _plain_keys(agent: str) -> list[str]:
    return [sign_in.required[0] for sign_in in SIGN_INS[agent] if len(sign_in.required) == 1]


def _offered(agent: str, request: RecipeRequest) -> dict[str, str]:
    """The environment, or a typed key with any gateway that the environment names."""
    environ = dict(request.environ)
    if not (key := (request.agent_key or "").strip()):
        # Most people keep their key under the name that codex itself does not read.
        return {"CODEX_API_KEY": environ.get("OPENAI_API_KEY", "")} | environ
    if not key.isprintable() or " " in key:
        raise UsageError("the agent's key holds a space or a line break; paste it again")
    names = _plain_keys(agent)
    guessed = (name for prefix, name in _KEY_PREFIXES.items() if key.startswith(prefix))
    name = next((name for name in guessed if name in names), names[0])
    required = {name for sign_in in SIGN_INS[agent] for name in sign_in.required}
    return {other: environ[other] for other in environ.keys() - required} | {name: key}
