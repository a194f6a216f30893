"""Why a request failed verification, and what to do about it."""

from collections.abc import Iterator, Mapping
from enum import StrEnum


class Refusal(StrEnum):
    MISSING_HEADER = "missing_header"
    OTHER_SCHEME = "other_scheme"
    MALFORMED_HEADER = "malformed_header"
    BAD_SIGNATURE = "bad_signature"
    STALE_TIMESTAMP = "timestamp_out_of_tolerance"


REFUSAL_HINTS = {
    Refusal.MISSING_HEADER: "no signature header: enter the secret in the sender's settings",
    Refusal.OTHER_SCHEME: "another scheme's header: set verify to what this sender uses",
    Refusal.MALFORMED_HEADER: "a header in the wrong form: check its prefix and the scheme",
    Refusal.BAD_SIGNATURE: "wrong signature: the secrets differ, or a proxy changed the body",
    Refusal.STALE_TIMESTAMP: "stale timestamp: a clock is over 5 minutes off, or it is a replay",
}


def with_hints(counts: Mapping[str, int]) -> Iterator[tuple[int, str]]:
    """Each count with its hint. For another scheme, the source's own hint says which one."""
    for refusal, count in counts.items():
        if count and refusal != Refusal.OTHER_SCHEME:
            yield count, REFUSAL_HINTS[Refusal(refusal)]
