"""`GET /metrics`, as Prometheus and promtool read it."""

import asyncio
import json
import re
import shutil
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, STDOUT

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness.model.errors import CannotStart, HarnessError
from tests.channels.line import channel, listener, reaches
from tests.channels.scripted import ScriptedServer, doorbell
from tests.residents.tables import resident
from tests.support.clock import MONDAY_NOON
from tests.support.home import until
from tests.support.tables import LISTEN, job, webhook

DOCS = Path(__file__).parents[1] / "docs"
METRICS = LISTEN + 'metrics_listen = "127.0.0.1:0"\n'
GUARDED = METRICS + 'metrics_token_file = "token"\n'
OUTCOMES = ("fired", "ignored", "duplicate", "unauthorized", "too_large", "rate_limited", "invalid")


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on PATH")


async def fetch(rig, **options):
    return await rig.http.get(rig.daemon.status()["metrics_url"], **options)


async def series(rig, name):
    """One metric's values, by their labels' values in the order of the labels' names."""
    families = text_string_to_metric_families((await fetch(rig)).text)
    samples = (s for family in families for s in family.samples if s.name == f"harness_{name}")
    return {" ".join(value for _, value in sorted(s.labels.items())): s.value for s in samples}


async def promtool(*args, stdin=None):
    process = await asyncio.create_subprocess_exec(
        "promtool", *map(str, args), stdin=PIPE, stdout=PIPE, stderr=STDOUT
    )
    said, _ = await process.communicate(stdin or b"")
    assert process.returncode == 0, said.decode()
    return said.decode()


@pytest.fixture
async def busy(rig):
    """A daemon that has something to say in every series."""
    async with ScriptedServer() as server:
        timed = job("timed", schedule="@daily")
        await rig.start(METRICS, webhook(), channel(server.url), job(), listener("l"), timed)
        await reaches(rig, "connected")
        await rig.deliver()
        await rig.ended()
        yield server
        await rig.stop()


async def test_metrics_are_off_unless_asked_for_and_on_a_listener_of_their_own(rig, home):
    await rig.serve()
    assert "metrics_url" not in await rig.call("status")
    home.configure(METRICS, webhook(), job())
    await rig.restart()

    elsewhere = rig.daemon.status()["metrics_url"].removesuffix("/metrics")
    assert (await fetch(rig)).status_code == 200
    assert (await rig.http.get(f"{rig.url}/metrics")).status_code == 404
    assert (await rig.http.post(f"{elsewhere}/hooks/gh")).status_code == 404


async def test_every_declared_source_reports_every_outcome_and_no_time_it_lacks(rig):
    await rig.start(METRICS, webhook(), webhook("off", enabled=False), job())
    sources = ("webhook.gh", "webhook.off")

    zeros = {f"{outcome} {source}": 0 for outcome in OUTCOMES for source in sources}
    assert await series(rig, "trigger_events_total") == zeros
    assert await series(rig, "trigger_source_up") == {
        "webhook webhook.gh": 1,
        "webhook webhook.off": 0,
    }
    assert await series(rig, "run_duration_seconds_count") == {"review": 0}
    for name in ("trigger_last_event_timestamp", "scheduled_next_run_timestamp"):
        assert await series(rig, name) == {}


async def test_each_fate_of_a_delivery_is_counted(rig):
    limited = webhook(events=["pull_request"], rate_limit="1/h", max_body="100B")
    await rig.start(METRICS, limited, job())
    for id in ("a", "a", "b"):
        await rig.deliver(id=id)
    await rig.deliver(event="ping")
    await rig.clock.advance(5)
    await rig.deliver(b"x" * 101)
    await rig.deliver(headers={"X-Hub-Signature-256": "sha256=00"})

    counts = {f"{outcome} webhook.gh": int(outcome != "invalid") for outcome in OUTCOMES}
    assert await series(rig, "trigger_events_total") == counts
    last = await series(rig, "trigger_last_event_timestamp")
    assert last == {"webhook.gh": MONDAY_NOON.timestamp()}


async def test_a_channel_that_leaves_connected_reads_zero_on_the_next_scrape(busy, rig):
    assert (await series(rig, "trigger_source_up"))["channel channel.sb"] == 1
    await busy.send(doorbell(7))
    busy.cut()
    await reaches(rig, "backoff")

    assert (await series(rig, "trigger_source_up"))["channel channel.sb"] == 0
    assert await series(rig, "trigger_reconnects_total") == {"channel.sb": 1}
    assert (await series(rig, "trigger_events_total"))["invalid channel.sb"] == 1


async def test_runs_show_in_state_outcome_duration_and_failures(rig, home):
    home.hold()
    broken = resident(script="exit 1", restart="no")
    await rig.start(METRICS, webhook(), job(schedule="@daily", triggers=["webhook.gh"]), broken)
    await rig.reaches("failed", "bot")
    await rig.deliver()
    await rig.reaches("running")
    states = await series(rig, "harness_state")
    assert len(states) == 14
    assert [labels for labels, value in states.items() if value] == ["review running", "bot failed"]

    await rig.clock.advance(42)
    home.release("review", 1, code=1)
    await rig.ended()
    runs = await series(rig, "runs_total")
    assert {labels: value for labels, value in runs.items() if value} == {"review failed": 1}
    assert await series(rig, "run_duration_seconds_sum") == {"review": 42}
    assert await series(rig, "consecutive_failures") == {"review": 1, "bot": 1}
    midnight = MONDAY_NOON.timestamp() + 12 * 3600
    assert await series(rig, "scheduled_next_run_timestamp") == {"review": midnight}


