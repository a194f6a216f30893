"""The secret as the last part of the path, for senders that can set no header."""

from harness.model.refusals import Refusal
from harness.schemes.base import NAMING_KEYS, Delivery, Scheme, compare

MIN_LENGTH = 32


class UrlSecret(Scheme):
    def key(self, secret: str) -> bytes:
        if len(secret) < MIN_LENGTH:
            raise ValueError(f"must have at least {MIN_LENGTH} characters to stand in a URL")
        return secret.encode()

    def refusal(self, key: bytes, delivery: Delivery, now: float) -> Refusal | None:
        return compare(key, [delivery.url_secret])

    def sign(self, key: bytes, body: bytes, delivery_id: str, now: float) -> dict[str, str]:
        return {}


SCHEME = UrlSecret(
    name="url-secret",
    setup="POST to the URL, with the secret in place of <secret>",
    keys=NAMING_KEYS,
    secret_in_url=True,
)
