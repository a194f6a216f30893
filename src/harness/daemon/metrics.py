"""`GET /metrics` for Prometheus."""

import hmac
from collections import Counter, defaultdict
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from harness.config.daemon_tables import ServerTable
from harness.config.files import read_text
from harness.engine.engine import Engine
from harness.engine.resident import Resident
from harness.model.announcements import ConfigRejected, ConfigReloaded, RunFinished
from harness.model.errors import CannotStart
from harness.model.records import Outcome, State
from harness.model.units import is_loopback
from harness.model.workers import WorkerState
from harness.sources.source import SourceState
from harness.sources.webhook.responses import NOT_FOUND, UNAUTHORIZED

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_DURATION_BUCKETS = (1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200)
_ENDINGS = [outcome for outcome in Outcome if outcome.is_final]


class MetricsApp:
    def __init__(self, engine: Engine, server: ServerTable) -> None:
        self._token = read_token(server)
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._registry.register(_Collector(engine))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._answer(Request(scope))(scope, receive, send)

    def _answer(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD") or request.scope["path"] != "/metrics":
            return NOT_FOUND
        word, _, token = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
        if self._token and not (
            word.lower() == b"bearer" and hmac.compare_digest(token, self._token)
        ):
            return UNAUTHORIZED
        return Response(generate_latest(self._registry), media_type=_TEXT_FORMAT)


def read_token(server: ServerTable) -> bytes | None:
    """The token that a scrape must bear, if any. Raises CannotStart."""
    assert server.metrics_listen
    if server.metrics_token_file is None:
        if not is_loopback(server.metrics_listen.host):
            raise CannotStart(
                "metrics_listen is not a loopback address, so it needs metrics_token_file"
            )
        return None
    try:
        token = read_text(server.metrics_token_file).strip()
    except ValueError as error:
        raise CannotStart(f"metrics_token_file: {error}") from None
    if len(token.split()) != 1:
        raise CannotStart(f"metrics_token_file: {server.metrics_token_file} must hold one token")
    return token.encode()


class _Collector(Collector):
    """Reads the daemon's state at each scrape, so a removed harness or source has no series."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._endings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._config_ok = True
        self._durations = Histogram(
            "harness_run_duration_seconds",
            "How long runs took.",
            ["harness"],
            buckets=_DURATION_BUCKETS,
            registry=None,
        )
        engine.bus.on(RunFinished, self._run_finished)
        engine.bus.on(ConfigRejected, self._config_rejected)
        engine.bus.on(ConfigReloaded, self._config_reloaded)

    def collect(self) -> Iterator[Metric]:
        yield from self._sources()
        yield from self._harnesses()
        yield from self._workers()
        for family in self._durations.collect():
            family.samples = [s for s in family.samples if not s.name.endswith("_created")]
            yield family
        yield GaugeMetricFamily(
            "harness_config_ok", "0 while a reload is rejected.", self._config_ok
        )

    def _run_finished(self, change: RunFinished) -> None:
        name, record, _ = change
        if self._engine.find_triggered(name):  # a run may outlast its harness, and its series
            self._endings[name][record.outcome] += 1
            if record.exit_code is not None or record.signal:
                self._durations.labels(name).observe(record.duration_ms / 1000)

    def _config_rejected(self, _: ConfigRejected) -> None:
        self._config_ok = False

    def _config_reloaded(self, _: ConfigReloaded) -> None:
        self._config_ok = True
        for name in [name for name in self._endings if not self._engine.find_triggered(name)]:
            del self._endings[name]
            self._durations.remove(name)

    def _sources(self) -> Iterator[Metric]:
        up = _gauge("trigger_source_up", "1 while connected or listening.", "source", "kind")
        events = _counter("trigger_events", "Events by what became of them.", "source", "outcome")
        last = _gauge(
            "trigger_last_event_timestamp", "When the last verified event came.", "source"
        )
        reconnects = _counter("trigger_reconnects", "Times a channel had to reconnect.", "source")
        unrecorded = _counter("trigger_unrecorded", "Events refused as the disk failed.", "source")
        for reference, source in self._engine.sources.by_reference.items():
            is_up = source.state in (SourceState.CONNECTED, SourceState.LISTENING)
            up.add_metric([reference, source.kind], is_up)
            for outcome, count in source.counters.items():
                events.add_metric([reference, outcome], count)
            unrecorded.add_metric([reference], source.unrecorded)
            if source.last_event_at:
                last.add_metric([reference], source.last_event_at.timestamp())
            if source.kind == "channel":
                reconnects.add_metric([reference], source.view()["reconnects"])
        yield from (up, events, last, reconnects, unrecorded)

    def _harnesses(self) -> Iterator[Metric]:
        engine = self._engine
        states = _gauge(
            "harness_state", "1 for the state that a harness is in.", "harness", "state"
        )
        runs = _counter("runs", "Run records by outcome.", "harness", "outcome")
        failures = _gauge("consecutive_failures", "Failed runs since the last success.", "harness")
        upcoming = _gauge("scheduled_next_run_timestamp", "When the next window is.", "harness")
        cost = _counter("cost_usd", "What the agent has reported spending.", "harness")
        spent = _gauge("over_budget", "1 while a budget holds firings back.", "harness")
        held = _gauge("held_firings", "Firings in the queue.", "harness")
        unpublished = _gauge("unpublished_runs", "Runs whose after steps are held.", "harness")
        running = _gauge("runs_in_flight", "Runs that hold a slot.", "harness")
        paused = _gauge("paused", "1 while a pause holds firings back.", "harness")
        for name in engine.tables():
            current = engine.state_of(name)
            for state in State:
                states.add_metric([name, state], state is current)
            if isinstance(harness := engine.harness(name), Resident):
                failures.add_metric([name], harness.failed_tries)
                continue
            held.add_metric([name], engine.store.firings.backlog(name).firings)
            unpublished.add_metric([name], engine.store.publications.count(name))
            running.add_metric([name], len(engine.in_flight.of(name)))
            paused.add_metric([name], engine.is_paused(name))
            self._durations.labels(name)  # start at zero, or rate() would miss the first run
            for outcome in _ENDINGS:
                runs.add_metric([name, outcome], self._endings[name][outcome])
            totals = engine.store.runs.totals(name)
            failures.add_metric([name], totals.consecutive_failures)
            spent.add_metric([name], engine.over_budget(harness))
            if totals.cost_usd is not None:
                cost.add_metric([name], totals.cost_usd)
            if window := engine.next_run_at(name):
                upcoming.add_metric([name], window.timestamp())
        yield from (
            states,
            runs,
            failures,
            upcoming,
            cost,
            spent,
            held,
            unpublished,
            running,
            paused,
        )

    def _workers(self) -> Iterator[Metric]:
        labels = ("worker", "pool")
        up = _gauge("worker_up", "1 while a worker is being heard from.", *labels)
        slots = _gauge("worker_slots", "How many runs a worker takes at once.", *labels)
        runs = _gauge("worker_runs", "Runs in flight on a worker.", *labels)
        heard = _gauge("worker_last_heard_timestamp", "When a worker was last heard from.", *labels)
        taken = Counter(run.record.worker for run in self._engine.in_flight)
        for worker in self._engine.workers():
            if worker.state is not WorkerState.REFUSED:  # a refused worker's name is not verified
                values = [worker.name, worker.pool]
                up.add_metric(values, worker.state is not WorkerState.SILENT)
                slots.add_metric(values, worker.slots)
                runs.add_metric(values, taken[worker.name])
                heard.add_metric(values, worker.last_heard_at.timestamp())
        yield from (up, slots, runs, heard)


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"harness_{name}", meaning, labels=labels)


def _counter(name: str, meaning: str, *labels: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"harness_{name}", meaning, labels=labels)
