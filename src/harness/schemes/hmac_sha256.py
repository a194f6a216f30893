"""The body's HMAC in a header that the operator names."""

import base64

from harness.model.refusals import Refusal
from harness.schemes.base import NAMING_KEYS, Delivery, Scheme, compare, digest

_LENGTHS = {"hex": 64, "base64": 44}
_KNOWN_SENDERS = {
    "X-Hub-Signature": ', signature_prefix = "sha256="',
    "Sentry-Hook-Signature": "",
    "Linear-Signature": "",
    "X-Shopify-Hmac-SHA256": ', signature_encoding = "base64"',
}


class BodyHmac(Scheme):
    def check(self, key: bytes, value: bytes, delivery: Delivery, now: float) -> Refusal | None:
        prefix = self.signature_prefix.encode()
        signature = value[len(prefix) :]
        if not value.startswith(prefix) or len(signature) != _LENGTHS[self.signature_encoding]:
            return Refusal.MALFORMED_HEADER
        if self.signature_encoding == "hex":
            signature = signature.lower()
        return compare(self._signature(key, delivery.body), [signature])

    def sign(self, key: bytes, body: bytes, delivery_id: str, now: float) -> dict[str, str]:
        signature = self._signature(key, body).decode()
        return {str(self.signature_header): self.signature_prefix + signature}

    def _signature(self, key: bytes, signed: bytes) -> bytes:
        mac = digest(key, signed)
        return mac.hex().encode() if self.signature_encoding == "hex" else base64.b64encode(mac)


class AnyHeader(BodyHmac):
    def suggested_by(self, delivery: Delivery) -> str | None:
        for header, more in _KNOWN_SENDERS.items():
            if delivery.header(header):
                return f'verify = "{self.name}", signature_header = "{header}"{more}'
        return None


SCHEME = AnyHeader(
    name="hmac-sha256",
    setup="POST to the URL with the body's HMAC-SHA256 in the signature header",
    keys=("signature_header", "signature_prefix", "signature_encoding", *NAMING_KEYS),
    required_keys=("signature_header",),
)
