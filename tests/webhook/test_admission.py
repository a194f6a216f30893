"""What happens to a verified delivery: filters, de-duplication and the rate limit."""

import pytest

from harness.model.errors import HarnessError
from tests.support.tables import LISTEN, job, webhook


async def decision(rig, body=None, **details):
    response = await rig.deliver(body, **details)
    return response.json().get("decision", response.status_code)


@pytest.mark.parametrize("event", ["ping", None])
async def test_an_event_that_is_not_listed_is_ignored_without_a_record(rig, event):
    await rig.serve({"events": ["pull_request"]})
    response = await rig.deliver(event=event, id="abc")
    assert (response.status_code, response.json()) == (
        202,
        {"webhook": "gh", "decision": "ignored"},
    )
    assert await rig.runs() == []
    assert await decision(rig, id="abc") == "fired"


async def test_only_a_flood_of_ignored_events_goes_without_subjects(rig):
    await rig.serve({"events": ["pull_request"], "subject": "auto"})
    for number in range(1, 102):
        assert await decision(rig, {"title": f"Ping {number}"}, event="ping") == "ignored"
    assert await decision(rig, {"title": "Wanted"}) == "fired"
    await rig.clock.advance(1)
    await rig.deliver({"title": "Later"}, event="ping")

    entries = await rig.call("deliveries", limit=4)
    assert [(entry.get("subject"), entry.get("filter")) for entry in entries] == [
        ("Later", "events"),
        ("Wanted", None),
        (None, "events"),
        ("Ping 100", "events"),
    ]
    assert (await rig.source())["counters"]["ignored"] == 102


async def test_a_redelivery_is_a_duplicate_for_a_day(rig):
    await rig.serve()
    await rig.deliver(id="abc")
    await rig.ended()
    await rig.clock.advance(3600)
    response = await rig.deliver(id="abc")
    assert response.json() == {"webhook": "gh", "event_id": "abc", "decision": "duplicate"}
    assert len(await rig.runs()) == 1

    await rig.clock.advance(23 * 3600)
    assert await decision(rig, id="abc") == "fired"


async def test_the_last_1024_ids_are_kept_through_a_restart(rig):
    await rig.serve()
    rig.daemon.engine.sources.by_reference["webhook.gh"].remember(b"%d" % n for n in range(1024))
    assert await decision(rig, id="1024") == "fired"
    await rig.restart()
    decisions = [await decision(rig, id=id) for id in ("1024", "1", "0")]
    assert decisions == ["duplicate", "duplicate", "fired"]


async def test_each_route_has_its_own_memory(rig):
    await rig.start(LISTEN, webhook(), webhook("two"), job(triggers=["webhook.gh", "webhook.two"]))
    assert [await decision(rig, name=name, id="abc") for name in ("gh", "two")] == ["fired"] * 2


async def test_a_delivery_with_no_id_gets_a_unique_one_and_is_never_a_duplicate(rig):
    await rig.serve({"verify": "bearer"})
    first, second = [(await rig.deliver()).json() for _ in range(2)]
    assert first["decision"] == second["decision"] == "fired"
    assert first["event_id"] != second["event_id"]


async def test_long_ids_that_differ_only_at_the_end_are_not_duplicates(rig):
    await rig.serve()
    answers = [(await rig.deliver(id="x" * 300 + end)).json() for end in "ab"]
    assert [(a["decision"], a["event_id"]) for a in answers] == [("fired", "x" * 256)] * 2


async def test_gitlab_is_de_duplicated_on_its_idempotency_key(rig):
    await rig.serve({"verify": "gitlab"})
    answers = [
        (await rig.deliver(id="uuid", headers={"Idempotency-Key": key})).json() for key in "aba"
    ]
    assert [a["decision"] for a in answers] == ["fired", "fired", "duplicate"]
    assert {a["event_id"] for a in answers} == {"uuid"}


async def test_a_burst_over_the_limit_is_told_when_to_retry_and_its_retry_fires(rig):
    await rig.serve({"rate_limit": "2/m"})
    assert [await decision(rig) for _ in range(2)] == ["fired", "fired"]
    refused = await rig.deliver(id="third")
    assert (refused.status_code, refused.json()) == (429, {"error": "rate_limited"})
    assert refused.headers["Retry-After"] == "30"

    await rig.clock.advance(29)
    assert (await rig.deliver(id="third")).headers["Retry-After"] == "1"
    await rig.clock.advance(1)
    assert await decision(rig, id="third") == "fired"


async def test_forged_ignored_and_duplicate_traffic_spends_no_token(rig, daemon_log):
    await rig.serve({"rate_limit": "2/h", "events": ["pull_request"]})
    for _ in range(1000):
        await rig.deliver(headers={"X-Hub-Signature-256": "sha256=" + "0" * 64})
    for details in ({"id": "a"}, {"id": "a"}, {"event": "ping"}):
        await rig.deliver(**details)

    assert await decision(rig) == "fired"
    assert (await rig.source())["counters"] == {
        "fired": 2,
        "ignored": 1,
        "duplicate": 1,
        "unauthorized": 1000,
        "too_large": 0,
        "rate_limited": 0,
        "invalid": 0,
    }
    await rig.clock.advance(60)
    assert daemon_log.text.count("delivery refused") == 20
    assert "source=webhook.gh folded=980" in daemon_log.text


