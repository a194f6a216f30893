"""Claude Code: `claude -p` with `--output-format stream-json`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from time import gmtime, strftime
from typing import Any

from harness.agents.base import (
    BAD_RESULT,
    FAILED,
    LIMITED,
    OUT_OF_TURNS,
    OVER_BUDGET,
    Agent,
    Entry,
    Options,
    Report,
    Role,
    StartConditions,
    StartProblem,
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
from harness.agents.values import as_amount, as_count, as_id, lookup, max_or_none, total
from harness.model.records import Json

_SKIP_PERMISSIONS = "--dangerously-skip-permissions"
_APPEND_PROMPT = "--append-system-prompt"
# claude denies any command with a variable in it, unless a rule matches it letter for letter.
_READ_EVENT = 'cat "$HARNESS_EVENT_FILE"'
_HOW_TO_READ_EVENT = (
    "If an event started this run, it is in the JSON file named by $HARNESS_EVENT_FILE. "
    f"To read it, run exactly this Bash command, with nothing added: {_READ_EVENT}"
)
_OTHER_PLATFORMS = (
    *("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "GATEWAY"),
    *("ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"),
)
_CLOUD_CREDENTIALS = {
    "CLAUDE_CODE_USE_BEDROCK": "AWS_",
    "CLAUDE_CODE_USE_MANTLE": "AWS_",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "AWS_",
    "CLAUDE_CODE_USE_VERTEX": "GOOGLE_",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "GOOGLE_",
    "CLAUDE_CODE_USE_FOUNDRY": "AZURE_",
}
# Bash gets no rule, so it runs only what claude knows to be harmless, such as `git diff`. No
# settings are read, as even the user's own could allow more.
_READ_ONLY = (
    *("--tools", "Read,Grep,Glob,Bash", "--permission-mode", "dontAsk"),
    *("--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands"),
)
_GIT_RULE = re.compile(r"Bash\(git\b[^)]*\*[^)]*\)")
_GRANT_PAST_READING = re.compile(r"\b(Bash|Edit|Write)\b")
_FAILURES = {
    "error_max_turns": OUT_OF_TURNS,
    "error_max_budget_usd": OVER_BUDGET,
    "error_max_structured_output_retries": BAD_RESULT,
}
_INPUT_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_MODEL_INPUT_TOKENS = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")
# Progress updates, which a transcript leaves out.
_PROGRESS = (
    *("background_tasks_changed", "task_progress", "task_updated", "tool_progress"),
    *("hook_started", "hook_progress", "keep_alive", "session_state_changed", "status"),
    *("thinking_tokens", "vcs_state_changed"),
)
_MAX_TIMESTAMP = 32_503_680_000


class Claude(Agent):
    program = "claude"
    flags = frozenset({"model", "auto_accept", "max_turns", "max_cost_per_run"})
    api_keys = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    nesting_markers = (
        *("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_CHILD_SESSION"),
        *("CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN"),
    )
    has_read_mode = True
    permission_flags = (_SKIP_PERMISSIONS, "--permission-mode")
    credential_prefixes = ("ANTHROPIC_", "CLAUDE_")
    reports_cost = True
    can_relay = True
    can_resume = True
    can_resume_in_other_folder = True
    cumulative_fields = frozenset({"cost_usd", "input_tokens", "output_tokens"})

    def one_shot(self, options: Options, prompt: str | None) -> list[str]:
        return [
            *(self.program, "-p", "--output-format", "stream-json", "--verbose"),
            *flag("--model", options.model),
            *flag(_SKIP_PERMISSIONS, options.auto_accept),
            *_access_flags(options),
            *flag("--max-turns", options.max_turns),
            *flag("--max-budget-usd", options.max_cost),
            *flag("--resume", options.resume),
            *options.args,
            *(_event_flags(options.args) if options.has_triggers else []),
            *([] if prompt is None else ["--", prompt]),
        ]

    def environment(self, options: Options, env: Mapping[str, str]) -> dict[str, str]:
        # An `@path` in the prompt would attach that file, whatever the permissions say.
        return {"CLAUDE_CODE_DISABLE_FILE_MENTIONS": "1"} if options.access else {}

    def schema_flags(self, schema: Json, file: str) -> list[str]:
        # It refuses most drafts by name.
        unnamed = {key: value for key, value in schema.items() if key != "$schema"}
        return ["--json-schema", json.dumps(unnamed)]

    def access_problem(self, options: Options) -> str | None:
        if options.access == "read":
            if options.trust:
                return "with trust_workspace, claude would run the workspace's hooks; remove one"
            if overruling := find_flag(options.args, "--tools", "--setting-sources"):
                return f"{overruling} in args would overrule it; remove one of them"
            if granted := _GRANT_PAST_READING.search(_allowed_tools(options.args)):
                return f"args allow {granted[0]}, which can write; git diff and log need no rule"
        return super().access_problem(options)

    def is_own_credential(self, name: str, env: Mapping[str, str]) -> bool:
        clouds = tuple(prefix for switch, prefix in _CLOUD_CREDENTIALS.items() if env.get(switch))
        return name.startswith(clouds) or super().is_own_credential(name, env)

    def api_hosts(self, env: Mapping[str, str]) -> list[str]:
        return hosts_of(env.get("ANTHROPIC_BASE_URL"), "api.anthropic.com")

    def relay_setup(self, env: Mapping[str, str], options: Options, relay: str) -> RelaySetup:
        keys = (*self.api_keys, "CLAUDE_CODE_OAUTH_TOKEN")
        refuse_if_set(env, *(f"CLAUDE_CODE_USE_{name}" for name in _OTHER_PLATFORMS))
        refuse_if_set(env, "CLAUDE_CODE_CLIENT_CERT")
        require_key(env, *keys)
        url = env.get("ANTHROPIC_BASE_URL") or PROVIDER_URLS["anthropic"]
        headers = parse_headers(env.get("ANTHROPIC_CUSTOM_HEADERS", ""), separator="\n")
        return RelaySetup(
            [Endpoint("anthropic", url, keys, headers)],
            env={
                "ANTHROPIC_BASE_URL": f"{relay}/anthropic",
                "ANTHROPIC_CUSTOM_HEADERS": "",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            },
            # WebFetch would first ask Anthropic's host, which the sandbox no longer reaches.
            args=["--settings", '{"skipWebFetchPreflight":true}'],
        )

    def start_problems(self, conditions: StartConditions) -> Iterator[StartProblem]:
        if conditions.as_root and (conditions.auto_accept or _SKIP_PERMISSIONS in conditions.args):
            fix = "run the daemon as another user, or use access in its place"
            yield StartProblem("auto_accept_as_root", "claude refuses auto_accept as root", fix)
        if rule := _GIT_RULE.search(_allowed_tools(conditions.args)):
            message = f"the rule {rule[0]} lets git write any file, through --output, and run code"
            fix = 'use access = "read", which allows git diff, log and show without that'
            yield StartProblem("git_rule", message, fix, "warning")

    def observe(self, message: Json, report: Report) -> None:
        match message:
            case {"type": "system", "subtype": "init"}:
                # Printed again after a result, if a background task ends and the model goes on.
                report.reopen()
                report.session_id = as_id(message.get("session_id"))
            case {"type": "system", "subtype": "task_started"}:
                report.open_tasks += 1
            case {"type": "system", "subtype": "task_notification"}:
                report.open_tasks = max(0, report.open_tasks - 1)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                rejected = limit.get("status") == "rejected"
                report.resets_at = as_amount(limit.get("resetsAt")) if rejected else None
            case {"type": "result"}:
                _observe_result(message, report)

    def describe(self, message: Json) -> list[Entry] | None:
        match message:
            case {"type": "system", "subtype": name} | {"type": name} if name in _PROGRESS:
                return []
            case {"type": "system"}:
                return _notice(message)
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                return _limit_notice(limit)
            case {"type": "assistant" | "user", "message": {"content": str(text)}}:
                return [Entry(_text_role(message), text)]
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                described = [_block(block, _text_role(message)) for block in blocks]
                return list(chain.from_iterable(described)) if all(described) else None
            case {"type": "result", "errors": list(errors)}:
                return [result_entry(self.report_of(message), *errors)]
            case {"type": "result"}:
                return [result_entry(self.report_of(message))]
        return None


def _access_flags(options: Options) -> list[str]:
    if options.access == "read":
        return list(_READ_ONLY)
    flags = []
    if options.access == "edit" and options.sandboxed:
        flags += [_SKIP_PERMISSIONS]
    elif options.access == "edit":
        flags += ["--allowedTools", "Bash", "--permission-mode", "acceptEdits"]
    if options.trust is False:
        flags += ["--setting-sources", "user", "--strict-mcp-config"]
    return flags


def _allowed_tools(args: Sequence[str]) -> str:
    """The values of every --allowedTools, which takes all arguments up to the next flag."""
    values, name = [], ""
    for argument in args:
        value = argument
        if argument.startswith("-"):
            name, _, value = argument.partition("=")
        if name in ("--allowedTools", "--allowed-tools"):
            values.append(value)
    return " ".join(values)


def _event_flags(args: Sequence[str]) -> list[str]:
    """Let claude read its event and nothing more, and tell it how."""
    # claude keeps only the last appended prompt, so this one repeats the operator's.
    appended = filter(None, [_last_value(args, _APPEND_PROMPT), _HOW_TO_READ_EVENT])
    return ["--allowedTools", f"Bash({_READ_EVENT})", _APPEND_PROMPT, "\n\n".join(appended)]


def _last_value(args: Sequence[str], option: str) -> str | None:
    value = None
    for previous, argument in pairwise(["", *args]):
        if previous == option:
            value = argument
        elif argument.startswith(f"{option}="):
            value = argument.removeprefix(f"{option}=")
    return value


def _observe_result(result: Json, report: Report) -> None:
    """A run can print several results, and an error's may be all zeros, so keep the largest."""
    report.conclude(_failure(result))
    read, written = _tokens(result)
    report.cost_usd = max_or_none(report.cost_usd, as_amount(result.get("total_cost_usd")))
    report.input_tokens = max_or_none(report.input_tokens, read)
    report.output_tokens = max_or_none(report.output_tokens, written)
    report.turns = total(report.turns, result.get("num_turns"))
    if isinstance(denials := result.get("permission_denials"), list):
        report.denials = total(report.denials, len(denials))
    if not report.failure and isinstance(answer := result.get("result"), str):
        report.answer = answer or report.answer
    report.session_lost = "No conversation found" in str(result.get("errors"))
    if "session_id" in result and not report.session_lost:
        report.session_id = as_id(result["session_id"])


