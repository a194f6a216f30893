"""Bodies in each way that senders compress and encode them."""

import asyncio
import gzip
import json
import threading
import zlib
from urllib.parse import urlencode

import httpx
import pytest

from harness.config.source_table import FilterKeys
from harness.payloads.body import BodyTooLarge, unpack_body
from harness.payloads.envelope import Event
from harness.payloads.forms import FORM
from harness.sources.webhook import route
from tests.support.clock import MONDAY_NOON

JSON = "application/json"
VALUE = {"sender": "bôt"}
TEXT = json.dumps(VALUE, ensure_ascii=False)
RAW = TEXT.encode()


def multipart(**parts):
    request = httpx.Request("POST", "http://x", **parts)
    return request.headers["Content-Type"], "", request.read()


def read(content_type, encoding, raw, limit=2**20):
    body = unpack_body(content_type, raw, encoding, limit)
    return Event.from_webhook("webhook.a", "1", MONDAY_NOON, {"content_type": content_type}, body)


ENCODINGS = {
    "gzip": (JSON, "gzip", gzip.compress(RAW)),
    "x-gzip": (JSON, "X-GZIP", gzip.compress(RAW)),
    "deflate": (JSON, "deflate", zlib.compress(RAW)),
    "BOM": (JSON, "", TEXT.encode("utf-8-sig")),
    "UTF-16": (JSON + "; charset=utf-16", "", TEXT.encode("utf-16")),
    "unlabelled UTF-16": (JSON, "", TEXT.encode("utf-16-be")),
    "UTF-8 called Latin-1": (JSON + "; charset=ISO-8859-1", "", RAW),
    "unknown charset": (JSON + "; charset=iso-nope", "", RAW),
    "no type": ("", "", RAW),
    "form": (FORM, "", urlencode(VALUE).encode()),
    "gzipped form": (FORM, "gzip", gzip.compress(urlencode({"payload": TEXT}).encode())),
    "payload among fields": (FORM, "", urlencode({"token": "t", "payload": TEXT}).encode()),
    "multipart": multipart(data=VALUE, files={"picture": b"\xff"}),
    "multipart payload": multipart(files={"payload": ("p", RAW, JSON)}),
}


@pytest.mark.parametrize("sent", ENCODINGS.values(), ids=ENCODINGS)
def test_each_encoding_gives_the_same_payload_and_so_does_its_replay(sent):
    event = read(*sent)
    assert event.payload == Event.parse(event.to_bytes()).payload == VALUE
    assert event.unreadable is None


def test_a_repeated_field_is_a_list_and_a_stray_percent_is_itself():
    assert read(FORM, "", b"a=1&a=100%&b=x+y&").payload == {"a": ["1", "100%"], "b": "x y"}


