"""`events`, `match` and `ignore`, what they say of a refusal, and automatic subjects."""

import json
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from harness.config.source_table import FilterKeys, SourceTable
from harness.payloads.envelope import Event
from harness.payloads.template import Template
from tests.payloads.test_templates import event

NOW = datetime(2030, 1, 7, tzinfo=UTC)
REPOSITORY = {"repository": {"full_name": "acme/api"}}
PROJECT = {"project": {"path_with_namespace": "acme/api"}}
TITLE = {"title": "Fix the importer"}


def refusal(payload, **keys):
    return FilterKeys.model_validate(keys).refusal(event(payload))


@pytest.mark.parametrize(
    ("wanted", "taken", "refused"),
    [
        ({"prefix": "/agent"}, "/agent fix it", "say /agent"),
        ({"contains": "bot"}, "renovate[bot]", "Bot"),
        ({"contains": "bug"}, ["bug", "ui"], ["bugs"]),
        ({"prefix": "1"}, "12", 12),
        (["main", {"prefix": "release/"}], "release/2", "mainline"),
        ({"command": "/agent"}, "/agent", "/agents are cool"),
        ({"command": "/agent"}, "/Agent: fix it", "/agent-smith"),
        ({"command": "/agent"}, "\r\n  /AGENT\r\nfix it", "ask the /agent"),
        ({"command": "/agent"}, "> it leaks\r\n> a lot\r\n\r\n/agent go", "> /agent go\n\nWhy?"),
        ({"command": "/agent"}, "/agent, go", "/agent.py is broken"),
        ({"command": "/agent"}, "/agent\u00a0go", "```\n/agent go\n```"),
        ({"exists": True}, False, None),
        ({"prefix": ["a"]}, {"prefix": "a"}, "a"),
        ({"contains": [True]}, {"contains": True}, {"contains": 1}),
    ],
)
def test_a_value_may_be_a_prefix_or_a_part(wanted, taken, refused):
    assert refusal({"x": taken}, match={"x": wanted}) is None
    assert refusal({"x": refused}, match={"x": wanted})
    assert refusal({"x": taken}, ignore={"x": wanted})
    assert refusal({"x": refused}, ignore={"x": wanted}) is None


@pytest.mark.parametrize(
    "wanted", [{"prefix": ""}, {"suffix": "a"}, {"prefix": "a", "contains": "b"}, [{"prefix": 1}]]
)
def test_any_other_table_is_an_error(wanted):
    with pytest.raises(ValidationError, match="needs a non-empty list"):
        FilterKeys.model_validate({"match": {"x": wanted}})


@pytest.mark.parametrize(
    ("payload", "found"),
    [
        ({"action": "closed"}, '"closed"'),
        ({"action": "x" * 40}, f'"{"x" * 40}"'),
        ({"action": "x" * 41}, "over 40 characters long"),
        ({"action": "\x1b[2J\u202e"}, '"\\u001b[2J\\u202e"'),
        ({"action": None}, "null"),
        ({"action": {"secret": 1}}, "an object"),
        ({"action": ["secret"]}, "a list"),
        ({}, "missing"),
    ],
)
def test_a_refusal_shows_only_a_short_scalar(payload, found):
    assert refusal(payload, match={"action": ["opened", "synchronize"]}) == (
        "match.action",
        f"action was {found}; wants opened, synchronize",
    )


def test_one_table_of_a_list_must_hold_and_a_refusal_names_the_nearest():
    match = [{"action": ["opened"]}, {"action": ["created"], "body": {"command": "/go"}}]

    assert refusal({"action": "opened"}, match=match) is None
    assert refusal({"action": "created", "body": "/go"}, match=match) is None
    assert refusal({"action": "closed", "body": "/go"}, match=match).filter == "match.action"
    assert refusal({"action": "created", "body": "hi"}, match=match).filter == "match.body"
    assert refusal({"action": "opened"}, match=match, ignore={"action": ["opened"]})


@pytest.mark.parametrize("match", [[], [{}], [{"a": [1]}, {}], ["a"]])
def test_a_list_that_would_pass_everything_or_nothing_is_an_error(match):
    with pytest.raises(ValidationError):
        FilterKeys.model_validate({"match": match})


