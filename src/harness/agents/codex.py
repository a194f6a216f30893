"""Codex: `codex exec --json`."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from harness.agents.base import (
    FAILED,
    LIMITED,
    NO_CREDIT,
    Agent,
    Entry,
    Options,
    Report,
    StartConditions,
    StartProblem,
    account_failure,
    flag,
    hosts_of,
)
from harness.agents.entries import of_call, result_entry, start_entry
from harness.agents.relaying import PROVIDER_URLS, Endpoint, NotRelayed, RelaySetup, require_key
from harness.agents.values import as_count, as_id, lookup, total
from harness.model.records import Json

_LIMIT = re.compile(r"usage limit|rate limit|429 Too Many Requests", re.IGNORECASE)
_OWN_PROVIDER = re.compile(r"(-c|--config=)?(model_provider|openai_base_url)|--oss")
_ANY_FOLDER = "--skip-git-repo-check"
# It reads a folder's own settings only once told to trust it, but its instructions always.
_IGNORE_WORKSPACE = ("-c", "project_doc_max_bytes=0", "-c", "skills.include_instructions=false")
# The sandbox would refuse these calls, and the log would seem to ask for more hosts.
_NO_SIDE_CALLS = ("-c", "features.plugins=false", "-c", "analytics.enabled=false")


class Codex(Agent):
    program = "codex"
    flags = frozenset({"model", "auto_accept"})
    api_keys = ("CODEX_API_KEY", "OPENAI_API_KEY")  # the second is read only if configured
    nesting_markers = (
        "CODEX_THREAD_ID",
        "CODEX_SESSION_ID",
        "CODEX_SANDBOX",
        "CODEX_SANDBOX_NETWORK_DISABLED",
    )
    has_read_mode = True
    permission_flags = (
        *("--sandbox", "-s", "--approve-for-me", "--full-auto", "--yolo"),
        "--dangerously-bypass-approvals-and-sandbox",
    )
    credential_prefixes = ("CODEX_", "OPENAI_")
    can_relay = True
    can_resume = True
    can_resume_in_other_folder = True
    cumulative_fields = frozenset({"input_tokens", "output_tokens"})

    def one_shot(self, options: Options, prompt: str | None) -> list[str]:
        return [
            *(self.program, "exec", "--json"),
            *flag("--model", options.model),
            *flag("--sandbox", options.auto_accept and "workspace-write"),
            *_access_flags(options),
            *(_NO_SIDE_CALLS if options.sandboxed else []),
            *(_IGNORE_WORKSPACE if options.trust is False else []),
            *options.args,
            *(["resume", "--", options.resume] if options.resume else ["--"]),
            "-" if prompt is None else prompt,
        ]

    def schema_flags(self, schema: Json, file: str) -> list[str]:
        return ["--output-schema", file] if _is_strict(schema) else []

    def api_hosts(self, env: Mapping[str, str]) -> list[str]:
        # Both, because newer versions ignore the variable.
        return ["api.openai.com", *hosts_of(env.get("OPENAI_BASE_URL"))]

    def relay_setup(self, env: Mapping[str, str], options: Options, relay: str) -> RelaySetup:
        if any(map(_OWN_PROVIDER.match, options.args)):
            raise NotRelayed("args choose a provider")
        require_key(env, "CODEX_API_KEY")
        url = env.get("OPENAI_BASE_URL") or f"{PROVIDER_URLS['openai']}/v1"
        # A provider of our own, because with the built-in one codex tries WebSockets.
        provider = f'{{name="harness",base_url="{relay}/openai",env_key="CODEX_API_KEY"}}'
        return RelaySetup(
            [Endpoint("openai", url, self.api_keys)],
            env={"OPENAI_BASE_URL": f"{relay}/openai"},
            args=["-c", 'model_provider="harness"', "-c", f"model_providers.harness={provider}"],
            refusal_status=400,
        )

    def start_problems(self, conditions: StartConditions) -> Iterator[StartProblem]:
        skips_check = conditions.access or _ANY_FOLDER in conditions.args
        if conditions.one_shot and not conditions.in_repository and not skips_check:
            message = "codex refuses to run outside a git repository"
            fix = 'point workdir at one, or add "--skip-git-repo-check" to args'
            yield StartProblem("not_a_repository", message, fix)

    def observe(self, message: Json, report: Report) -> None:
        # An "error" message is not a failure: codex prints one for each retry.
        match message:
            case {"type": "thread.started", "thread_id": thread_id}:
                report.session_id = as_id(thread_id)
            case {"type": "item.completed", "item": item} if _was_denied(item):
                report.denials = total(report.denials, 1)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                report.answer = text
            case {"type": "turn.completed"}:
                report.conclude(None)
                report.turns = total(report.turns, 1)
                report.input_tokens = as_count(lookup(message, "usage", "input_tokens"))
                report.output_tokens = as_count(lookup(message, "usage", "output_tokens"))
            case {"type": "turn.failed"}:
                report.conclude(_failure(str(message.get("error"))))
                report.turns = total(report.turns, 1)

    def observe_text(self, line: str, report: Report) -> None:
        if report.session_id is None and "no rollout found for thread id" in line:
            report.session_lost = True

    def describe(self, message: Json) -> list[Entry] | None:
        match message:
            case {"type": "thread.started"}:
                return [start_entry()]
            case {"type": "turn.started"}:
                return []
            case {"type": "turn.completed" | "turn.failed"}:
                report = self.report_of(message)
                report.turns = None  # always one, however many times the model was called
                return [result_entry(report, lookup(message, "error", "message"))]
            case {"type": "error", "message": str(text)}:
                return [Entry("error", text)]
            case {
                "type": "item.started" | "item.updated" | "item.completed" as stage,
                "item": item,
            }:
                return _item(item, done=stage == "item.completed")
        return None


def _access_flags(options: Options) -> list[str]:
    if options.access is None:
        return []
    if options.access == "read":
        # A rule that allows a command would also let it out of codex's sandbox.
        flags = ["--sandbox", "read-only", "--ignore-rules"]
    else:
        # Inside ours, its own would only keep it from the listed hosts and from `.git`.
        flags = ["--sandbox", "danger-full-access" if options.sandboxed else "workspace-write"]
    return [name for name in (*flags, _ANY_FOLDER) if name not in options.args]


def _failure(error: str) -> str:
    if "Quota exceeded. Check your plan and billing" in error:  # its words for insufficient_quota
        return NO_CREDIT
    return LIMITED if _LIMIT.search(error) else account_failure(None, error) or FAILED


def _was_denied(item: Any) -> bool:
    """With nobody to approve them, codex reports a refused command or edit as merely failed."""
    match item:
        case {"type": "command_execution", "status": "failed", "exit_code": None}:
            return True
        case {"type": "file_change", "status": "failed"} | {"status": "declined"}:
            return True
    return False


def _item(item: Any, *, done: bool) -> list[Entry] | None:
    match item:
        case {"type": "agent_message", "text": str(text)}:
            return [Entry("message", text)] if done else []
        case {"type": "reasoning", "text": str(text)}:
            return [Entry("thought", text)] if done else []
        case {"type": "command_execution", "command": str(command)}:
            entry = _command_result(item, command) if done else Entry("tool", command)
            return of_call(item.get("id"), entry)
        case {"type": "mcp_tool_call", "server": str(server), "tool": str(tool)}:
            if done:
                failed = item.get("status") == "failed"
                entry = Entry("error" if failed else "output", f"{tool} {item.get('status')}")
            else:
                entry = Entry("tool", f"{server}.{tool} {json.dumps(item.get('arguments', {}))}")
            return of_call(item.get("id"), entry)
        case {"type": "file_change", "changes": list(changes)}:
            files = ", ".join(f"{lookup(c, 'kind')} {lookup(c, 'path')}" for c in changes)
            if _was_denied(item):
                return [Entry("error", f"denied: {files}")]
            return [Entry("tool", files)] if done else []
        case {"type": "web_search", "query": str(query)}:
            return [Entry("tool", f"search {query}")] if done else []
        case {"type": "todo_list", "items": list(items)}:
            steps = (step for step in items if isinstance(step, dict))
            lines = (f"[{'x' if s.get('completed') else ' '}] {s.get('text')}" for s in steps)
            return [Entry("note", "\n".join(lines))]
        case {"type": "error", "message": str(text)}:  # an error item is only a warning
            return [Entry("note", text)]
    return None


def _command_result(item: Json, command: str) -> Entry:
    output = str(item.get("aggregated_output") or "")
    if _was_denied(item):
        return Entry("error", f"denied: {command}")
    if item.get("exit_code"):
        return Entry("error", f"exit {item['exit_code']}\n{output}")
    return Entry("output", output)


def _is_strict(value: Any) -> bool:
    """OpenAI wants each object closed, with all of its properties required."""
    if isinstance(value, list):
        return all(map(_is_strict, value))
    if not isinstance(value, dict):
        return True
    kind = value.get("type")
    if kind == "object" or (isinstance(kind, list) and "object" in kind):
        all_required = set(value.get("properties", ())) == set(value.get("required", ()))
        if not all_required or value.get("additionalProperties") is not False:
            return False
    return all(map(_is_strict, value.values()))
