"""What an agent is told about a pull request."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from harness.forges.api.pull_requests import PullRequest
from harness.forges.git.diff import Diff, FileDiff, read_files
from harness.forges.review.conversation import Conversation
from harness.forges.review.findings import Finding
from harness.forges.review.state import MAX_DIFF
from harness.forges.review.text import code_block, place
from harness.forges.review.visible import visible_text, without_invisible
from harness.model.text import one_line, plural

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "REVIEW.md")
MAX_INSTRUCTIONS = 60_000
MAX_DESCRIPTION = 16_000
MAX_FILES = 1000
MAX_REPLIES = 50
MAX_REPLY = 2000


def describe(
    pull_request: PullRequest,
    conversation: Conversation,
    diff: Diff,
    harness: str,
    *,
    with_diff: bool,
) -> str:
    """Markdown. Other people's text is in code blocks, which it cannot end."""
    sections = {
        "The project's instructions, from the base branch": instructions(diff),
        "The pull request": _about(pull_request, conversation, diff, harness),
        "Earlier findings": _findings(conversation, harness),
        "Comments from people with write access": _replies(conversation),
        "Changed files": _files(diff),
        "The diff": _patches(diff) if with_diff else (),
    }
    texts = {title: "\n\n".join(parts) for title, parts in sections.items()}
    return "".join(f"## {title}\n\n{text}\n\n" for title, text in texts.items() if text)


def instructions(diff: Diff) -> Iterator[str]:
    """Those at the top, then those of each folder that holds a changed file."""
    folders = {folder for path in diff.paths for folder in PurePosixPath(path).parents}
    ordered = sorted(folders | {PurePosixPath()}, key=lambda folder: (len(folder.parts), folder))
    paths = [str(folder / name) for folder in ordered for name in INSTRUCTION_FILES]
    room, seen = MAX_INSTRUCTIONS, set()
    for path, text in read_files(diff.git, diff.base, paths).items():
        if text not in seen and room > 0:  # one is often a link to another
            yield f"{one_line(path)}:\n\n{code_block(_cut(text, room))}"
            room -= len(text)
            seen.add(text)


def title_and_description(title: str, description: str) -> str:
    """As the page shows them."""
    return f"{without_invisible(title)}\n\n{_cut(visible_text(description), MAX_DESCRIPTION)}"


def _about(
    pull_request: PullRequest, conversation: Conversation, diff: Diff, harness: str
) -> Iterator[str]:
    yield f"{pull_request} is at commit {diff.head}. Its title and description:"
    yield code_block(title_and_description(pull_request.title, pull_request.description))
    if (state := conversation.states.get(harness)) and state.reviewed:
        yield f"The commit last reviewed was {state.reviewed.commit}."


def _findings(conversation: Conversation, harness: str) -> Iterator[str]:
    """A reviewer is told of its own, and any other harness of all."""
    state = conversation.states.get(harness)
    for finding in state.findings if state else conversation.findings:
        yield f"{finding.id} is {finding.state}:\n\n{code_block(_finding(finding))}"


def _finding(finding: Finding) -> str:
    where = f"{place(finding)} in commit {finding.commit[:10]}"
    return f"{finding.severity}, at {where}: {finding.title}\n\n{finding.body}".strip()


def _replies(conversation: Conversation) -> Iterator[str]:
    # What the agent reads, it may repeat in public.
    public = (reply for reply in conversation.replies if not reply.comment.is_internal)
    replies = [reply for reply in public if conversation.may_write(reply.comment.author)]
    ids = {thread.id: f"F{number}" for number, thread in conversation.finding_threads.items()}
    for comment, thread in replies[-MAX_REPLIES:]:
        about = ""
        if thread and thread.id in ids:
            about = f", about {ids[thread.id]}"
        elif thread and thread.path:
            about = f", on {one_line(thread.path)}:{thread.line}"
        yield f"{comment.author.login}{about}:\n\n{code_block(_cut(comment.text, MAX_REPLY))}"


def _files(diff: Diff) -> Iterator[str]:
    lines = [_file(file, diff) for file in diff.files[:MAX_FILES]]
    if len(diff.files) > MAX_FILES:
        lines.append(f"and {plural(len(diff.files) - MAX_FILES, 'more file')}")
    yield code_block("\n".join(lines))


def _file(file: FileDiff, diff: Diff) -> str:
    moved = f", from {one_line(file.old_path)}" if file.old_path != file.path else ""
    left_out = "; generated or a lock file, so left out" if file.path in diff.generated else ""
    return f"{one_line(file.path)} ({file.status}{moved}{left_out})"


def _patches(diff: Diff) -> Iterator[str]:
    room, too_large = MAX_DIFF, []
    for file in diff.to_review:
        if len(file.data) <= room:
            room -= len(file.data)
            yield code_block(file.patch, "diff")
        else:
            too_large.append(one_line(file.path))
    if too_large:
        yield "These did not fit here. Read each with `git diff --text base...HEAD -- FILE`:"
        yield code_block("\n".join(too_large[:MAX_FILES]))


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[The rest is left out.]"
