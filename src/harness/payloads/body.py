"""Reading a sender's body: decompressing it, and parsing it as JSON or a form."""

import base64
import json
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from harness.payloads import strict_json
from harness.payloads.forms import form_fields
from harness.payloads.lookup import MISSING, media_type

MAX_VALUES = 1_000_000

_JSON_OBJECT = re.compile(r'\s*\{\s*"')
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class BodyTooLarge(Exception):
    pass


class Body(NamedTuple):
    raw: bytes
    payload: Any
    """What filters and templates see: JSON, a form's fields, or else the text."""
    json_text: str | None = None
    """The text, if the body is labelled as JSON and is valid."""
    unreadable: str | None = None
    """Why a body that was meant to have fields has none. It quotes nothing from the body."""

    def stored(self) -> tuple[str, str, Any]:
        """The envelope member that holds this body, its JSON text and its value."""
        if self.json_text is not None:
            # The sender's own text, so that no number is rounded on the way through.
            return "body", self.json_text, self.payload
        try:
            member, text = "body_text", self.raw.decode()
        except UnicodeDecodeError:
            member, text = "body_base64", base64.b64encode(self.raw).decode()
        return member, strict_json.compact(text), text


def unpack_body(content_type: str, raw: bytes, content_encoding: str, limit: int) -> Body:
    """Decompress and read a body. Raises BodyTooLarge if the result is over `limit` bytes."""
    try:
        unpacked = _decompress(raw, content_encoding.strip().lower(), limit)
    except ValueError as error:
        return Body(raw, MISSING, unreadable=str(error))
    body = read_body(content_type, unpacked)
    if body.json_text and len(strict_json.utf8(body.json_text)) > limit:
        raise BodyTooLarge  # UTF-16 can grow as UTF-8, and the event could then not be replayed
    return body


def read_body(content_type: str, raw: bytes) -> Body:
    kind = media_type(content_type)
    labelled_json = kind == "application/json" or kind.endswith("+json")
    # JSON is tried whatever the label: `curl -d` calls it a form, and `ignore` must still see it.
    payload: Any = MISSING
    try:
        payload = text = _decode(raw)
        return Body(raw, _parse_json(text), text.strip() if labelled_json else None)
    except ValueError as error:
        text = raw.decode(errors="replace") if payload is MISSING else payload
        if labelled_json or _JSON_OBJECT.match(text):
            return Body(raw, payload, unreadable=str(error))
    try:
        fields = form_fields(content_type, raw)
        return Body(raw, _form_payload(fields) if fields else payload)
    except ValueError as error:
        return Body(raw, payload, unreadable=str(error))


def _decompress(raw: bytes, coding: str, limit: int) -> bytes:
    if coding in ("", "identity"):
        return raw
    if coding not in ("gzip", "x-gzip", "deflate"):
        raise ValueError("the body's Content-Encoding is neither gzip nor deflate")
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    with suppress(zlib.error):
        unpacked = stream.decompress(raw, limit + 1)
        if len(unpacked) > limit:
            raise BodyTooLarge
        if stream.eof and not stream.unused_data:
            return unpacked
    raise ValueError(f"the body is not valid {coding}, in one stream")


def _decode(raw: bytes) -> str:
    try:
        return raw.decode(json.detect_encoding(raw))  # as json.loads does
    except UnicodeError:
        raise ValueError("the body is not text in UTF-8, UTF-16 or UTF-32") from None


def _parse_json(text: str) -> Any:
    # The parser holds the GIL, so even in a thread millions of values would stall the daemon.
    if len(text) > MAX_VALUES and sum(map(text.count, ",[{")) > MAX_VALUES:
        raise ValueError(f"the body has over {MAX_VALUES:,} values")
    try:
        return strict_json.loads(text)
    except ValueError as error:
        raise ValueError(f"the body cannot be read as JSON: {error}") from None


def _form_payload(fields: Mapping[str, object]) -> Any:
    """The JSON in a `payload` field, which is where forges put it, or else the fields."""
    if isinstance(field := fields.get("payload"), str):
        try:
            return _parse_json(field)
        except ValueError:
            if _JSON_OBJECT.match(field):
                raise
    return fields
