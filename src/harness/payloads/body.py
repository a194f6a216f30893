"""Reading a sender's body, in whichever way it is compressed and encoded."""

import base64
import json
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from harness.payloads import long_json, strict_json
from harness.payloads.forms import form_fields
from harness.payloads.lookup import MISSING, media_type

# Python's other codecs are no character sets, and some of them take quadratic time.
_CHARSET = re.compile(
    r';\s*charset="?((?:utf-?(?:16|32)|iso|latin|windows|cp|koi|shift|euc|gb|big5)[\w-]*)',
    re.ASCII | re.IGNORECASE,
)
_JSON_OBJECT = re.compile(r'\s*\{\s*"')
_WINDOW_BITS = {"gzip": (31,), "x-gzip": (31,), "deflate": (15, -15)}
"""zlib's name for each coding. Senders disagree on whether `deflate` has a header."""
_MAX_LAYERS = 3
_MAX_GZIP_MEMBERS = 100


class BodyTooLarge(Exception):
    pass


class Body(NamedTuple):
    content_type: str
    raw: bytes
    payload: Any
    """What filters and templates see: JSON, a form's fields, or else the text."""
    json_text: str | None = None
    """Only if it is declared as JSON, and is so."""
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
    """Raises BodyTooLarge if it would pass `limit`. What cannot be unpacked is kept as it came."""
    codings = [c for c in re.findall(r"[^\s,]+", content_encoding.lower()) if c != "identity"]
    unpacked = raw
    try:
        if len(codings) > _MAX_LAYERS or not set(codings) <= set(_WINDOW_BITS):
            raise ValueError("the body's Content-Encoding is neither gzip nor deflate")
        for coding in reversed(codings):
            unpacked = _decompressed(unpacked, coding, limit)
    except ValueError as error:
        body = read_body(content_type, raw)  # a proxy may have unpacked it and left the header
        return body if isinstance(body.payload, Mapping) else body._replace(unreadable=str(error))
    body = read_body(content_type, unpacked)
    if body.json_text and len(strict_json.utf8(body.json_text)) > limit:
        raise BodyTooLarge  # it grew on its way to UTF-8, and could not be replayed
    return body


def read_body(content_type: str, raw: bytes) -> Body:
    kind, charset = media_type(content_type), _charset(content_type)
    declared = kind == "application/json" or kind.endswith("+json")
    if (text := _text(raw, charset)) is None:
        plain, why = Body(content_type, raw, MISSING), _not_json("it is not text in its charset")
    else:
        # Whatever it is labelled as: `curl -d` calls JSON a form, and must not slip past `ignore`.
        try:
            return Body(
                content_type, raw, long_json.loads(text), text.strip() if declared else None
            )
        except ValueError as error:
            plain, why = Body(content_type, raw, text), _not_json(error)
    if declared or _JSON_OBJECT.match(text or ""):
        return plain._replace(unreadable=why)
    try:
        fields = form_fields(content_type, raw, charset or "utf-8")
        return plain._replace(payload=_form_payload(fields)) if fields else plain
    except ValueError as error:
        return plain._replace(unreadable=str(error))


def _form_payload(fields: Mapping[str, object]) -> Any:
    """The JSON in a `payload` field, which is where forges put it, or else the fields."""
    if isinstance(field := fields.get("payload"), str):
        try:
            return long_json.loads(field)
        except ValueError as error:
            if _JSON_OBJECT.match(field):
                raise ValueError(_not_json(error)) from None
    return fields


def _not_json(why: object) -> str:
    return f"the body cannot be read as JSON: {why}"


def _charset(content_type: str) -> str | None:
    with suppress(LookupError):
        if declared := _CHARSET.search(content_type):
            "".encode(declared[1])
            return declared[1]
    return None


def _text(raw: bytes, charset: str | None) -> str | None:
    """Unicode comes first, because many senders label UTF-8 as Latin-1."""
    for encoding in filter(None, (json.detect_encoding(raw), charset)):
        with suppress(UnicodeError):
            return raw.decode(encoding)
    return None


def _decompressed(data: bytes, coding: str, limit: int) -> bytes:
    for window_bits in _WINDOW_BITS[coding]:
        with suppress(zlib.error):
            return _inflated(data, window_bits, limit)
    raise ValueError(f"the body is not valid {coding}")


def _inflated(data: bytes, window_bits: int, limit: int) -> bytes:
    whole = b""
    for _ in range(_MAX_GZIP_MEMBERS):
        stream = zlib.decompressobj(window_bits)
        whole += stream.decompress(data, limit + 1 - len(whole))
        if len(whole) > limit:
            raise BodyTooLarge
        if not stream.eof:
            break
        if not (data := stream.unused_data):
            return whole
    raise zlib.error
