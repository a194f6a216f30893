"""The event file, and replaying it."""

import json
from contextlib import suppress
from urllib.parse import quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.model.errors import HarnessError, InvalidEvent
from harness.payloads.body import read_body
from harness.payloads.envelope import Event
from harness.payloads.forms import FORM, form_payload
from tests.support.clock import MONDAY_NOON
from tests.support.home import SECRET, until
from tests.support.tables import LISTEN, job, table, webhook

JSON = "application/json"
ENVELOPE = {
    "version": 1,
    "kind": "webhook",
    "source": "webhook.gh",
    "event_id": "abc",
    "received_at": "2030-01-07T12:00:00.000Z",
    "webhook": {"body": {"number": 1}},
}
JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=8,
)


def envelope(**changes):
    return json.dumps({k: v for k, v in (ENVELOPE | changes).items() if v is not None}).encode()


def stored(content_type, raw):
    event = Event.from_webhook("webhook.gh", "abc", MONDAY_NOON, {}, read_body(content_type, raw))
    return event.to_bytes()


async def test_the_envelope_holds_only_the_allowed_headers(rig, home):
    await rig.serve()
    extra = {"Cookie": "c", "Authorization": "a", "X-Other": "o", "User-Agent": "forge"}
    await rig.deliver(id="abc", headers=extra)
    assert home.event("review", 1) == ENVELOPE | {
        "webhook": {
            "event": "pull_request",
            "delivery": "abc",
            "content_type": JSON,
            "headers": {
                "Content-Type": JSON,
                "User-Agent": "forge",
                "X-GitHub-Event": "pull_request",
                "X-GitHub-Delivery": "abc",
            },
            "body": {"number": 1},
        }
    }


