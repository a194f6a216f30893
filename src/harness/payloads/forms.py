"""The fields of a form, URL-encoded or multipart."""

import binascii
import re
from collections.abc import Iterator

from harness.payloads.lookup import media_type

FORM = "application/x-www-form-urlencoded"
MAX_FIELDS = 10_000

_BROKEN_ESCAPE = re.compile(rb"%(?![0-9A-Fa-f]{2})")
_BOUNDARY = re.compile(r';\s*boundary=(?:"([^"]{1,70})"|([^\s;]{1,70}))', re.IGNORECASE)
_PART_NAME = re.compile(rb';\s*name=(?:"([^"]*)"|([^\s;]+))', re.IGNORECASE)


def form_payload(content_type: str, body: bytes) -> bytes | None:
    """The decoded `payload` field of a form that has no other, as forges send it."""
    if media_type(content_type) != FORM or not body.startswith(b"payload=") or b"&" in body:
        return None
    return None if _BROKEN_ESCAPE.search(body) else _unquoted(body.removeprefix(b"payload="))


def form_fields(content_type: str, body: bytes, charset: str) -> dict[str, str | list[str]]:
    """Empty if it is no form. A repeated name gets a list. Raises ValueError past MAX_FIELDS."""
    kind, values = media_type(content_type), dict[str, list[str]]()
    if kind == FORM and b"=" in body:
        pairs = _url_encoded(body)
    elif kind == "multipart/form-data" and (boundary := _BOUNDARY.search(content_type)):
        pairs = _multipart(body, (boundary[1] or boundary[2]).encode(errors="replace"))
    else:
        return {}
    for pair in pairs:
        name, value = (half.decode(charset, errors="replace") for half in pair)
        values.setdefault(name, []).append(value)
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}


def _url_encoded(body: bytes) -> Iterator[tuple[bytes, bytes]]:
    for field in filter(None, _split(body, b"&")):
        name, _, value = _BROKEN_ESCAPE.sub(b"%25", field).partition(b"=")
        yield _unquoted(name), _unquoted(value)


def _multipart(body: bytes, boundary: bytes) -> Iterator[tuple[bytes, bytes]]:
    for part in _split(b"\r\n" + body, b"\r\n--" + boundary)[1:-1]:
        head, _, value = part.partition(b"\r\n\r\n")
        name = _PART_NAME.search(head)
        # An attached file is no field, though some senders attach their JSON as one.
        if name and (b"filename" not in head or b"json" in head):
            yield name[1] or name[2] or b"", value


def _split(body: bytes, separator: bytes) -> list[bytes]:
    if len(pieces := body.split(separator, MAX_FIELDS)) > MAX_FIELDS:
        raise ValueError(f"the form has over {MAX_FIELDS:,} fields")
    return pieces


def _unquoted(text: bytes) -> bytes:
    # urllib takes 200 times its input's size in memory, and Gitea's form is decoded before it is
    # verified. Quoted-printable is the same code with = for %, and is decoded in C.
    return binascii.a2b_qp(text.replace(b"=", b"%3D").translate(bytes.maketrans(b"%+", b"= ")))
