"""Which keys of a webhook go together."""

from harness.config.raw_table import Findings, among, strings
from harness.config.webhook_table import SCHEME_KEYS
from harness.model.records import Json
from harness.payloads.filters import EVERY_EVENT
from harness.schemes import SCHEMES, Scheme
from harness.schemes.base import NAMING_KEYS


def webhook_errors(table: Json) -> Findings:
    verify = table.get("verify")
    if not isinstance(verify, str) or not (scheme := SCHEMES.get(verify)):
        return
    for key in among(table, *SCHEME_KEYS):
        if key not in scheme.keys:
            yield key, _why_not(scheme, key)
    for key in scheme.required_keys:
        if key not in table:
            yield key, f"is required for {verify}"
    for what in ("event", "delivery"):
        if {f"{what}_header", f"{what}_path"} <= table.keys() & scheme.keys:
            yield f"{what}_path", f"cannot go with {what}_header; keep one of them"
    named = scheme.event_header or scheme.event_path or among(table, "event_header", "event_path")
    if "events" in table and not named and EVERY_EVENT not in strings(table["events"]):
        yield "events", f"needs event_header or event_path, as {verify} does not name the event"


def _why_not(scheme: Scheme, key: str) -> str:
    takers = " or ".join(f'"{name}"' for name, other in SCHEMES.items() if key in other.keys)
    if key in NAMING_KEYS:
        return f"the {scheme.name} preset knows where to find this; remove it"
    return f"{scheme.name} fixes its headers; remove it, or use verify = {takers}"
