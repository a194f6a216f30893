"""Who gave which command, for the daemon's log and the cockpit's feed."""

from collections import deque
from itertools import count
from typing import Any, NamedTuple

from harness import log
from harness.engine.engine import Engine
from harness.model.records import Json
from harness.model.text import plural
from harness.model.units import rfc3339
from harness.protocol.inbox import Act

KEPT_ACTS = 50

_PAST_TENSE = {
    "approve": "approved",
    "cancel": "cancelled",
    "down": "took down",
    "init": "wrote a config",
    "move_firings": "moved firings",
    "pause": "paused",
    "poll": "polled",
    "publish": "published",
    "reload": "reloaded",
    "replay": "replayed",
    "restart": "restarted",
    "resume": "resumed",
    "retry": "retried",
    "save_harness": "edited",
    "set_aside": "set aside",
    "set_finding_aside": "set aside",
    "shutdown": "shut down",
    "start": "started",
    "start_trial": "tried",
    "stop": "stopped",
    "stop_trial": "stopped",
    "trigger": "triggered",
    "up": "brought up",
    "use_profile": "used profile",
}
"""By operation. Any other changes nothing that lasts."""


class Acted(NamedTuple):
    act: Act


class Audit:
    def __init__(self, engine: Engine) -> None:
        self.latest = deque[Act](maxlen=KEPT_ACTS)
        self._engine = engine
        self._sequence = count(1)

    def record(self, who: str, operation: str, args: Json, result: Any) -> None:
        """Call this once the operation has succeeded."""
        if operation not in _PAST_TENSE or args.get("dry_run"):
            return
        act = Act(
            sequence=next(self._sequence),
            at=rfc3339(self._engine.clock.now()),
            who=who,
            did=_did(operation, args),
        )
        facts = (result if isinstance(result, dict) else {}) | args
        if name := facts.get("name") or facts.get("harness") or facts.get("project"):
            act["name"] = name
        if about := _about(operation, args, result):
            act["about"] = about
        log.info("an operator acted", who=who, did=act["did"], name=name, about=about)
        self.latest.append(act)
        self._engine.bus.publish(Acted(act))


def _did(operation: str, args: Json) -> str:
    if operation == "save_harness" and args.get("create"):
        return "created"
    if operation == "save_harness" and args.get("table") is None:
        return "deleted"
    return _PAST_TENSE[operation]


def _about(operation: str, args: Json, result: Any) -> str | None:
    match operation:
        case "retry":
            return plural(result.count("queued"), "event")
        case "set_aside":
            return plural(len(args["ids"]), "event") if args["ids"] else "any dropped events"
        case "start_trial" | "stop_trial":
            return f"trial {result['trial_id']}"
        case "set_finding_aside":
            return "a finding"
        case "pause" | "resume" if not args.get("name"):
            return "every harness"
    if "firing_id" in args:
        return f"firing {args['firing_id']}"
    return f"run {args['run_id']}" if args.get("run_id") else None
