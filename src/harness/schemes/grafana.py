"""Grafana's alerts, from a webhook contact point with an HMAC signature."""

from harness.model.refusals import Refusal
from harness.schemes.base import Delivery, timestamp_refusal
from harness.schemes.hmac_sha256 import BodyHmac


class Grafana(BodyHmac):
    def check(self, key: bytes, value: bytes, delivery: Delivery, now: float) -> Refusal | None:
        if self.timestamp_header:
            timestamp = delivery.header(self.timestamp_header)
            if refusal := timestamp_refusal(timestamp, now):
                return refusal
            delivery = delivery._replace(body=timestamp + b":" + delivery.body)
        return super().check(key, value, delivery, now)

    def sign(self, key: bytes, body: bytes, delivery_id: str, now: float) -> dict[str, str]:
        if not self.timestamp_header:
            return super().sign(key, body, delivery_id, now)
        signature = super().sign(key, b"%d:" % now + body, delivery_id, now)
        return signature | {self.timestamp_header: str(int(now))}


SCHEME = Grafana(
    name="grafana",
    setup='Contact points > Webhook: "URL", and "Secret" under HMAC Signature',
    keys=("signature_header", "timestamp_header"),
    signature_header="X-Grafana-Alerting-Signature",
    event_path="status",
)
