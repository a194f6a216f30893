"""GitLab, with its secret token or its signing token."""

from contextlib import suppress

from harness.model.refusals import Refusal
from harness.schemes import standard_webhooks
from harness.schemes.base import Delivery, Scheme

_SIGNED = standard_webhooks.SCHEME


class GitLab(Scheme):
    def refusal(self, key: bytes, delivery: Delivery, now: float) -> Refusal | None:
        refusal = super().refusal(key, delivery, now)
        if refusal and delivery.header(_SIGNED.signature_header):
            with suppress(ValueError):  # the secret is not a signing token
                return _SIGNED.refusal(_SIGNED.key(key.decode()), delivery, now)
        return refusal

    def repeated_header(self, delivery: Delivery) -> str | None:
        return super().repeated_header(delivery) or _SIGNED.repeated_header(delivery)

    def suggested_by(self, delivery: Delivery) -> str | None:
        if delivery.header(self.event_header) and delivery.header(_SIGNED.signature_header):
            return f'verify = "{self.name}", with the signing token as the secret'
        return super().suggested_by(delivery)

    def retry_id(self, delivery: Delivery) -> bytes:
        # Chained webhooks share one UUID. The two headers are equal, but only the first is signed.
        return delivery.header(_SIGNED.delivery_header) or delivery.header("Idempotency-Key")


SCHEME = GitLab(
    name="gitlab",
    setup='Settings > Webhooks: "URL" and "Secret token"',
    signature_header="X-Gitlab-Token",
    event_header="X-Gitlab-Event",
    delivery_header="X-Gitlab-Event-UUID",
)
