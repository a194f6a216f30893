"""`Authorization: Bearer <secret>`."""

from harness.model.refusals import Refusal
from harness.schemes.base import NAMING_KEYS, Delivery, Scheme, compare


class Bearer(Scheme):
    def check(self, key: bytes, value: bytes, delivery: Delivery, now: float) -> Refusal | None:
        word, _, token = value.partition(b" ")
        if word.lower() != b"bearer":
            return Refusal.MALFORMED_HEADER
        return compare(key, [token.lstrip(b" ")])


SCHEME = Bearer(
    name="bearer",
    setup="POST to the URL with the header Authorization: Bearer <secret>",
    keys=NAMING_KEYS,
    signature_header="Authorization",
    signature_prefix="Bearer ",
)