def _tokens(result: Json) -> tuple[int | None, int | None]:
    """Input and output tokens. `modelUsage` is preferred, as `usage` leaves out subagents."""
    if isinstance(models := result.get("modelUsage"), dict):
        read = (lookup(used, part) for used in models.values() for part in _MODEL_INPUT_TOKENS)
        return total(*read), total(*(lookup(used, "outputTokens") for used in models.values()))
    read = (lookup(result, "usage", part) for part in _INPUT_TOKENS)
    return total(*read), as_count(lookup(result, "usage", "output_tokens"))


def _failure(result: Json) -> str | None:
    # A failed API call has the subtype "success", so neither field is enough alone.
    subtype = str(result.get("subtype"))
    if result.get("is_error") is not True and not subtype.startswith("error"):
        return None
    if (status := result.get("api_error_status")) == 429:
        return LIMITED
    return _FAILURES.get(subtype) or account_failure(status, result.get("result")) or FAILED


def _notice(message: Json) -> list[Entry] | None:
    match message:
        case {"subtype": "init"}:
            return [start_entry(message.get("model"))]
        case {"subtype": "api_retry", "attempt": int(attempt)}:
            text = f"the API call failed; retry {attempt}"
        case {"subtype": "permission_denied", "tool_name": str(tool)}:
            text = f"{tool} was denied"
        case {"subtype": "task_started", "description": str(task)}:
            text = f"task started: {task}"
        case {"subtype": "task_notification", "status": str(status), "summary": str(summary)}:
            text = f"task {status}: " + summary.partition("\n")[0]
        case {"subtype": "hook_response", "hook_name": str(hook)}:
            text = f"hook {hook}: {message.get('outcome', 'done')}"
        case {"subtype": "compact_boundary"}:
            text = "the conversation was compacted"
        case {"content": str(content)}:
            text = content
        case _:
            return None
    return [Entry("note", text)]


