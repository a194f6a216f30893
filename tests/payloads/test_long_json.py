"""Payloads with too many values to parse whole."""

import asyncio
import json
import threading
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from harness.payloads import long_json, strict_json
from harness.payloads.envelope import Event
from harness.payloads.filters import parse_paths, payload_refusal
from harness.payloads.lookup import LISTS, OBJECTS
from harness.payloads.template import Template
from harness.sources.webhook import route
from tests.payloads.test_templates import event, render
from tests.webhook.test_envelope import JSON_VALUES

LONG = b'{"pad": [' + b"[]," * 110_000 + b'{"content_base64": "QkxPQg=="}], "number": 7}'


@contextmanager
def windows_of(size):
    with patch.multiple(long_json, MAX_PLAIN_VALUES=0, WINDOW=size):
        yield


def plain(value):
    if isinstance(value, OBJECTS):
        return {name: plain(value[name]) for name in value}
    return [plain(value[n]) for n in range(len(value))] if isinstance(value, LISTS) else value


def outcome(loads, text):
    try:
        return plain(loads(text))
    except ValueError:
        return ValueError


@given(JSON_VALUES, st.sampled_from([None, 1]), st.integers(1, 30))
def test_reading_in_windows_gives_the_same_values_and_the_same_text(value, indent, window):
    text = json.dumps([value, value], indent=indent)
    with windows_of(window):
        sent = event(text.encode())
        assert plain(sent.payload) == plain(Event.parse(sent.to_bytes()).payload) == [value, value]
    assert render("{{trigger_event.payload}}", sent) == json.dumps([value] * 2, ensure_ascii=False)


@given(st.lists(st.sampled_from([*"[]{},: 1", '"a"', '","', '"a":', "1e999"])), st.integers(1, 9))
@example(["[1,,2]"], 3)
@example(["[1,2,]"], 3)
@example(["[1:2]"], 2)
@example(['{"a":1,"a":2}'], 7)
@example(["[12345,6]"], 3)
@example(["[" * 128, "]" * 128], 9)
@example(["[" * 129, "]" * 129], 9)
def test_reading_in_windows_refuses_the_same_texts(pieces, window):
    for text in ("".join(pieces), f"[{''.join(pieces)}]"):
        with windows_of(window):
            assert outcome(long_json.loads, text) == outcome(strict_json.loads, text)


@pytest.fixture(scope="module")
def long_event():
    return event(LONG)


def test_no_step_parses_a_long_payload_a_second_time(long_event):
    template = Template.parse("{{trigger_event.payload.number}}")
    with patch.object(long_json, "loads", side_effect=AssertionError("parsed again")):
        seeded = long_event.seeding([])
        assert (template.key(seeded), template.render(seeded).text) == ("7", "7")
    assert isinstance(seeded.payload["pad"], long_json.LongList)


def test_a_long_payload_replays_within_its_size_and_is_redacted(long_event):
    again = Event.parse(long_event.to_bytes())
    assert again.payload_size == len(LONG)
    assert render("{{trigger_event}}", again).endswith('"[redacted]"}], "number": 7}}}')


def test_padding_a_list_does_not_hide_an_item_from_ignore():
    with windows_of(8):
        payload = event(b'{"labels": ["a", "b", "c", "bot"]}').payload
    assert payload_refusal(payload, {}, parse_paths({"labels": {"contains": "bot"}}))


async def test_other_deliveries_are_answered_while_a_long_one_is_read(rig, monkeypatch):
    reading, go_on = threading.Event(), threading.Event()

    def read_delivery(*args, real=route.read_delivery):
        if len(args[3].body) == len(LONG):
            reading.set()
            assert go_on.wait(20)
        return real(*args)

    monkeypatch.setattr(route, "read_delivery", read_delivery)
    await rig.serve({"match": {"number": [7]}})
    long = asyncio.ensure_future(rig.deliver(LONG))
    await asyncio.to_thread(reading.wait)
    assert (await rig.deliver()).json()["decision"] == "ignored"
    go_on.set()
    assert (await long).json()["decision"] == "fired"
