"""Each sender's settings in docs/sources.md, with deliveries that Harness had no part in making."""

import base64
import hmac
import json
import re
import tomllib
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlencode

import pytest
from slack_sdk.signature import SignatureVerifier
from stripe import WebhookSignature
from svix.webhooks import Webhook

from harness import load_config
from harness.model.errors import HarnessError
from harness.payloads.forms import FORM
from tests.support.alertmanager import alertmanager, needs_alertmanager
from tests.support.clock import MONDAY_NOON
from tests.support.tables import LISTEN, job, webhook

KEY = "whsec_" + "QUJD" * 8
MANUAL = (Path(__file__).parents[2] / "docs/sources.md").read_text()
PAGE = MANUAL.partition("\n## Senders\n")[2].partition("\n## ")[0]
PRESET_ROW = re.compile(r"^\| `([\w-]+)` \|.*: `(.+?)` \|", re.MULTILINE)
SETTINGS = {
    "svix" if verify == "standard-webhooks" else verify: {"verify": verify, "events": [event]}
    for verify, event in PRESET_ROW.findall(PAGE)
} | tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])["webhook"]
SETTINGS["grafana"]["timestamp_header"] = "X-Grafana-Timestamp"


def mac(signed):
    return hmac.digest(KEY.encode(), signed.encode(), "sha256")


def seconds(at):
    return str(int(at.timestamp()))


def standard(prefix, body, at):
    signature = Webhook(KEY).sign("d1", at, body)
    return {
        f"{prefix}-id": "d1",
        f"{prefix}-timestamp": seconds(at),
        f"{prefix}-signature": signature,
    }


def slack(body, at):
    signature = SignatureVerifier(KEY).generate_signature(timestamp=seconds(at), body=body)
    return {"X-Slack-Request-Timestamp": seconds(at), "X-Slack-Signature": signature}


def stripe(body, at):
    header = WebhookSignature.generate_signature_header(body, KEY, timestamp=int(seconds(at)))
    return {"Stripe-Signature": f"{header},v1={'0' * 64},v0=00"}


