"""Stripe."""

from harness.model.refusals import Refusal
from harness.payloads.envelope import Event
from harness.payloads.subjects import text_at, words
from harness.schemes.base import (
    Delivery,
    Scheme,
    compare,
    header_values,
    hex_digest,
    timestamp_refusal,
)


class Stripe(Scheme):
    def check(self, key: bytes, value: bytes, delivery: Delivery, now: float) -> Refusal | None:
        timestamps, signatures = (header_values(value, b"t"), header_values(value.lower(), b"v1"))
        if len(timestamps) != 1 or not signatures:
            return Refusal.MALFORMED_HEADER
        return timestamp_refusal(timestamps[0], now, past_only=True) or compare(
            hex_digest(key, timestamps[0], b".", delivery.body), signatures
        )

    def subject(self, event: Event) -> str:
        return words(event.name, text_at(event.payload, "data.object.id", "related_object.id"))

    def sign(self, key: bytes, body: bytes, delivery_id: str, now: float) -> dict[str, str]:
        signature = hex_digest(key, b"%d." % now, body).decode()
        return {str(self.signature_header): f"t={int(now)},v1={signature}"}


SCHEME = Stripe(
    name="stripe",
    setup='Developers > Webhooks: "Endpoint URL". Stripe then shows the "Signing secret"',
    issues_secret=True,
    signature_header="Stripe-Signature",
    event_path="type",
    delivery_path="id",
)
