"""Gemini CLI: `gemini --output-format stream-json`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness.agents.base import (
    FAILED,
    LIMITED,
    OUT_OF_TURNS,
    Agent,
    Entry,
    Options,
    Report,
    account_failure,
    find_flag,
    flag,
    hosts_of,
)
from harness.agents.entries import of_call, result_entry, start_entry, tool_call
from harness.agents.relaying import (
    PROVIDER_URLS,
    Endpoint,
    RelaySetup,
    parse_headers,
    refuse_if_set,
    require_key,
)
from harness.agents.values import as_count, as_id, total
from harness.model.records import Json

_LIMIT = re.compile(r"quota|rate limit|RESOURCE_EXHAUSTED", re.IGNORECASE)
_POLICIES = Path(__file__).with_name("gemini_policies")
_SYSTEM_SETTINGS = [
    Path("/etc/gemini-cli", name) for name in ("settings.json", "system-defaults.json")
]
# With this check on, gemini will not start in a folder that it is not to trust.
_NO_TRUST_CHECK = '{"security": {"folderTrust": {"enabled": false}}}'
_NOT_TRUSTED = (
    "gemini will not start in a folder that it does not trust; set trust_workspace = true, or "
    "set security.folderTrust.enabled to false in its settings.json"
)


class Gemini(Agent):
    program = "gemini"
    flags = frozenset({"model", "auto_accept"})
    api_keys = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    nesting_markers = ("GEMINI_CLI", "GEMINI_CLI_IN_SHELL")
    permission_flags = ("--approval-mode", "--yolo", "-y")
    credential_prefixes = ("GEMINI_",)
    support_files = _POLICIES
    can_relay = True
    can_resume = True

    def one_shot(self, options: Options, prompt: str | None) -> list[str]:
        return [
            *(self.program, "--output-format", "stream-json"),
            *flag("--model", options.model),
            *_permission_flags(options),
            *flag("--resume", options.resume),
            *options.args,
            # Joined by "=", so that a prompt may start with a dash.
            *([] if prompt is None else [f"--prompt={prompt}"]),
        ]

    def environment(self, options: Options, env: Mapping[str, str]) -> dict[str, str]:
        return {"GEMINI_RESTRICTED_MODE": "true"} if options.trust is False else {}

    def sandbox_setup(self, options: Options) -> list[str] | None:
        write = f"mkdir -p ~/.gemini && echo '{_NO_TRUST_CHECK}' > ~/.gemini/settings.json"
        return None if options.trust else ["sh", "-c", write]

    def is_own_credential(self, name: str, env: Mapping[str, str]) -> bool:
        uses_cloud = env.get("GOOGLE_GENAI_USE_VERTEXAI") or env.get("GOOGLE_GENAI_USE_GCA")
        is_cloud_credential = bool(uses_cloud) and name.startswith("GOOGLE_")
        return is_cloud_credential or super().is_own_credential(name, env)

    def api_hosts(self, env: Mapping[str, str]) -> list[str]:
        return hosts_of(env.get("GOOGLE_GEMINI_BASE_URL"), "generativelanguage.googleapis.com")

    def relay_setup(self, env: Mapping[str, str], options: Options, relay: str) -> RelaySetup:
        refuse_if_set(env, "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA")
        require_key(env, "GEMINI_API_KEY")
        url = env.get("GOOGLE_GEMINI_BASE_URL") or PROVIDER_URLS["google"]
        headers = parse_headers(env.get("GEMINI_CLI_CUSTOM_HEADERS", ""), r",(?=\s*[\w-]+\s*:)")
        return RelaySetup(
            [Endpoint("google", url, self.api_keys, headers)],
            env={
                "GOOGLE_GEMINI_BASE_URL": f"{relay}/google",
                "GEMINI_CLI_CUSTOM_HEADERS": "",
                # With another address it must be told to use its key. A relaunch would forget that.
                "GEMINI_CLI_AUTH_OVERRIDE": "gemini-api-key",
                "GEMINI_CLI_NO_RELAUNCH": "true",
            },
        )

    def observe(self, message: Json, report: Report) -> None:
        match message:
            case {"type": "init"}:
                report.session_id = as_id(message.get("session_id"))
            case {"type": "message", "role": "assistant", "content": str(text)}:
                report.add_to_answer(text)
            case {"type": "tool_use"}:
                report.answer = None
            case {"type": "tool_result", "error": dict(error)} if _is_denial(error):
                report.denials = total(report.denials, 1)
            case {"type": "result"}:
                report.conclude(_failure(message))
                if isinstance(stats := message.get("stats"), dict):
                    report.input_tokens = as_count(stats.get("input_tokens"))
                    report.output_tokens = as_count(stats.get("output_tokens"))

    def observe_text(self, line: str, report: Report) -> None:
        if report.session_id:
            return
        if line.startswith("Error resuming session:"):
            report.session_lost = True
        elif "not running in a trusted directory" in line:
            report.failure = _NOT_TRUSTED

    def describe(self, message: Json) -> list[Entry] | None:
        call = message.get("tool_id")
        match message:
            case {"type": "init"}:
                return [start_entry(message.get("model"))]
            case {"type": "message", "role": "user"}:
                return []
            case {"type": "message", "content": str(text)}:
                return [Entry("message", text, fragment=message.get("delta") is True)]
            case {"type": "tool_use", "tool_name": str(name), "parameters": dict(arguments)}:
                return of_call(call, *tool_call(name, arguments))
            case {"type": "tool_result", "error": {"message": str(text)}}:
                return of_call(call, Entry("error", text))
            case {"type": "tool_result"}:
                output = str(message.get("output") or message.get("status"))
                return of_call(call, Entry("output", output))
            case {"type": "error", "message": str(text)}:
                return [Entry("note" if message.get("severity") == "warning" else "error", text)]
            case {"type": "result", "error": {"message": str(text)}}:
                return [result_entry(self.report_of(message), text)]
            case {"type": "result"}:
                return [result_entry(self.report_of(message))]
        return None


def _permission_flags(options: Options) -> list[str]:
    if options.accepts_all and options.trust is not False:
        return ["--approval-mode", "yolo", "--skip-trust"]
    flags = flag("--skip-trust", options.trust)
    if _has_policy_paths(options):
        return flags
    if options.accepts_all:  # in a folder that it does not trust, it drops the yolo mode
        return flags + _policy_flags("all_tools.toml", options)
    return flags + (_policy_flags("event.toml", options) if options.has_triggers else [])


def _policy_flags(name: str, options: Options) -> list[str]:
    """The flag replaces the user's folder of policies, so that is named again."""
    usual = [] if find_flag(options.args, "--policy") else ["--policy=~/.gemini/policies"]
    return [*usual, f"--policy={_POLICIES / name}"]


def _has_policy_paths(options: Options) -> bool:
    """The flag would replace that setting too, and so drop the operator's own rules."""
    own = (Path(folder, ".gemini/settings.json") for folder in options.settings_folders)
    for path in (*own, *_SYSTEM_SETTINGS):
        with suppress(OSError):
            if path.is_file() and b'"policyPaths"' in path.read_bytes():
                return True
    return False


def _is_denial(error: Json) -> bool:
    # A headless gemini leaves out the tools that would need approval, so those are not found.
    if error.get("type") in ("policy_violation", "tool_not_registered"):
        return True
    return str(error.get("message")).startswith("Path not in workspace")


def _failure(result: Json) -> str | None:
    match result:
        case {"status": "success"}:
            return None
        case {"error": {"type": "FatalTurnLimitedError"}}:
            return OUT_OF_TURNS
        case {"error": {"message": str(text)}} if text.startswith("[API"):
            return account_failure(None, text) or (LIMITED if _LIMIT.search(text) else FAILED)
    return FAILED
