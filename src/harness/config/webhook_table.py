"""`[webhook.<name>]`, with its secret resolved."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import AfterValidator, PlainValidator, SecretStr, ValidationInfo, field_validator

from harness.config.fields import (
    FilePath,
    HeaderName,
    RateLimit,
    Size,
    is_reference,
    load_context,
    one_of,
)
from harness.config.keys import key, keys_of
from harness.config.raw_table import KeyProblems, keys_in, strings
from harness.config.source_table import FilterKeys, SourceTable
from harness.model.errors import InvalidEvent, suggestion
from harness.model.records import Json
from harness.payloads.envelope import CREDENTIAL_HEADERS, MAX_BODY, Event
from harness.payloads.filters import EVERY_EVENT
from harness.payloads.lookup import parse_path
from harness.schemes import SCHEMES, Scheme
from harness.schemes.base import NAMING_KEYS

HOOKS_PREFIX = "/hooks/"
FLOWS_PREFIX = "/webhooks/flows/"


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
    if "env_file" not in info.data:  # it is invalid, and has its own error
        return SecretStr("")
    secret = load_context(info).expand(value, info.data["env_file"])
    try:
        SCHEMES[info.data.get("verify", "bearer")].key(secret)
    except ValueError as error:
        raise ValueError(f"the value of {value} {error}") from None
    return SecretStr(secret)


DottedPath = Annotated[str, AfterValidator(lambda text: ".".join(parse_path(text)))]


class WebhookTable(FilterKeys, SourceTable):
    """A source that senders post to, at `/hooks/<name>`."""

    verify: Annotated[str, AfterValidator(_known_scheme), one_of(SCHEMES)]
    """How the [sender](sources.md#senders) proves itself. The presets are `"github"`, `"gitea"`,
    `"gitlab"`, `"standard-webhooks"`, `"slack"`, `"stripe"`, `"grafana"` and `"pagerduty"`. The
    general schemes are `"hmac-sha256"`, `"bearer"` and `"url-secret"`."""
    env_file: FilePath
    """The env file that defines the name in `secret`."""
    secret: Annotated[SecretStr, PlainValidator(_secret, json_schema_input_type=str)]
    """Exactly one `${NAME}`. A literal secret is an error."""
    max_body: Size = key("1MiB")
    """The largest body, up to `"25MiB"`."""
    rate_limit: RateLimit = key("60/m")
    """How many events may fire: `<n>/s`, `<n>/m`, `<n>/h`, or `"0"` for no limit."""
    wait_when_busy: bool = False
    """While the listener has 64 requests, a delivery waits up to 5 s before it gets 503."""
    accept_status: Literal[200, 202] | None = key(unset="what the sender expects")
    """The status of a successful answer, `200` or `202`."""

    signature_header: HeaderName | None = key(None, "Scheme")
    """The header with the signature. Required for `"hmac-sha256"`, and allowed for `"grafana"`."""
    signature_prefix: str = key("", "Scheme", example="sha256=")
    """For `"hmac-sha256"`: text before the signature."""
    signature_encoding: Literal["hex", "base64"] = key("hex", "Scheme")
    """For `"hmac-sha256"`: `"hex"` or `"base64"`."""
    timestamp_header: HeaderName | None = key(None, "Scheme")
    """For `"grafana"`: the header with the signed time."""
    event_header: HeaderName | None = key(None, "Scheme")
    """The header that names the event."""
    event_path: DottedPath | None = key(None, "Scheme")
    """In place of `event_header`: a dotted path in the body. Also for `"standard-webhooks"`."""
    delivery_header: HeaderName | None = key(None, "Scheme")
    """The header with a unique ID, by which duplicates are known."""
    delivery_path: DottedPath | None = key(None, "Scheme")
    """In place of `delivery_header`: a dotted path in the body."""

    @field_validator("max_body")
    @classmethod
    def _is_within_max_body(cls, size: int) -> int:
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
        return replace(SCHEMES[self.verify], **{name: getattr(self, name) for name in chosen})

    @property
    def key(self) -> bytes:
        return self.scheme.key(self.secret.get_secret_value())

    def path(self, name: str, secret: str = "<secret>") -> str:
        return (
            f"{FLOWS_PREFIX}{name}/{secret}"
            if SCHEMES[self.verify].secret_in_url
            else HOOKS_PREFIX + name
        )

    def check_event(self, event: Event) -> None:
        schemes = (self.scheme, *SCHEMES.values())
        credentials = {header.lower() for scheme in schemes if (header := scheme.signature_header)}
        credentials -= set(map(str.lower, self.scheme.kept_headers))
        for header in credentials.intersection(map(str.lower, event.detail.get("headers", {}))):
            raise InvalidEvent(f"webhook.headers cannot hold {header}, which is a credential")

    def _auto_subject(self, event: Event) -> str:
        return SCHEMES[self.verify].subject(event)


SCHEME_KEYS = [name for name, found in keys_of(WebhookTable).items() if found.group == "Scheme"]
"""The keys that only some schemes take."""


def webhook_errors(table: Json) -> KeyProblems:
    verify = table.get("verify")
    if not isinstance(verify, str) or not (scheme := SCHEMES.get(verify)):
        return
    for name in keys_in(table, *SCHEME_KEYS):
        if name not in scheme.keys:
            yield name, _why_not_allowed(scheme, name)
    for name in scheme.required_keys:
        if name not in table:
            yield name, f"is required for {verify}"
    for what in ("event", "delivery"):
        if {f"{what}_header", f"{what}_path"} <= table.keys() & scheme.keys:
            yield f"{what}_path", f"cannot go with {what}_header; keep one of them"
    named = scheme.event_header or scheme.event_path or keys_in(table, "event_header", "event_path")
    if "events" in table and not named and EVERY_EVENT not in strings(table["events"]):
        yield "events", f"needs event_header or event_path, as {verify} does not name the event"


def _why_not_allowed(scheme: Scheme, name: str) -> str:
    schemes = " or ".join(f'"{verify}"' for verify, other in SCHEMES.items() if name in other.keys)
    if name in NAMING_KEYS:
        return f"the {scheme.name} preset knows where to find this; remove it"
    return f"{scheme.name} fixes its headers; remove it, or use verify = {schemes}"
