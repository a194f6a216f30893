"""Checks of sources, as declared and as they are doing."""

from collections.abc import Iterator, Mapping

from harness.config.daemon_tables import ServerTable
from harness.config.model import Config
from harness.daemon.doctor.finding import Finding
from harness.model.refusals import with_hints
from harness.model.text import plural
from harness.protocol import messages

_REJECTED = {
    "too_large": ("as too large", "raise max_body"),
    "rate_limited": ("over rate_limit", "raise rate_limit, or filter more out"),
    "invalid": ("as invalid", "`harness deliveries` says what was wrong"),
}


def check_sources(config: Config, server: ServerTable) -> Iterator[Finding]:
    for reference, table in config.sources.items():
        if not table.enabled:
            continue
        if not config.bindings[reference]:
            fix = f'add "{reference}" to the triggers of a harness, or remove the table'
            yield Finding("warning", "unbound", reference, "is unbound: no harness lists it", fix)
        if reference.startswith("webhook.") and not server.webhook_listen:
            fix = 'set webhook_listen = "127.0.0.1:8484" under [server], and restart the daemon'
            yield Finding("error", "no_listener", reference, "has no listener to arrive on", fix)


def check_live_source(view: messages.Source) -> Iterator[Finding]:
    source = view["source"]
    if view["state"] in ("backoff", "error"):
        message = f"is in {view['state']} since {view['state_since']}: {view.get('last_error')}"
        fix = "check the server, url and headers"
        if "program" in view:
            fix = "run its argv yourself, in the config's folder and with its env_file"
        yield Finding("error", "source_down", source, message, fix)
    for count, hint in with_hints(view.get("refusals", {})):
        what, _, fix = hint.partition(": ")
        yield Finding("warning", "refusals", source, f"refused {count} for {what}", fix)
    for hint in view.get("hints", []):
        what, _, fix = hint.partition(": ")
        yield Finding("warning", "misdirected", source, what, fix)
    for counter, (why, fix) in _REJECTED.items():
        if refused := view["counters"].get(counter):
            yield Finding("warning", "turned_away", source, f"refused {refused} {why}", fix)


def check_listener(rejections: Mapping[str, int]) -> Iterator[Finding]:
    if count := rejections.get("too_many_requests"):
        message = f"answered {plural(count, 'request')} with 503, as every slot was taken"
        fix = "set wait_when_busy, or put a buffering proxy in front; then deliver again"
        yield Finding("warning", "listener_full", "server", message, fix)
    if count := rejections.get("too_many_connections"):
        message = f"closed {plural(count, 'stalled connection')} to make room for new ones"
        fix = "put a proxy in front, or raise the daemon's limit on open files"
        yield Finding("warning", "listener_full", "server", message, fix)