PULL_REQUEST = {
    "repository": {"full_name": "acme/api"},
    "pull_request": {"number": 41, "title": "Fix the importer"},
}
ALERTS = {
    "status": "firing",
    "commonLabels": {"alertname": "DiskFull"},
    "commonAnnotations": {"summary": "db1 is at 97%"},
}
SIGNERS = {
    "github": lambda body, at: {
        "X-Hub-Signature-256": "sha256=" + mac(body).hex(),
        "X-GitHub-Event": "pull_request",
        "X-GitHub-Delivery": "d1",
    },
    "gitea": lambda body, at: {
        "X-Gitea-Signature": mac(body).hex(),
        "X-Gitea-Event": "pull_request",
        "X-Gitea-Delivery": "d1",
    },
    "gitlab": lambda body, at: (
        standard("webhook", body, at)
        | {"X-Gitlab-Event": "Merge Request Hook", "X-Gitlab-Event-UUID": "d1"}
    ),
    "svix": lambda body, at: standard("svix", body, at),
    "slack": slack,
    "stripe": stripe,
    "grafana": lambda body, at: {
        "X-Grafana-Alerting-Signature": mac(f"{seconds(at)}:{body}").hex(),
        "X-Grafana-Timestamp": seconds(at),
    },
    "pagerduty": lambda body, at: {
        "X-PagerDuty-Signature": f"v1={'0' * 64}, v1={mac(body).hex()}",
        "X-Webhook-Id": "d1",
    },
    "alertmanager": lambda body, at: {"Authorization": f"Bearer {KEY}"},
    "sentry": lambda body, at: {
        "Sentry-Hook-Signature": mac(body).hex(),
        "Sentry-Hook-Resource": "issue",
    },
    "linear": lambda body, at: {"Linear-Signature": mac(body).hex(), "Linear-Delivery": "d1"},
    "jira": lambda body, at: {
        "X-Hub-Signature": "sha256=" + mac(body).hex(),
        "X-Atlassian-Webhook-Identifier": "d1",
    },
    "shopify": lambda body, at: {
        "X-Shopify-Hmac-SHA256": base64.b64encode(mac(body)).decode(),
        "X-Shopify-Topic": "orders/create",
        "X-Shopify-Webhook-Id": "d1",
    },
}
PAYLOADS_AND_SUBJECTS = {
    "github": (PULL_REQUEST, "acme/api#41 Fix the importer"),
    "gitea": (PULL_REQUEST, "acme/api#41 Fix the importer"),
    "gitlab": (
        {
            "object_kind": "merge_request",
            "project": {"path_with_namespace": "acme/api"},
            "object_attributes": {"iid": 41, "title": "Fix the importer"},
        },
        "acme/api!41 Fix the importer",
    ),
    "svix": ({"type": "invoice.paid"}, "invoice.paid"),
    "slack": (
        {"type": "event_callback", "event_id": "d1", "event": {"type": "app_mention", "text": "é"}},
        "app_mention é",
    ),
    "stripe": (
        {"id": "d1", "type": "charge.dispute.created", "data": {"object": {"id": "dp_1"}}},
        "charge.dispute.created dp_1",
    ),
    "grafana": (ALERTS, "DiskFull firing: db1 is at 97%"),
    "pagerduty": (
        {"event": {"event_type": "incident.triggered", "data": {"number": 2, "title": "Down"}}},
        "#2 Down",
    ),
    "alertmanager": (ALERTS, "DiskFull firing: db1 is at 97%"),
    "sentry": ({"action": "created", "data": {"issue": {"title": "KeyError"}}}, "KeyError"),
    "linear": ({"type": "Issue", "data": {"identifier": "ENG-7", "title": "Slow"}}, "ENG-7 Slow"),
    "jira": (
        {
            "webhookEvent": "jira:issue_created",
            "issue": {"key": "OPS-7", "fields": {"summary": "Slow"}},
        },
        "OPS-7 Slow",
    ),
    "shopify": ({"id": 1, "name": "#1001"}, "#1001"),
}


async def serve(rig, sender, **changes):
    rig.home.write("hooks.env", f"SECRET={KEY}\n")
    keys = {k: v for k, v in (SETTINGS[sender] | changes).items() if v is not None}
    await rig.start(LISTEN, webhook(**keys, subject="auto"), job(argv=["true"]))

    async def post(body, *, age=0, signed=None, headers=None):
        body = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
        proof = SIGNERS[sender](signed or body, MONDAY_NOON - timedelta(seconds=age))
        headers = {"Content-Type": "application/json"} | proof | (headers or {})
        return await rig.http.post(f"{rig.url}/hooks/gh", content=body, headers=headers)

    return post


@pytest.mark.parametrize("sender", PAYLOADS_AND_SUBJECTS)
async def test_the_documented_settings_take_the_senders_delivery(rig, sender):
    post, (payload, subject) = await serve(rig, sender), PAYLOADS_AND_SUBJECTS[sender]
    if sender != "alertmanager":
        assert (await post(payload, signed="another body")).status_code == 401
    if sender in ("gitlab", "svix", "slack", "stripe", "grafana"):
        assert (await post(payload, age=301)).status_code == 401
    first, again = await post(payload, age=300), await post(payload)

    assert first.status_code == (200 if sender in ("slack", "linear", "jira") else 202)
    assert first.json()["decision"] == "fired"
    has_id = sender not in ("grafana", "alertmanager", "sentry")
    assert (first.json()["event_id"] == "d1") == has_id
    assert again.json()["decision"] == ("duplicate" if has_id else "fired")
    delivery = (await rig.call("deliveries"))[-1]
    assert (delivery["event"], delivery["subject"]) == (SETTINGS[sender]["events"][0], subject)
    await rig.ended()
    stored = rig.home.event("review", 1)["webhook"]
    assert not re.search("signature|hmac|authorization", " ".join(stored["headers"]).lower())