@pytest.mark.parametrize(
    ("body", "refusing"),
    [
        ({"action": "opened", "labels": [{"id": 1}], "sender": {"type": "User"}}, None),
        ({"action": "synchronize", "labels": [{"id": 1}]}, None),
        ({"action": "closed", "labels": [{"id": 1}]}, "match.action"),
        ({"action": "opened", "labels": []}, "match.labels.0.id"),
        ({"action": "opened", "labels": [{"id": True}]}, "match.labels.0.id"),
        (
            {"action": "opened", "labels": [{"id": 1}], "sender": {"type": "Bot"}},
            "ignore.sender.type",
        ),
        (b"not JSON", "match.action"),
    ],
)
async def test_a_payload_must_meet_every_match_and_no_ignore(rig, body, refusing):
    match = {"action": ["opened", "synchronize"], "labels.0.id": [1]}
    await rig.serve({"match": match, "ignore": {"sender": {"type": ["Bot"]}}})
    assert await decision(rig, body, id="abc") == ("ignored" if refusing else "fired")
    assert (await rig.call("deliveries"))[0].get("filter") == refusing
    good = {"action": "opened", "labels": [{"id": 1}]}
    assert await decision(rig, good, id="abc") == ("fired" if refusing else "duplicate")


async def test_deliveries_say_what_became_of_each_newest_first(rig):
    await rig.serve({"events": ["pull_request"], "rate_limit": "1/h"})
    for details in ({"id": "a"}, {"id": "a"}, {"id": "b", "event": "ping"}, {"id": "c"}):
        await rig.deliver(**details)

    entries = await rig.call("deliveries", source="gh")
    assert [(e["event"], e["event_id"], e["decision"], e.get("filter")) for e in entries] == [
        ("pull_request", "c", "rate_limited", None),
        ("ping", "b", "ignored", "events"),
        ("pull_request", "a", "duplicate", None),
        ("pull_request", "a", "fired", None),
    ]
    assert entries[3]["firings"] == [{"harness": "review", "decision": "started", "run_id": 1}]
    with pytest.raises(HarnessError, match="does not name one source"):
        await rig.call("deliveries", source="nope")


async def test_the_ring_of_deliveries_is_bounded(rig):
    await rig.serve({"events": ["push"]})
    for number in range(105):
        await rig.deliver(id=str(number))
    entries = await rig.call("deliveries", limit=1000)
    assert [entry["event_id"] for entry in entries] == [str(n) for n in range(104, 4, -1)]


async def test_a_fault_in_one_firing_spares_the_other_harnesses_and_the_next_event(
    rig, daemon_log, monkeypatch
):
    await rig.start(LISTEN, webhook(), job("broken"), job())
    with monkeypatch.context() as patch:
        intake = rig.daemon.engine._intake
        fire = intake.fire

        def faulty(job, *about):
            return int("PAYLOAD TEXT") if job.name == "broken" else fire(job, *about)

        patch.setattr(intake, "fire", faulty)
        assert (await rig.deliver()).status_code == 503

    firings = (await rig.call("deliveries"))[0]["firings"]
    assert [firing["decision"] for firing in firings] == ["skipped", "started"]
    assert "error=ValueError" in daemon_log.text
    assert "PAYLOAD TEXT" not in daemon_log.text
    assert (await rig.fire())["decision"] == "started"


async def test_json_under_another_content_type_does_not_slip_past_ignore(rig):
    await rig.serve({"ignore": {"bot": [True]}})
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    assert await decision(rig, {"bot": True}, headers=as_curl_sends_it) == "ignored"


async def test_a_retry_reaches_only_the_harness_that_the_disk_refused(rig, home, daemon_log):
    await rig.start(LISTEN, webhook(), job("blocked"), job())
    file = home.write("~/.local/state/harness/jobs/blocked", "a file where its folder should be")
    for _ in range(25):
        await rig.deliver(headers={"X-Hub-Signature-256": "forged"})

    assert (await rig.deliver(id="abc")).status_code == 503
    assert "harness=blocked source=webhook.gh event_id=abc" in daemon_log.text
    assert "webhook.gh: 1 firing could not be recorded" in (await home.cli("triggers")).stdout
    assert (await rig.deliver(id="abc")).status_code == 503

    file.unlink()
    firings = (await rig.deliver(id="abc")).json()["firings"]
    assert firings == [{"harness": "blocked", "decision": "started", "run_id": 1}]
    assert (await rig.deliver(id="abc")).json()["decision"] == "duplicate"
    assert len(await rig.runs()) == 1