def test_a_refusal_tells_a_number_from_its_text():
    assert refusal({"n": 1}, match={"n": ["1"]}).message == 'n was 1; wants "1"'


def test_a_star_is_every_event_named_or_not():
    nameless = Event.from_object("poll.p", "1", NOW, "{}")
    assert FilterKeys(events=["*"]).refusal(nameless) is None
    assert refusal({}, events=["*"]) is None
    assert refusal({}, events=["a", "b"]) == ("events", 'the event was "push"; wants a, b')


def test_a_key_names_what_keeps_it_from_rendering():
    key = Template.parse("".join("{{trigger_event.payload.%s}}" % name for name in "abcdd"))  # noqa: UP031
    sent = event({"a": 0, "b": " ", "c": None})
    assert key.missing(sent) == [f"trigger_event.payload.{name}" for name in "bcd"]
    assert key.key(sent) is None


@pytest.mark.parametrize(
    ("payload", "subject"),
    [
        (REPOSITORY | {"number": 41, "pull_request": TITLE}, "acme/api#41 Fix the importer"),
        (REPOSITORY | {"issue": {"number": 41} | TITLE}, "acme/api#41 Fix the importer"),
        (
            PROJECT | {"object_kind": "merge_request", "object_attributes": {"iid": 41} | TITLE},
            "acme/api!41 Fix the importer",
        ),
        (
            PROJECT | {"object_kind": "note", "merge_request": {"iid": 41} | TITLE},
            "acme/api!41 Fix the importer",
        ),
        (
            REPOSITORY | {"ref": "refs/heads/main", "head_commit": {"message": "Fix it\n\nWhy"}},
            "acme/api@main Fix it",
        ),
        (REPOSITORY | {"sha": "0123456789" * 4, "context": "tests"}, "acme/api@0123456789 tests"),
        (REPOSITORY, "acme/api polled"),
        ({"title": "two\nlines \x1b" + "x" * 300}, "two lines \\x1b" + "x" * 185 + "…"),
        ({"repository": 5, "title": ["odd"]}, "polled"),
    ],
)
def test_an_automatic_subject_follows_the_payloads_shape(payload, subject):
    polled = Event.from_object("poll.p", "1", NOW, json.dumps(payload), "polled")
    auto = SourceTable.model_validate({"subject": "auto"})
    assert auto.subject_of(polled) == auto.subject_of(Event.parse(polled.to_bytes())) == subject
    assert SourceTable().subject_of(polled) is None


def test_a_channels_automatic_subject_is_its_content():
    ring = Event.from_channel("channel.sb", NOW, {"content": "Todo 7\nis ready"})
    assert SourceTable.model_validate({"subject": "auto"}).subject_of(ring) == "Todo 7 is ready"


async def test_ignored_and_duplicate_deliveries_have_a_subject_and_no_log_line(rig, daemon_log):
    match = {"action": ["opened"]}
    await rig.serve({"subject": "auto", "events": ["pull_request"], "match": match})
    opened = REPOSITORY | {"action": "opened", "number": 41, "pull_request": TITLE}
    await rig.deliver(opened, id="a")
    await rig.deliver(opened, id="a")
    await rig.deliver(opened, event="ping")
    await rig.deliver(opened | {"action": "closed"})

    deliveries = await rig.call("deliveries")
    assert [d["decision"] for d in deliveries] == ["ignored", "ignored", "duplicate", "fired"]
    assert {d["subject"] for d in deliveries} == {"acme/api#41 Fix the importer"}
    assert deliveries[0]["message"] == 'action was "closed"; wants opened'
    assert (await rig.source())["filters"] == ["match action: opened"]
    assert "closed" not in daemon_log.text
    assert "importer" not in daemon_log.text


def test_a_key_takes_the_first_path_that_has_a_value():
    key = Template.parse("#{{trigger_event.payload.a.n or trigger_event.payload.n}}").key

    assert key(event({"a": {"n": 1}, "n": 2})) == "#1"
    assert key(event({"a": {"n": None}, "n": 2})) == "#2"
    assert key(event({})) is None
    with pytest.raises(ValueError, match="bad placeholder"):
        Template.parse("{{trigger_event.payload.n or trigger_event.nope}}")