async def test_a_rejected_reload_shows_and_series_leave_with_their_tables(rig, home):
    home.hold()
    await rig.start(METRICS, webhook(), job(), job("never", schedule="@daily"))
    await rig.deliver()
    with pytest.raises(HarnessError):
        await rig.reload("[broken")
    assert await series(rig, "config_ok") == {"": 0}

    await rig.reload(METRICS)
    home.release()
    await rig.ended()
    assert await series(rig, "config_ok") == {"": 1}
    assert re.findall(r'(?:harness|source)="[^"]*"', (await fetch(rig)).text) == []


async def test_a_token_file_guards_the_endpoint(rig, home):
    home.write("token", "\ufeffopen-sesame\r\n")
    await rig.start(GUARDED)
    offers = [b"", b"Bearer wrong", b"Basic open-sesame", b"Bearer \xff", b"bearer open-sesame"]
    answers = [await fetch(rig, headers={"Authorization": offer}) for offer in offers]
    assert [answer.status_code for answer in answers] == [401, 401, 401, 401, 200]


@pytest.mark.parametrize(
    ("config", "token", "reason"),
    [
        ('[server]\nmetrics_listen = "0.0.0.0:0"', None, "needs metrics_token_file"),
        (GUARDED, None, "metrics_token_file: cannot read"),
        (GUARDED, "\n", "must hold one token"),
    ],
)
async def test_a_daemon_will_not_start_with_its_metrics_unguarded(rig, home, config, token, reason):
    if token:
        home.write("token", token)
    with pytest.raises(CannotStart, match=reason):
        await rig.start(config)


async def test_the_docs_and_the_alerts_name_the_series_that_there_are(busy, rig):
    exported = set(re.findall(r"# TYPE (harness_\w+)", (await fetch(rig)).text))
    section = (DOCS / "operating.md").read_text().partition("\n## Metrics\n")[2]
    assert set(re.findall(r"`(harness_\w+)", section)) == exported
    assert set(re.findall(r"harness_\w+", (DOCS / "alerts.yml").read_text())) < exported


@needs("promtool")
async def test_promtool_accepts_the_metrics_and_the_rules(busy, rig):
    assert await promtool("check", "metrics", stdin=(await fetch(rig)).content) == ""
    assert "SUCCESS: 8 rules found" in await promtool("check", "rules", DOCS / "alerts.yml")


@needs("promtool")
async def test_the_dead_listener_alert_waits_ten_minutes(home):
    labels = {"source": "channel.sb", "kind": "channel"}
    summary = {"summary": "channel.sb hears nothing; see `harness triggers`."}
    alert = {"exp_labels": labels, "exp_annotations": summary}
    up = 'harness_trigger_source_up{source="channel.sb",kind="channel"}'
    case = {
        "interval": "1m",
        "input_series": [{"series": up, "values": "1 0x15"}],
        "alert_rule_test": [
            {"eval_time": time, "alertname": "HarnessSourceDown", "exp_alerts": alerts}
            for time, alerts in (("10m", []), ("11m", [alert]))
        ],
    }
    plan = json.dumps({"rule_files": [str(DOCS / "alerts.yml")], "tests": [case]})
    assert "SUCCESS" in await promtool("test", "rules", home.write("plan.yml", plan))


@needs("prometheus")
async def test_a_real_prometheus_scrapes_the_daemon(rig, home):
    token = home.write("token", "open-sesame\n")
    await rig.start(GUARDED, webhook(), job())
    await rig.deliver()
    await rig.ended()
    target = httpx.URL(rig.daemon.status()["metrics_url"]).netloc.decode()
    scrape = {
        "job_name": "harness",
        "scrape_interval": "1s",
        "authorization": {"credentials_file": str(token)},
        "static_configs": [{"targets": [target]}],
    }
    config = {"scrape_configs": [scrape], "rule_files": [str(DOCS / "alerts.yml")]}
    prometheus = await asyncio.create_subprocess_exec(
        shutil.which("prometheus"),
        f"--config.file={home.write('prometheus.yml', json.dumps(config))}",
        f"--storage.tsdb.path={home.path / 'tsdb'}",
        "--web.listen-address=127.0.0.1:0",
        "--log.level=warn",
        env=home.environ,
    )

    def ports():
        sockets = psutil.Process(prometheus.pid).net_connections()
        return [s.laddr.port for s in sockets if s.status == psutil.CONN_LISTEN]

    async def query(expression):
        with suppress(httpx.HTTPError):  # until it is ready
            url = f"http://127.0.0.1:{port}/api/v1/query"
            answer = (await rig.http.get(url, params={"query": expression})).raise_for_status()
            return [result["value"][1] for result in answer.json()["data"]["result"]]

    try:
        (port,) = await until(ports)
        assert await until(lambda: query('up{job="harness"} == 1'), 60) == ["1"]
        assert await query('harness_runs_total{harness="review",outcome="success"}') == ["1"]
        assert await query('harness_trigger_events_total{outcome="fired"}') == ["1"]
        assert await query("process_open_fds > bool 0") == ["1"]
    finally:
        with suppress(ProcessLookupError):
            prometheus.terminate()
        await prometheus.wait()
