"""The Standard Webhooks specification, under its own header names or Svix's."""

import base64
import re
import secrets
from contextlib import suppress
from dataclasses import replace

from harness.model.refusals import Refusal
from harness.schemes.base import Delivery, Scheme, compare, digest, timestamp_refusal

_MESSAGE_ID = re.compile(rb"[!-~]{1,256}")
_SVIX_SIGNATURE = "svix-signature"


class StandardWebhooks(Scheme):
    def key(self, secret: str) -> bytes:
        with suppress(ValueError):
            key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
            if secret.startswith("whsec_") and 24 <= len(key) <= 64:
                return key
        raise ValueError("must be whsec_ followed by the padded base64 of 24 to 64 bytes")

    def new_secret(self) -> str:
        return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()

    def variant(self, delivery: Delivery) -> Scheme:
        if delivery.header(self.signature_header) or not delivery.header(_SVIX_SIGNATURE):
            return self
        return replace(
            self,
            signature_header=_SVIX_SIGNATURE,
            timestamp_header="svix-timestamp",
            delivery_header="svix-id",
        )

    def check(self, key: bytes, value: bytes, delivery: Delivery, now: float) -> Refusal | None:
        message_id = delivery.header(self.delivery_header)
        timestamp = delivery.header(self.timestamp_header)
        if not message_id or not timestamp:
            return Refusal.MISSING_HEADER
        if not _MESSAGE_ID.fullmatch(message_id):
            return Refusal.MALFORMED_HEADER
        return timestamp_refusal(timestamp, now) or compare(
            digest(key, message_id, b".", timestamp, b".", delivery.body), _signatures(value)
        )

    def sign(self, key: bytes, body: bytes, delivery_id: str, now: float) -> dict[str, str]:
        timestamp = str(int(now))
        signature = base64.b64encode(digest(key, f"{delivery_id}.{timestamp}.".encode(), body))
        return {"webhook-timestamp": timestamp, "webhook-signature": f"v1,{signature.decode()}"}


def _signatures(value: bytes) -> list[bytes]:
    signatures = []
    for entry in value.split(b" "):
        if entry.startswith(b"v1,"):
            with suppress(ValueError):  # an entry that does not decode is skipped
                signatures.append(base64.b64decode(entry[3:], validate=True))
    return signatures


SCHEME = StandardWebhooks(
    name="standard-webhooks",
    setup="the endpoint's URL and its signing secret",
    keys=("event_path",),
    signature_header="webhook-signature",
    timestamp_header="webhook-timestamp",
    event_path="type",
    delivery_header="webhook-id",
)