@pytest.mark.parametrize(
    ("content_type", "raw", "expected"),
    [
        ("Application/JSON; charset=utf-8", b' {"a": 1}\n', {"body": {"a": 1}}),
        ("application/vnd.api+json", b"null", {"body": None}),
        ("text/plain", b'{"a": 1}', {"body_text": '{"a": 1}'}),
        (JSON, b"{oops", {"body_text": "{oops"}),
        (JSON, b"", {"body_text": ""}),
        (JSON, b'{"a": NaN}', {"body_text": '{"a": NaN}'}),
        (JSON, b"[1e999]", {"body_text": "[1e999]"}),
        (JSON, b'1, "x": 2', {"body_text": '1, "x": 2'}),
        (JSON, b"[" * 129 + b"]" * 129, {"body_text": "[" * 129 + "]" * 129}),
        (JSON, b"[" * 50_000, {"body_text": "[" * 50_000}),
        (JSON, b'"\xff"', {"body_base64": "Iv8i"}),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_a_body_is_stored_as_json_text_or_base64(content_type, raw, expected):
    assert json.loads(stored(content_type, raw))["webhook"] == expected


@pytest.mark.parametrize(
    "raw", [b'{"n": 0.10000000000000000001, "m": 1E2, "s": "\\ud800"}', b"[" * 128 + b"]" * 128]
)
def test_the_senders_values_survive_storing_and_replaying_unchanged(raw):
    replayed = Event.parse(stored(JSON, raw)).replayed(MONDAY_NOON).to_bytes()
    assert b'"body": ' + raw in Event.parse(replayed).replayed(MONDAY_NOON).to_bytes()


@given(
    content_type=st.sampled_from([JSON, "text/plain", "application/x-www-form-urlencoded"]),
    raw=st.binary() | JSON_VALUES.map(lambda value: json.dumps(value, ensure_ascii=False).encode()),
)
def test_any_body_makes_an_event_file_that_replays_within_its_own_size(content_type, raw):
    event = Event.parse(data := stored(content_type, raw))
    assert event.to_bytes() == data
    assert event.payload_size <= len(raw)


@given(
    st.dictionaries(
        st.sampled_from(list(ENVELOPE)),
        JSON_VALUES
        | st.dictionaries(st.sampled_from(["body_text", "body_base64", "headers"]), JSON_VALUES),
        max_size=2,
    )
)
def test_a_mangled_envelope_is_refused_or_usable(changes):
    with suppress(InvalidEvent):
        event = Event.parse(data := json.dumps(ENVELOPE | changes, indent=1).encode())
        assert event.payload_size >= 0
        assert event.document() == json.loads(data)


async def test_replaying_a_past_delivery_adds_only_replayed_at(rig, home):
    await rig.serve()
    await rig.deliver(id="abc")
    await rig.ended()
    await rig.clock.advance(60)
    file = home.job_file("review", "1.event.json").read_bytes()
    assert await rig.call("trigger", name="review", envelope=file) == {
        "decision": "started",
        "run_id": 2,
    }

    record = await rig.ended(2)
    assert (record["trigger"], record["source"], record["event_id"]) == (
        "manual",
        "webhook.gh",
        "abc",
    )
    assert home.event("review", 2) == json.loads(file) | {"replayed_at": "2030-01-07T12:01:00.000Z"}
    assert (await home.seen("review", 2))["env"]["HARNESS_RUN_SOURCE"] == "webhook.gh"


@pytest.mark.parametrize("byte", [b"\x01", b"\xff"])
async def test_an_event_file_far_larger_than_max_body_still_replays(rig, home, byte):
    await rig.serve()
    await rig.deliver(byte * 2**20)
    await rig.ended()
    file = home.job_file("review", "1.event.json").read_bytes()
    assert (await rig.call("trigger", name="review", envelope=file))["decision"] == "started"


async def test_a_channels_event_replays_beside_a_small_max_body(rig):
    channel = table("channel", "sb", url="https://sb.example", enabled=False)
    await rig.start(channel, webhook(max_body="1KiB"), job(triggers=["webhook.gh", "channel.sb"]))
    data = envelope(
        kind="channel", source="channel.sb", webhook=None, channel={"content": "x" * 5000}
    )
    assert (await rig.call("trigger", name="review", envelope=data))["decision"] == "started"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (envelope(source="webhook.other"), "review binds webhook.gh"),
        (envelope(source="channel.gh"), 'source must be "webhook.<name>"'),
        (envelope(channel=5), "both kinds"),
        (envelope(version=2), "version must be 1"),
        (envelope(event_id=None), "event_id must be a string"),
        (envelope(event_id=" \t"), "not blank"),
        (envelope(webhook={"body": 1, "headers": {"AUTHORIZATION": "x"}}), "is a credential"),
        (envelope(webhook={"body": 1, "headers": {"Cookie": "x"}}), "is a credential"),
        (envelope(received_at="yesterday"), "RFC 3339"),
        (envelope(webhook={}), "exactly one of body"),
        (envelope(webhook={"body_base64": "!"}), "not valid base64"),
        (envelope(webhook={"body_text": "x" * 1025}), "takes 1,025 bytes of 1,024"),
        (envelope(padding="x" * 2**20), "too large"),
        (b'{"action": "opened"}', "expected an event envelope"),
        (b"", "not valid JSON"),
        (envelope().decode().encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[-24:],
)
async def test_an_invalid_event_is_refused_and_nothing_runs(rig, data, reason):
    await rig.start(webhook(max_body="1KiB"), webhook("other"), job())
    with pytest.raises(HarnessError) as refusal:
        await rig.call("trigger", name="review", envelope=data)
    assert refusal.value.code == "invalid_event"
    assert reason in str(refusal.value)
    assert await rig.runs() == []


async def test_no_secret_header_value_or_payload_leaks(rig, home, daemon_log):
    home.hold()
    await rig.start(
        LISTEN, webhook(verify="gitlab"), job(queue_key="{{trigger_event.payload.key}}")
    )
    events = await rig.subscribe(progress=True)
    marked = {"User-Agent": "MARKED-header", "Cookie": "MARKED-cookie"}
    for _ in range(3):
        await rig.deliver({"key": "MARKED-payload"}, event="EVENT-NAME", headers=marked)
    await rig.deliver(headers={"X-Gitlab-Token": "MARKED-forgery"})
    seen = await home.seen("review", 1)
    await until(lambda: any(event.get("held") for event in events))
    replies = [
        await rig.call(op) for op in ("list", "jobs", "triggers", "deliveries", "status", "doctor")
    ]
    replies += [await rig.call(op, name="review") for op in ("describe", "runs", "logs")]
    await rig.stop()

    assert b"MARKED-payload" in home.job_file("review", "1.event.json").read_bytes()
    state = home.paths.state
    event_files = {*state.glob("jobs/*/*.event.json"), *state.glob("kept/*.json")}
    files = (p for p in state.rglob("*") if p.is_file() and p not in event_files)
    kept = daemon_log.text + json.dumps(seen) + "".join(p.read_text("latin-1") for p in files)
    assert "EVENT-NAME" not in kept
    for text in (kept, json.dumps([events, replies])):
        assert "MARKED" not in text
        assert SECRET not in text


@given(st.binary(), st.sampled_from(["", "=", "_ \r\n"]))
def test_a_forms_field_decodes_as_urllib_has_it(value, left_unescaped):
    form = b"payload=" + quote_plus(value, safe=left_unescaped).encode()
    assert form_payload(FORM, form) == value


def test_a_form_with_a_broken_escape_is_not_decoded():
    assert form_payload(FORM, b"payload=100%") is None
