"""`[webhook.<name>]`, with its secret resolved."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import AfterValidator, PlainValidator, SecretStr, ValidationInfo, field_validator

from harness.config.fields import FilePath, HeaderName, RateLimit, Size, is_reference, reading
from harness.config.source_table import FilterKeys, SourceTable
from harness.model.errors import InvalidEvent, suggestion
from harness.model.units import MIB, Rate
from harness.payloads.envelope import CREDENTIAL_HEADERS, MAX_BODY, Event
from harness.payloads.lookup import parse_path
from harness.schemes import SCHEMES, Scheme
from harness.schemes.base import NAMING_KEYS

HOOKS = "/hooks/"
FLOWS = "/webhooks/flows/"
SCHEME_KEYS = (
    *("signature_header", "signature_prefix", "signature_encoding", "timestamp_header"),
    *NAMING_KEYS,
)
"""The keys that only some schemes take."""


def _known_scheme(name: str) -> str:
    if name not in SCHEMES:
        *others, last = map(repr, SCHEMES)
        raise ValueError(f"must be {', '.join(others)} or {last}{suggestion(name, SCHEMES)}")
    return name


def _secret(value: object, info: ValidationInfo) -> SecretStr:
    if not isinstance(value, str) or not is_reference(value):
        raise ValueError(
            'must be exactly one reference, such as "${HOOK_SECRET}", to a variable in env_file; '
            "a literal secret does not belong in this file"
        )
    if "env_file" not in info.data:  # which has an error of its own
        return SecretStr("")
    secret = reading(info).expand(value, info.data["env_file"])
    try:
        SCHEMES[info.data.get("verify", "bearer")].key(secret)
    except ValueError as error:
        raise ValueError(f"the value of {value} {error}") from None
    return SecretStr(secret)


DottedPath = Annotated[str, AfterValidator(lambda text: ".".join(parse_path(text)))]


class WebhookTable(FilterKeys, SourceTable):
    verify: Annotated[str, AfterValidator(_known_scheme)]
    env_file: FilePath
    secret: Annotated[SecretStr, PlainValidator(_secret)]
    signature_header: HeaderName | None = None
    signature_prefix: str = ""
    signature_encoding: Literal["hex", "base64"] = "hex"
    timestamp_header: HeaderName | None = None
    event_header: HeaderName | None = None
    event_path: DottedPath | None = None
    delivery_header: HeaderName | None = None
    delivery_path: DottedPath | None = None
    accept_status: Literal[200, 202] | None = None
    max_body: Size = MIB
    rate_limit: RateLimit = Rate(60, 60)

    @field_validator("max_body")
    @classmethod
    def _within_ceiling(cls, size: int) -> int:
        if not 0 < size <= MAX_BODY:
            raise ValueError('must lie between "1B" and the 25 MiB ceiling, "25MiB"')
        return size

    @field_validator("timestamp_header", "event_header", "delivery_header")
    @classmethod
    def _is_no_credential(cls, header: str, info: ValidationInfo) -> str:
        own = SCHEMES[info.data.get("verify", "bearer")].signature_header
        signature = info.data.get("signature_header") or own or ""
        if header.lower() in (*CREDENTIAL_HEADERS, signature.lower()):
            raise ValueError("cannot name a credential's header, as its value is stored")
        return header

    @property
    def scheme(self) -> Scheme:
        chosen = self.model_fields_set & {*SCHEME_KEYS, "accept_status"}
        return replace(SCHEMES[self.verify], **{key: getattr(self, key) for key in chosen})

    @property
    def key(self) -> bytes:
        return self.scheme.key(self.secret.get_secret_value())

    def path(self, name: str, secret: str = "<secret>") -> str:
        return f"{FLOWS}{name}/{secret}" if SCHEMES[self.verify].secret_in_url else HOOKS + name

    def check_event(self, event: Event) -> None:
        schemes = (self.scheme, *SCHEMES.values())
        proofs = {header.lower() for scheme in schemes if (header := scheme.signature_header)}
        proofs -= set(map(str.lower, self.scheme.kept_headers))
        for header in proofs.intersection(map(str.lower, event.detail.get("headers", {}))):
            raise InvalidEvent(f"webhook.headers cannot hold {header}, which is a credential")

    def _own_subject(self, event: Event) -> str:
        return SCHEMES[self.verify].subject(event)
