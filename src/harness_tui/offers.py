"""Which actions make sense for the daemon, a harness, a run or a held firing."""

from harness.protocol.messages import Harness, NamedRecord, Queued
from harness_tui import requests as r
from harness_tui.requests import Offer, Offers
from harness_tui.state import State


def for_daemon(state: State) -> Offers:
    offers: Offers = {"add": r.Add(), "new": r.Edit(None)}
    if not state.has_config:
        offers["init"] = r.WriteStarter()
    if state.harnesses:
        paused = state.overview["paused"]
        offers["pause_all"] = Offer(r.Pause(None, not paused), f"{_toggle(paused)} all")
    if state.profiles:
        offers["profile"] = r.SwitchProfile()
    return offers | {"reload": r.Reload()}


def for_harness(view: Harness) -> Offers:
    offers = Offers()
    has_process = "pid" in view or view.get("running")
    if view["triggered"] or not has_process:
        offers["run"] = r.RunNow(view)
    at_rest = view["state"] in ("stopped", "failed")
    if not at_rest or view.get("enabled") or view.get("held_count"):
        offers["stop"] = r.Stop(view)
    if view["triggered"]:
        offers["pause"] = _pause(view)
    if has_process:
        offers["attach"] = r.Attach(view)
    if "file" in view:
        offers["edit"] = r.Edit(view["name"])
    if has_process:
        offers["restart"] = r.Restart(view)
    if "file" in view:
        offers["delete"] = r.Delete(view["name"])
    return offers


def for_run(run: NamedRecord, state: State) -> Offers:
    view, offers = state.harnesses.get(run["name"]), Offers()
    if view and run["outcome"] == "running":
        offers |= {"stop": r.Stop(view, run), "attach": r.Attach(view, run)}
    if view and "event_id" in run:
        offers["replay"] = r.Replay(run)
    return offers


def for_firing(firing: Queued, state: State) -> Offers:
    offers: Offers = {"approve": r.Approve(firing)} if firing["waiting_for"] == "approval" else {}
    offers["cancel"] = r.Cancel(firing)
    if view := state.harnesses.get(firing["harness"]):
        offers["pause"] = _pause(view)
    return offers


def _pause(view: Harness) -> Offer:
    paused = view.get("paused", False)
    return Offer(r.Pause(view["name"], not paused), _toggle(paused))


def _toggle(paused: bool) -> str:
    return "resume" if paused else "pause"
