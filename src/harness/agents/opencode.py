"""opencode: `opencode run --format json`, which reports each step and prints no result line."""

import json
from collections.abc import Mapping
from pathlib import Path

from harness.agents.base import (
    FAILED,
    LIMITED,
    Agent,
    Entry,
    Options,
    Report,
    account_failure,
    flag,
)
from harness.agents.entries import result_entry, tool_call
from harness.agents.providers import PROVIDER_KEYS, provider_hosts
from harness.agents.relaying import (
    PROVIDER_URLS,
    Endpoint,
    NotRelayed,
    Provider,
    RelaySetup,
    refuse_if_set,
    require_key,
)
from harness.agents.values import as_amount, as_id, lookup, total
from harness.model.records import Json

# A step that ends for one of these reasons is followed by another.
_UNFINISHED = ("tool-calls", "unknown")
_CATALOGUE = "models.opencode.ai"
"""It fetches its list of models and prices from there."""
_CONFIG = "OPENCODE_CONFIG_CONTENT"
_PLUGINS = Path(__file__).with_name("opencode_plugins")
_IGNORE_WORKSPACE = ("OPENCODE_DISABLE_PROJECT_CONFIG", "OPENCODE_DISABLE_EXTERNAL_SKILLS")
_GOOGLE_KEYS = ["GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"]
# Each provider's variable for another address, its API's version, and its variables for a key.
_RELAYED: dict[Provider, tuple[str, str, list[str]]] = {
    "anthropic": ("ANTHROPIC_BASE_URL", "v1", ["ANTHROPIC_API_KEY"]),
    "openai": ("OPENAI_BASE_URL", "v1", ["OPENAI_API_KEY"]),
    "google": ("GEMINI_BASE_URL", "v1beta", _GOOGLE_KEYS),
}


def _google_keys(env: Mapping[str, str]) -> dict[str, str]:
    """The key under both names: opencode offers Google for either, but signs in with the first."""
    key = next(filter(None, map(env.get, _GOOGLE_KEYS)), None)
    return dict.fromkeys(_GOOGLE_KEYS, key) if key else {}