async def test_slacks_checks_of_the_url_are_answered_and_start_nothing(rig):
    post, check = await serve(rig, "slack"), {"type": "url_verification", "challenge": "abc"}
    assert (await post(check, signed="forged")).status_code == 401
    answer = await post(check)
    assert (answer.status_code, answer.json()) == (200, {"challenge": "abc"})
    unsigned = await rig.http.post(f"{rig.url}/hooks/gh", data={"token": "t", "ssl_check": 1})
    assert (unsigned.status_code, unsigned.content) == (200, b"")
    assert await rig.runs() == []


async def test_a_slash_command_is_named_by_its_command_and_gets_an_empty_answer(rig):
    post = await serve(rig, "slack", events=["/deploy"], match={"text": {"prefix": "api"}})
    for command, text in (("/deploy", "api &ssl_check=1"), ("/deploy", "web"), ("/other", "api")):
        form = urlencode({"command": command, "text": text, "trigger_id": "t1"})
        answer = await post(form, headers={"Content-Type": FORM})
        assert (answer.status_code, answer.content) == (200, b"")

    assert [(d["subject"], d.get("filter")) for d in await rig.call("deliveries")] == [
        ("/other api", "events"),
        ("/deploy web", "match.text"),
        ("/deploy api &ssl_check=1", None),
    ]
    assert [run["event_id"] for run in await rig.runs()] == ["t1"]


async def test_grafana_signs_only_the_body_if_it_sends_no_time(rig):
    post = await serve(rig, "grafana", timestamp_header=None, signature_header="X-Sig")
    assert (await post(ALERTS, headers={"X-Sig": mac(json.dumps(ALERTS)).hex()})).status_code == 202


async def test_a_gitlab_secret_token_that_looks_like_a_signing_token_still_verifies(rig):
    post = await serve(rig, "gitlab")
    assert (await post({}, signed="other", headers={"X-Gitlab-Token": KEY})).status_code == 202


@pytest.mark.parametrize(("sent", "event_id"), [(7, "7"), ("a\n\ud800", "a\\n\\ud800")])
async def test_an_id_in_the_body_may_be_a_number_or_any_text(rig, sent, event_id):
    post = await serve(rig, "alertmanager", delivery_path="a.id")
    body = json.dumps(ALERTS | {"a": {"id": sent}})
    answers = [(await post(body)).json() for _ in range(2)]
    assert [(a["event_id"], a["decision"]) for a in answers] == [
        (event_id, "fired"),
        (event_id, "duplicate"),
    ]
    assert (await rig.ended())["event_id"] == event_id


@needs_alertmanager
async def test_a_real_alertmanager_fires_with_the_documented_receiver(rig, home):
    await serve(rig, "alertmanager")
    receivers = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
    receivers = receivers.replace("http://127.0.0.1:8484/hooks/alertmanager", f"{rig.url}/hooks/gh")
    receivers = receivers.replace("/etc/alertmanager/harness-secret", str(home.write("key", KEY)))
    route = "route: {receiver: harness, group_wait: 0s}\n"
    async with alertmanager(rig, route + receivers) as alert:
        await alert(alertname="DiskFull")
        await rig.ended()
    [delivery] = await rig.call("deliveries")
    assert (delivery["event"], delivery["subject"]) == ("firing", "DiskFull firing")


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"verify": "slak"}, 'did you mean "slack"'),
        ({"verify": "stripe", "event_path": "a"}, "event_path: the stripe preset knows"),
        ({"verify": "bearer", "signature_encoding": "base64"}, 'use verify = "hmac-sha256"'),
        ({"verify": "bearer", "event_path": "a", "event_header": "A"}, "keep one of them"),
        ({"verify": "bearer", "delivery_path": "a..b"}, "expected a dotted path"),
        ({"verify": "bearer", "accept_status": 204}, "200 or 202"),
        ({"verify": "grafana", "timestamp_header": "X-Grafana-Alerting-Signature"}, "credential"),
    ],
)
def test_keys_that_do_not_fit_the_scheme_are_errors(home, keys, error):
    with pytest.raises(HarnessError, match=error):
        load_config(home.configure(webhook(**keys)))
