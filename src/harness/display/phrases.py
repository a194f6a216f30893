"""Short descriptions of a harness, a record or a delivery, and of amounts and times."""

from collections.abc import Mapping
from datetime import datetime

from harness.model.text import plural
from harness.model.units import brief_duration
from harness.protocol import messages as m

_LEFT_OUT = {
    "overtaken": "a newer event with the same key has overtaken; `harness replay` runs one anyway",
    "already_queued": "queued already",
    "no_harness": "the harness is not in the config; name another with --as",
    "unbound": "the harness does not bind the source",
    "filtered": "the filters in force refuse them",
    "unreadable": "the event file cannot be read",
    "nothing_to_do": "there was nothing to do; --cause nothing_to_do retries them anyway",
    "set_aside": "set aside; --run retries one anyway",
    "publish": "the work is done, and needs only `harness publish`; --cause publish redoes it",
}


def state(harness: m.Harness) -> str:
    """An idle triggered harness is armed, never just stopped."""
    if harness["state"] != "stopped":
        return harness["state"]
    if harness["armed"]:
        return "trial" if harness.get("in_trial") else "armed"
    return "off hours" if harness.get("enabled") and harness.get("in_hours") is False else "stopped"


def closed_gate(harness: m.Harness) -> str:
    """Why a triggered harness would not start a firing now, if so."""
    if harness.get("paused"):
        return "paused"
    if "limited_until" in harness:
        return "usage limit"
    if harness["triggered"] and harness.get("in_hours") is False:
        return "outside hours"
    return "over budget" if harness.get("over_budget") else ""


def fired_by(harness: m.Harness) -> str:
    causes = [
        t["source"] if t["state"] in ("connected", "listening") else f"{t['source']} ({t['state']})"
        for t in harness["triggers"]
    ]
    return ", ".join(causes + ([harness["schedule"]] if "schedule" in harness else []))


def outcome(record: m.Record) -> str:
    """A run with denied tools is marked, whatever its outcome."""
    denials = record.get("agent", {}).get("denials")
    return f"{record['outcome']} ({denials} denied)" if denials else record["outcome"]


def detail(record: m.Record) -> str:
    if later := record.get("succeeded_in"):
        return ", ".join(filter(None, (f"since succeeded in run {later}", _ending(record))))
    return _ending(record)


def _ending(record: m.Record) -> str:
    if record.get("reason") == "usage_limit":
        return "met the agent's usage limit, and was put back"
    if record.get("reason") == "try_later":
        return "asked to try later, and was put back"
    if record.get("reason") == "nothing_to_do":
        return "nothing to do"
    if record.get("reason") in ("not_started", "not_taken"):
        return f"{record.get('error') or 'its agent never started'}; its firing was put back"
    if "reason" in record:
        return f"{plural(record['coalesced'], 'firing')}: {record['reason']}"
    facts = [
        plural(record["windows"], "window") if "windows" in record else "",
        f"exit {record['exit_code']}" if record.get("exit_code") else record.get("signal"),
        record.get("error"),
        f"try {record['attempt']}" if "attempt" in record else "",
        f"approved by {record['approved_by']}" if "approved_by" in record else "",
        "cut by a crash" if record["outcome"] == "interrupted" and "ended_at" not in record else "",
    ]
    return ", ".join(filter(None, facts))


def took(record: m.Record) -> str:
    if "ended_at" not in record or record["ended_at"] == record["started_at"]:
        return ""
    start, end = map(datetime.fromisoformat, (record["started_at"], record["ended_at"]))
    return brief_duration((end - start).total_seconds())


def relative(moment: str | None, now: datetime) -> str:
    if moment is None:
        return ""
    seconds = (datetime.fromisoformat(moment) - now).total_seconds()
    if abs(seconds) < 1:
        return "now"
    return f"in {brief_duration(seconds)}" if seconds > 0 else f"{brief_duration(-seconds)} ago"


def dollars(amount: float | None) -> str:
    if amount is None:
        return ""
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


def cost(record: m.Record) -> str:
    return (
        "unknown"
        if record.get("cost_unknown")
        else dollars(record.get("agent", {}).get("cost_usd"))
    )


def spend(harness: m.Harness) -> str:
    """The last 24 hours, against the budgets if there are any."""
    cost = dollars(harness.get("cost_24h_usd"))
    if unknown := harness.get("unknown_costs_24h"):
        known = [cost] if harness.get("cost_24h_usd") else []
        cost = " + ".join([*known, f"{unknown} unknown"])
    if "max_cost_per_day" in harness:
        cost = f"{cost or dollars(0)} of {dollars(harness['max_cost_per_day'])}"
    runs = (
        f"{harness['runs_24h']} of {harness['max_runs_per_day']} runs"
        if "runs_24h" in harness
        else ""
    )
    return ", ".join(filter(None, (cost, runs)))


def decision(firing: m.FiringDecision | m.Fired | m.HarnessState) -> str:
    """What one harness did with a firing."""
    if "error" in firing:
        return "could not take it"
    match firing["decision"]:
        case "ignored":
            return "filtered it out"
        case "skipped":
            return f"skipped it (record {firing['run_id']})"
        case "started":
            return f"started run {firing['run_id']}"
    return "queued it"


def state_after(answer: m.HarnessState) -> str:
    """What a start, stop or restart has led to."""
    did = decision(answer) if "decision" in answer else f"is {answer['state']}"
    return f"{answer['name']} {did}"


def left_out(counts: Mapping[str, int]) -> list[str]:
    """A sentence for each reason why `retry` left events out."""
    return [f"Left out {count:,}: {_LEFT_OUT[reason]}." for reason, count in counts.items()]


def _status(firing: m.FiringStatus) -> str:
    text = f"{firing['harness']} {decision(firing)}"
    if became := firing.get("became"):
        noun = "run" if became == "started" else "record"
        return f"{text}, then {became} ({noun} {firing['run_id']})"
    if firing["decision"] == "ignored" and "reason" in firing:
        return f"{text}: {firing['reason']}"
    return text


def delivery_outcome(delivery: m.Delivery) -> str:
    """What became of a verified delivery or a notification, and why."""
    if firings := delivery.get("firings"):
        return ", ".join(map(_status, firings))
    if "filter" in delivery:
        return ": ".join(
            filter(None, (f"refused by {delivery['filter']}", delivery.get("message")))
        )
    reasons = {
        "duplicate": "its delivery ID was seen before",
        "rate_limited": "over rate_limit",
        "unavailable": "nothing could be recorded; check the disk",
    }
    return delivery.get("message") or reasons.get(delivery["decision"], "")


def count(number: int | None) -> str:
    """Zero is left blank."""
    return f"{number:,}" if number else ""


def duration(milliseconds: int | None) -> str:
    return "" if milliseconds is None else brief_duration(milliseconds / 1000)