class Opencode(Agent):
    program = "opencode"
    flags = frozenset({"model", "auto_accept"})
    api_keys = PROVIDER_KEYS
    nesting_markers = ("OPENCODE", "OPENCODE_PID")
    asks_permission = False
    credential_prefixes = ("OPENCODE_", "ANTHROPIC_", "GOOGLE_GENERATIVE_AI_")
    support_files = _PLUGINS
    reports_cost = True
    can_relay = True
    can_resume = True

    def one_shot(self, options: Options, prompt: str | None) -> list[str]:
        return [
            *(self.program, "run", "--format", "json"),
            *flag("--model", options.model),
            *flag("--auto", options.accepts_all),
            *flag("--session", options.resume),
            *options.args,
            *([] if prompt is None else ["--", prompt]),
        ]

    def environment(self, options: Options, env: Mapping[str, str]) -> dict[str, str]:
        if options.trust is not False:
            return _google_keys(env)
        try:
            config = json.loads(env.get(_CONFIG) or "{}")
            config.setdefault("plugin", []).append((_PLUGINS / "no_instructions.js").as_uri())
        except (ValueError, AttributeError):
            raise ValueError(f"{_CONFIG} must be plain JSON, or trust_workspace true") from None
        ignoring = dict.fromkeys(_IGNORE_WORKSPACE, "1") | {_CONFIG: json.dumps(config)}
        return _google_keys(env) | ignoring

    def api_hosts(self, env: Mapping[str, str]) -> list[str]:
        return [_CATALOGUE, *provider_hosts({**env, **_google_keys(env)}, "_BASE_URL")]

    def relay_setup(self, env: Mapping[str, str], options: Options, relay: str) -> RelaySetup:
        chosen = (options.model or "").partition("/")[0]
        if not chosen:
            refuse_if_set(env, "OPENROUTER_API_KEY")
        elif chosen not in _RELAYED:
            raise NotRelayed(f"it does not serve the provider {chosen}")
        usable = [keys for name, (*_, keys) in _RELAYED.items() if chosen in (name, "")]
        require_key(env, *(key for keys in usable for key in keys))
        endpoints, inside = [], {"OPENROUTER_API_KEY": ""}
        for provider, (url_variable, version, keys) in _RELAYED.items():
            if any(map(env.get, keys)):
                url = env.get(url_variable) or f"{PROVIDER_URLS[provider]}/{version}"
                endpoints.append(Endpoint(provider, url, keys))
                inside[url_variable] = f"{relay}/{provider}"
        inside[_CONFIG] = _with_addresses(env.get(_CONFIG) or "{}", endpoints, relay)
        return RelaySetup(endpoints, inside, hosts=[_CATALOGUE])

    def observe(self, message: Json, report: Report) -> None:
        report.session_id = report.session_id or as_id(message.get("sessionID"))
        match message:
            case {"type": "step_start"}:
                report.reopen()
            case {"type": "text", "part": {"text": str(text)}}:
                report.answer = text
            case {"type": "tool_use", "part": {"state": {"error": str(text)}}}:
                if text.startswith("The user rejected permission"):
                    report.denials = total(report.denials, 1)
            case {"type": "step_finish", "part": dict(step)}:
                _add_step(step, report)
            case {"type": "error"}:
                status = lookup(message, "error", "data", "statusCode")
                account = account_failure(status, lookup(message, "error", "data"))
                report.conclude(account or (LIMITED if status == 429 else FAILED))
                report.resets_at = _retry_time(message)

    def observe_text(self, line: str, report: Report) -> None:
        if report.session_id is None and line == "Error: Session not found":
            report.session_lost = True

    def describe(self, message: Json) -> list[Entry] | None:
        match message:
            case {"type": "step_start"}:
                return []
            case {"type": "text" | "reasoning" as kind, "part": {"text": str(text)}}:
                return [Entry("message" if kind == "text" else "thought", text)]
            case {"type": "tool_use", "part": {"tool": str(name), "state": {"input": dict(given)}}}:
                return [*tool_call(name, given), _tool_result(message["part"]["state"])]
            case {"type": "step_finish", "part": {"reason": reason}}:
                # Shown without figures, because they cover only the last step.
                return [] if reason in _UNFINISHED else [result_entry(Report())]
            case {"type": "error", "error": dict(error)}:
                reason = lookup(error, "data", "message") or error.get("name")
                return [result_entry(self.report_of(message), reason)]
        return None


def _with_addresses(config_text: str, endpoints: list[Endpoint], relay: str) -> str:
    """This config overrules opencode's files, and Google's address has no variable."""
    if "baseURL" in config_text:
        raise NotRelayed(f"{_CONFIG} names an address")
    try:
        config = json.loads(config_text)
        for endpoint in endpoints:
            provider = config.setdefault("provider", {}).setdefault(endpoint.provider, {})
            provider.setdefault("options", {})["baseURL"] = f"{relay}/{endpoint.provider}"
    except (ValueError, AttributeError, TypeError):
        raise NotRelayed(f"{_CONFIG} is not plain JSON") from None
    return json.dumps(config)


def _add_step(step: Json, report: Report) -> None:
    def tokens(*path: str) -> object:
        return lookup(step, "tokens", *path)

    read = (tokens("input"), tokens("cache", "read"), tokens("cache", "write"))
    report.turns = total(report.turns, 1)
    report.input_tokens = total(report.input_tokens, *read)
    report.output_tokens = total(report.output_tokens, tokens("output"), tokens("reasoning"))
    if (cost := as_amount(step.get("cost"))) is not None:
        report.cost_usd = as_amount((report.cost_usd or 0) + cost)
    if step.get("reason") not in _UNFINISHED:
        report.concluded = True


def _tool_result(state: Json) -> Entry:
    output = str(state.get("error") or state.get("output") or state.get("status"))
    if code := lookup(state, "metadata", "exit"):
        return Entry("error", f"exit {code}\n{output}")
    return Entry("error" if state.get("status") == "error" else "output", output)


def _retry_time(error: Json) -> float | None:
    milliseconds = as_amount(error.get("timestamp"))
    wait = str(lookup(error, "error", "data", "responseHeaders", "retry-after"))
    if milliseconds and wait.isdecimal() and len(wait) < 10:
        return milliseconds / 1000 + int(wait)
    return None