def _limit_notice(limit: Json) -> list[Entry]:
    if (status := limit.get("status")) not in ("rejected", "allowed_warning"):
        return []
    name = str(limit.get("rateLimitType") or "usage").replace("_", " ")
    text = f"{'reached' if status == 'rejected' else 'close to'} the {name} limit"
    if (resets_at := as_amount(limit.get("resetsAt"))) and resets_at < _MAX_TIMESTAMP:
        text += strftime(", which resets at %Y-%m-%d %H:%M UTC", gmtime(resets_at))
    return [Entry("note", text)]


def _text_role(message: Json) -> Role:
    """A subagent's text is shown as output, so that the last message is the final answer."""
    from_main_agent = message["type"] == "assistant" and not message.get("parent_tool_use_id")
    return "message" if from_main_agent else "output"


def _block(block: Any, text_role: Role) -> list[Entry]:
    match block:
        case {"type": "text", "text": str(text)}:
            return [Entry(text_role, text)]
        case {"type": "thinking", "thinking": str(text)}:
            return [Entry("thought", text)]
        case {"type": "tool_use", "name": str(name), "input": dict(arguments)}:
            return of_call(block.get("id"), *tool_call(name, arguments))
        case {"type": "tool_result"}:
            role: Role = "error" if block.get("is_error") else "output"
            return of_call(block.get("tool_use_id"), Entry(role, _text(block.get("content"))))
    return []


def _text(content: Any) -> str:
    match content:
        case str(text) | {"text": str(text)}:
            return text
        case list(parts):
            return "\n".join(_text(part) for part in parts)
        case {"type": str(kind)}:
            return f"({kind})"
    return ""
