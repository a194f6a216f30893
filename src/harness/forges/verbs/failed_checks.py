"""What an agent is told about a commit's failed checks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from harness.forges.api.checks import Checks, Job
from harness.forges.errors import ForgeError, TryLater
from harness.forges.review.text import code_block
from harness.forges.targets import CommitTarget
from harness.model.text import one_line, plural, safe_output

MAX_CHECKS, MAX_SUMMARY = 30, 2000
MAX_LOGS, MAX_LOG = 5, 30_000
MAX_LINE = 1000

# Colours, the time before each line, and GitLab's marks for folding.
_NOISE = re.compile(
    r"\x1b\[[0-9;:]*m|^\d{4}-\d\d-\d\dT[\d:.]+Z |section_(start|end):\d+:\S*", re.MULTILINE
)
_GITHUB_ERROR = b"##[error]"


def describe_failures(checks: Checks, target: CommitTarget) -> tuple[str, list[str]]:
    """Markdown, with CI's text in code blocks, and the reasons for any log that it lacks."""
    if not (failed := checks.failed(target)):
        return "", []
    parts = ["## Failed checks"]
    for check in failed[:MAX_CHECKS]:
        parts.append(code_block(f"{one_line(check.name, MAX_LINE)}\n{check.summary[:MAX_SUMMARY]}"))
    if len(failed) > MAX_CHECKS:
        parts.append(f"Left out: {plural(len(failed) - MAX_CHECKS, 'more check')}.")

    jobs: list[Job] = []
    problems: list[str] = []
    with _noted(problems):
        jobs = checks.failed_jobs(target)
    parts.append("## The logs of failed jobs" if jobs else "The forge gave no logs for these.")
    for job in jobs[:MAX_LOGS]:
        log = "[The forge gave no log for this one.]"
        with _noted(problems):
            log = log_excerpt(checks.log(target.repo, job))
        parts.append(code_block(f"{one_line(job.name, MAX_LINE)}\n\n{log}"))
    if len(jobs) > MAX_LOGS:
        parts.append(f"Left out: the logs of {plural(len(jobs) - MAX_LOGS, 'more job')}.")
    return "".join(f"{part}\n\n" for part in parts), problems


@contextmanager
def _noted(problems: list[str]) -> Iterator[None]:
    """An outage is waited for, but the code alone may explain a failure whose log is refused."""
    try:
        yield
    except TryLater:
        raise
    except ForgeError as error:
        problems.append(f"a log is missing: {error}")


def log_excerpt(log: bytes) -> str:
    """The end of a log, as plain text. After GitHub's last error there is only tidying up."""
    if (error_at := log.rfind(_GITHUB_ERROR)) >= 0:
        log = log[:error_at] + log[error_at:].partition(b"\n")[0]
    tail = log[-10 * MAX_LOG :].decode("utf-8-sig", errors="replace")
    # Of a line that was drawn again and again, a terminal shows only the last.
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in tail.split("\n"))
    plain = _NOISE.sub("", safe_output("\n".join(lines)))
    text = "\n".join(line[:MAX_LINE] for line in plain.split("\n"))
    is_cut = len(text) > MAX_LOG or len(log) > 10 * MAX_LOG
    return f"[The start is left out.]\n{text[-MAX_LOG:]}" if is_cut else text