@pytest.mark.parametrize(
    ("sent", "why"),
    [
        ((JSON, "", b'{"sender": "bot", "n": 1e999}'), "a number is not finite"),
        ((FORM, "", b'{"sender": "bot", "n": NaN}'), "a number is not finite"),
        ((FORM, "", urlencode({"payload": '{"n": 1e999}'}).encode()), "a number is not finite"),
        ((JSON, "", b"[" * 129 + b"]" * 129), "more than 128 levels"),
        ((JSON, "", b""), "Expecting value"),
        ((JSON, "", b'"\xff"'), "not text"),
        ((FORM, "br", b"\x0b\x02\x80"), "neither gzip nor deflate"),
        ((JSON, "gzip", gzip.compress(RAW)[:-3]), "not valid gzip"),
        ((JSON, "gzip", gzip.compress(RAW) * 2), "in one stream"),
        ((JSON, "gzip", RAW), "not valid gzip"),
        ((JSON, "deflate", zlib.compress(RAW, wbits=-15)), "not valid deflate"),
        ((JSON, "deflate, gzip", gzip.compress(zlib.compress(RAW))), "neither gzip nor deflate"),
        ((JSON + "; charset=latin1", "", TEXT.encode("latin-1")), "not text in UTF-8"),
        (("", "", TEXT.encode("latin-1")), "not text in UTF-8"),
        ((FORM, "", urlencode(VALUE, encoding="latin1").encode()), "not UTF-8"),
        ((FORM, "", b"a=1&" * 10_001), "over 10,000 fields"),
        ((FORM, "", b"a=" + b"%" * 1_000_001), "over 1,000,000 escapes"),
        ((JSON, "", b"[" + b"," * 1_000_000), "over 1,000,000 values"),
        (("multipart/form-data; boundary=b", "", b"--b\r\n\r\ncut"), "not a valid multipart"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_that_cannot_be_read_passes_no_filter(sent, why):
    ignore = FilterKeys.model_validate({"ignore": {"sender": ["bot"]}})
    refused = ignore.refusal(event := read(*sent))
    assert (refused.filter, why in refused.message) == ("ignore.sender", True)
    assert FilterKeys().refusal(event) is None


def test_a_body_of_a_million_values_is_read_and_replays_within_its_size():
    raw = b"[" + b"0," * 999_999 + b"7]"
    again = Event.parse(read(JSON, "", raw, limit=len(raw)).to_bytes())
    assert (again.payload[-1], again.payload_size) == (7, len(raw))


def test_a_multipart_field_keeps_its_line_ends_and_an_attached_mail_adds_no_field():
    mail = b'Content-Disposition: form-data; name="sender"\r\n\r\nbot'
    sent = multipart(data={"größe": "a\r\nb\n"}, files={"mail": ("m", mail, "message/rfc822")})
    assert read(*sent).payload == {"größe": "a\r\nb\n"}


def test_plain_text_has_no_fields_and_passes_ignore():
    ignore = FilterKeys.model_validate({"ignore": {"sender": ["bot"]}})
    assert ignore.refusal(event := read(FORM, "", b"disk is full")) is None
    assert event.payload == "disk is full"


def test_a_body_that_would_outgrow_its_limit_as_utf8_is_too_large():
    with pytest.raises(BodyTooLarge):
        read(JSON, "", f'"{"語" * 400}"'.encode("utf-16"), limit=1024)


async def test_a_gzipped_delivery_is_verified_as_sent_then_read_within_max_body(rig, home):
    await rig.serve({"ignore": {"sender": ["bôt"]}, "max_body": "1KiB"})

    async def send(raw):
        return await rig.deliver(gzip.compress(raw), headers={"Content-Encoding": "gzip"})

    assert (await send(RAW)).json()["decision"] == "ignored"
    assert (await send(b'{"n": 1e999}')).json()["decision"] == "ignored"
    assert "cannot be read as JSON" in (await rig.call("deliveries"))[0]["message"]
    assert (await send(b'{"n": 1}'.ljust(1025))).status_code == 413
    assert (await send(b'{"n": 1}'.ljust(1024))).json()["decision"] == "fired"
    await rig.ended()
    assert home.event("review", 1)["webhook"]["body"] == {"n": 1}


async def test_other_deliveries_are_answered_while_a_long_one_is_read(rig, monkeypatch):
    large = b'{"pad": [' + b"[]," * 110_000 + b'[]], "number": 7}'
    reading, go_on = threading.Event(), threading.Event()

    def parse_delivery(*args, real=route.parse_delivery):
        if len(args[3].body) == len(large):
            reading.set()
            assert go_on.wait(20)
        return real(*args)

    monkeypatch.setattr(route, "parse_delivery", parse_delivery)
    await rig.serve({"match": {"number": [7]}})
    long = asyncio.ensure_future(rig.deliver(large))
    await asyncio.to_thread(reading.wait)
    assert (await rig.deliver()).json()["decision"] == "ignored"
    go_on.set()
    assert (await long).json()["decision"] == "fired"
