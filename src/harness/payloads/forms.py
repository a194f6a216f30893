"""The fields of a form, URL-encoded or multipart."""

import binascii
import re
from urllib.parse import parse_qsl

from harness.payloads.lookup import media_type

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
MAX_FIELDS = 10_000
MAX_ESCAPES_OR_LINES = 1_000_000
"""Escapes, or lines of a multipart form. The parsers make an object of each."""

_BROKEN_ESCAPE = re.compile(rb"%(?![0-9A-Fa-f]{2})")


def form_fields(content_type: str, body: bytes) -> dict[str, str | list[str]]:
    """Empty if the body is not a form. A repeated name gets a list. Raises ValueError."""
    kind = media_type(content_type)
    try:
        if (payload := form_payload(content_type, body)) is not None:
            pairs = [("payload", payload.decode())]  # four times as fast as urllib
        elif kind == FORM and b"=" in body:
            _check_size(fields=body.count(b"&") + 1, pieces=body.count(b"%"))
            pairs = parse_qsl(body.decode("utf-8-sig"), keep_blank_values=True, errors="strict")
        elif kind == MULTIPART:
            _check_size(fields=body.count(b"\n--"), pieces=body.count(b"\n") + body.count(b"\r"))
            pairs = _multipart_fields(content_type, body)
        else:
            return {}
    except UnicodeError:
        raise ValueError("the form is not UTF-8 text") from None
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}


def form_payload(content_type: str, body: bytes) -> bytes | None:
    """The decoded `payload` field of a form that has no other. Safe on an unverified body."""
    is_one_field = body.startswith(b"payload=") and b"&" not in body
    if media_type(content_type) != FORM or not is_one_field or _BROKEN_ESCAPE.search(body):
        return None
    # urllib can take 200 times its input's size in memory. Quoted-printable is the same encoding
    # with = in place of %, and its decoder needs no more than the input's size.
    escaped = body.removeprefix(b"payload=").replace(b"=", b"%3D")
    return binascii.a2b_qp(escaped.translate(bytes.maketrans(b"%+", b"= ")))


def _check_size(fields: int, pieces: int) -> None:
    if fields > MAX_FIELDS:
        raise ValueError(f"the form has over {MAX_FIELDS:,} fields")
    if pieces > MAX_ESCAPES_OR_LINES:
        raise ValueError(f"the form has over {MAX_ESCAPES_OR_LINES:,} escapes or line breaks")


def _multipart_fields(content_type: str, body: bytes) -> list[tuple[str, str]]:
    from email import message, message_from_string  # slow to import, and rarely needed

    class Part(message.Message):
        def get_content_type(self) -> str:
            """Every field counts as text, or the parser would descend into an attached mail."""
            return "text/plain" if "Content-Disposition" in self else super().get_content_type()

    # Latin-1 carries every byte through the parser unchanged.
    text = f"Content-Type: {content_type}\r\n\r\n{body.decode('latin-1')}"
    form = message_from_string(text, Part)
    if form.defects:
        raise ValueError("the body is not a valid multipart form")
    fields = []
    for part in form.walk():
        name = part.get_param("name", header="Content-Disposition")
        value = part.get_payload()
        # An attached file is not a field, though some senders attach their JSON as one.
        is_field = part.get_filename() is None or "json" in str(part["Content-Type"])
        if isinstance(name, str) and isinstance(value, str) and is_field:
            fields.append((name.encode("latin-1").decode(), value.encode("latin-1").decode()))
    return fields
