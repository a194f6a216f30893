"""How a step skips its run or asks to be tried later, and how long it is then waited for."""

from datetime import datetime, timedelta

TRY_LATER = 75
NOTHING_TO_DO = 78

FIRST_WAIT = timedelta(seconds=10)
LONGEST_WAIT = timedelta(minutes=15)
MAX_DEFERRAL = timedelta(days=3)


def next_try(since: datetime, now: datetime, asked: int | None) -> datetime:
    """`since` is when the first try was deferred, and `asked` the step's own wait in seconds."""
    # Waiting ten seconds more than all earlier waits together makes them double.
    wait = min(max(now - since, timedelta()) + FIRST_WAIT, LONGEST_WAIT)
    if asked:
        wait = timedelta(seconds=asked)
    return min(now + wait, since + MAX_DEFERRAL)


def may_defer(since: datetime | None, now: datetime) -> bool:
    return since is None or now < since + MAX_DEFERRAL
