"""The comments that a review writes.

Each starts with a hidden line, which is all that is read back. No word of the agent's is on it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.forges.errors import ForgeError
from harness.forges.markdown import MARKER, escape_mentions, marker, truncate
from harness.forges.review.findings import Finding, most_severe_first
from harness.forges.review.state import ReviewState
from harness.model.text import one_line, plural

SUMMARY_MARKER = re.compile(rf"{MARKER}(?P<harness>\S+) findings (?P<state>\S+) -->")
THREAD_MARKER = re.compile(rf"{MARKER}\S+ F(?P<number>\d+)(?P<closed> closed)? -->")

MAX_TEXT = 8000
"""The bytes kept of the agent's summary, and of each finding's body and suggestion."""
_SHORTER_TEXTS = (2000, 500, 150, 0)

_CODE_SPAN_OR_MARKUP = re.compile(r"(?P<code>(?<!`)`[^`]+`(?!`))|[\\`<\[\]*_~]")


def summary_text(
    harness: str, state: ReviewState, thread_urls: Mapping[int, str], limit: int
) -> str:
    """Shortens the agent's words until the comment fits in `limit` bytes."""
    for size in (MAX_TEXT, *_SHORTER_TEXTS):
        findings = [_shortened(finding, size) for finding in state.findings]
        short = replace(state, findings=findings, summary=_cut(state.summary, size))
        first_line = marker(f"{harness} findings {short.encode()}")
        text = f"{first_line}\n{_summary(harness, short, thread_urls)}"
        if len(text.encode()) <= limit:
            return text
    if len(first_line) > limit * 0.9:
        raise ForgeError("the pull request has more findings than one comment can hold")
    return truncate(text, limit)


def thread_text(harness: str, finding: Finding, suggestion_label: str | None) -> str:
    """With no label, a suggestion is shown but cannot be applied."""
    details = _details(_shortened(finding, MAX_TEXT), suggestion_label)
    return f"{marker(f'{harness} {finding.id}')}\n{details}"


def closed_thread_text(harness: str, finding: Finding, text: str) -> str:
    first_line, rest = marker(f"{harness} {finding.id} closed"), text.partition("\n")[2]
    return f"{first_line}\n**{_state(finding).capitalize()}.**\n\n{rest}"


def says_closed(thread_text: str) -> bool:
    match = THREAD_MARKER.match(thread_text)
    return bool(match and match["closed"])


def failure_note(run_id: str, commit: str, cause: str) -> str:
    return f"**Run {run_id} could not review {commit[:10]}:** {_inline(cause.rstrip('.'))}."


def announcement_text(harness: str, new: Sequence[Finding], summary_url: str) -> str:
    lines = "\n".join(f"- {_heading(finding)}" for finding in new)
    count = plural(len(new), "new finding")
    first_line = marker(f"{harness} new {new[0].id}")
    return f"{first_line}\n{count}. [The summary]({summary_url}) lists them all.\n\n{lines}"


def code_block(code: str, label: str = "") -> str:
    fence = "`" * max(3, _longest_backticks(code) + 1)
    lines = code if not code or code.endswith("\n") else f"{code}\n"
    return f"{fence}{label}\n{lines}{fence}"


def place(finding: Finding) -> str:
    end = f"-{finding.end_line}" if finding.end_line > finding.line else ""
    return f"{one_line(finding.path)}:{finding.line}{end}"


def _summary(harness: str, state: ReviewState, thread_urls: Mapping[int, str]) -> str:
    # The list comes before the agent's prose, which could otherwise hide it or imitate it.
    parts = [f"**{harness}**: {_headline(state)}", *(f"> {note}" for note in state.notes)]
    findings = sorted(most_severe_first(state.findings), key=lambda f: f.state != "open")
    if findings:
        rows = (_row(finding, thread_urls.get(finding.number)) for finding in findings)
        parts.append(
            "\n".join(["| ID | State | Severity | Where | Finding |", "|---" * 5 + "|", *rows])
        )
    if still_open := [finding for finding in findings if finding.state == "open"]:
        parts.append(f"If a finding is wrong, comment `/dismiss {still_open[0].id}`.")
    if state.summary:
        parts.append(escape_mentions(state.summary))
    parts += [_details(f) for f in still_open if f.body and f.number not in thread_urls]
    return "\n\n".join(parts)


def _headline(state: ReviewState) -> str:
    if state.reviewed is None:
        return "no review yet."
    blocking = len(state.blocking)
    result = f"{plural(blocking, 'finding')} to fix or dismiss" if blocking else "nothing blocking"
    return f"{result}, as of {state.reviewed.commit}."


def _row(finding: Finding, url: str | None) -> str:
    name = f"[{finding.id}]({url})" if url else finding.id
    where, title = _code_span(place(finding)), _inline(finding.title)
    cells = (name, _state(finding), finding.severity, where, title)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _state(finding: Finding) -> str:
    by = f" by {_inline(finding.dismissed_by)}" if finding.dismissed_by else ""
    return f"{finding.state}{by}"


def _heading(finding: Finding) -> str:
    title, where = _inline(finding.title), _code_span(place(finding))
    return f"**{finding.id}, {finding.severity}:** {title} ({where})"


def _details(finding: Finding, suggestion_label: str | None = None) -> str:
    parts = [_heading(finding), escape_mentions(finding.body)]
    if finding.suggestion is not None and _is_safe_in_block(finding.suggestion):
        if suggestion_label is None:
            parts.append("Suggested in place of those lines:")
        parts.append(code_block(finding.suggestion, suggestion_label or ""))
    return "\n\n".join(filter(None, parts))


def _is_safe_in_block(code: str) -> bool:
    """GitLab may take an inner fence for the block's end, and then run a line such as /merge."""
    return "\0" not in code and not ("```" in code and re.search(r"[\r\n]\s*/\w", code))


def _inline(text: str) -> str:
    """One line of plain text, which may have code spans."""
    return escape_mentions(_CODE_SPAN_OR_MARKUP.sub(lambda m: m["code"] or f"\\{m[0]}", text))


def _code_span(text: str) -> str:
    ticks = "`" * (_longest_backticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _shortened(finding: Finding, size: int) -> Finding:
    """Part of a suggestion would break the code, so it is kept whole or dropped."""
    fits = len((finding.suggestion or "").encode()) < size
    suggestion = finding.suggestion if fits else None
    return replace(finding, body=_cut(finding.body, size), suggestion=suggestion)


def _cut(text: str, size: int) -> str:
    return truncate(text, size) if size else ""
