"""Gitea and Forgejo."""

from harness.model.refusals import Refusal
from harness.payloads.forms import form_payload
from harness.schemes.base import Delivery
from harness.schemes.hmac_sha256 import BodyHmac


class Gitea(BodyHmac):
    def check(self, key: bytes, value: bytes, delivery: Delivery, now: float) -> Refusal | None:
        refusal = super().check(key, value, delivery, now)
        if refusal is Refusal.BAD_SIGNATURE:
            # With the form content type, Gitea signs the field and not the form.
            field = form_payload(delivery.text("Content-Type"), delivery.body)
            if field is not None:
                return super().check(key, value, delivery._replace(body=field), now)
        return refusal


SCHEME = Gitea(
    name="gitea",
    setup='Settings > Webhooks > Gitea: "Target URL" and "Secret"',
    signature_header="X-Gitea-Signature",
    event_header="X-Gitea-Event",
    delivery_header="X-Gitea-Delivery",
)
