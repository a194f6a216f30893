"""PagerDuty's v3 webhooks."""

from harness.model.refusals import Refusal
from harness.payloads.envelope import Event
from harness.payloads.subjects import text_at, words
from harness.schemes.base import Delivery, Scheme, compare, header_values, hex_digest


class PagerDuty(Scheme):
    def check(self, key: bytes, value: bytes, delivery: Delivery, now: float) -> Refusal | None:
        if not (signatures := header_values(value.lower(), b"v1")):
            return Refusal.MALFORMED_HEADER
        return compare(hex_digest(key, delivery.body), signatures)

    def subject(self, event: Event) -> str:
        number = text_at(event.payload, "event.data.number")
        titles = ("event.data.title", "event.data.incident.summary", "event.data.summary")
        return words(number and f"#{number}", text_at(event.payload, *titles) or event.name)

    def sign(self, key: bytes, body: bytes, delivery_id: str, now: float) -> dict[str, str]:
        return {str(self.signature_header): f"v1={hex_digest(key, body).decode()}"}


SCHEME = PagerDuty(
    name="pagerduty",
    setup='Integrations > Generic Webhooks (v3): "Webhook URL". PagerDuty then shows the secret',
    issues_secret=True,
    signature_header="X-PagerDuty-Signature",
    event_path="event.event_type",
    delivery_header="X-Webhook-Id",
)
