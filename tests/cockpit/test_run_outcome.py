"""What a run did: its result, its changes and its link."""

import json
from contextlib import asynccontextmanager

import pytest

from harness_tui.navigation import OpenRun
from tests.cockpit.driver import SSH, open_cockpit
from tests.execution.bench import install, shell
from tests.support.home import until
from tests.support.tables import LISTEN, job, webhook

LINK = "https://forge.example/team/app/pulls/7?$(x)'"
CACHE = '''\
"""A cache of prices, shared by every request."""

import time

TTL = 300
_prices = {}


def price(sku, fetch):
    entry = _prices.get(sku)
    if entry and entry.at + TTL < time.time():
        return entry.value
    value = fetch(sku)
    _prices[sku] = Entry(value, time.time())
    return value
'''
STALE = {
    "path": "shop/cache.py",
    "line": 11,
    "end_line": None,
    "severity": "blocker",
    "title": "Only expired prices are served from the cache",
    "body": "The comparison is reversed. A fresh entry is fetched again on **every** request, and "
    "one older than `TTL` is returned for ever.",
    "suggestion": "    if entry and time.time() < entry.at + TTL:",
}
GROWTH = STALE | {
    "line": 13,
    "end_line": 14,
    "severity": "minor",
    "title": "The cache never shrinks",
    "body": "Each SKU that was ever asked for stays in memory.",
    "suggestion": None,
}
REVIEW = {"summary": "Adds a **price cache**.", "findings": [GROWTH, STALE], "earlier": []}
EDIT = """rm tests/test_cache.py; echo 'Prices are cached for a minute.' > NOTES.md
    sed -i 's/TTL = 300/TTL = 60  # seconds/' shop/cache.py"""


@asynccontextmanager
async def opened(rig, script, result=REVIEW, size=(120, 40), role=None, wait=True):
    home = rig.home
    install(home, "cp", "rm", "sed")
    home.write("~/app/shop/cache.py", CACHE)
    home.write("~/app/tests/test_cache.py", "def test_it_expires():\n    assert is_fresh(entry)\n")
    home.write("~/result", json.dumps(result))
    home.write("~/facts", json.dumps({"link": LINK}))
    keys = {
        "before": [shell('cp -r ~/app/. "$HARNESS_WORKSPACE"; cp ~/facts "$HARNESS_FACTS_FILE"')],
        "argv": shell(f'{script}\ncp ~/result "$HARNESS_RESULT_FILE"'),
    }
    await rig.start(SSH if role else LISTEN, webhook(), job(workspace=True, **keys))
    await rig.deliver(id="delivery-1")
    if wait:
        await rig.ended()
    async with open_cockpit(rig, size, role=role) as cockpit:
        await cockpit.wait_for("review")
        cockpit.app.post_message(OpenRun("review", 1))
        await cockpit.wait_for("esc back")
        yield cockpit


async def test_snapshots(rig, size, check_snapshot):
    async with opened(rig, EDIT, size=size) as cockpit:
        await cockpit.press("tab", "j")
        await check_snapshot(cockpit, "run-result", "reversed")
        await cockpit.press("tab")
        await check_snapshot(cockpit, "run-changes", "test_cache.py deleted")


async def test_both_appear_when_an_open_run_ends(rig, home):
    async with opened(
        rig, f"until test -e ~/go; do sleep 0.01; done; {EDIT}", wait=False
    ) as cockpit:
        assert "Changes" not in cockpit.text
        home.write("~/go", "")
        await cockpit.wait_for("Result", "Changes")
        await cockpit.press("tab")
        await cockpit.wait_for("Summary", "Adds a price cache.")
        await cockpit.press("j", "j")
        await cockpit.wait_for("14 ▌     _prices[sku]")


async def test_a_changed_line_cannot_hide_and_keys_go_from_file_to_file(rig):
    hiding = r"printf '++ b/evil\nrm -rf /\rls\n\033[8mhidden\n' > a"
    script = f"{hiding}; n=0; while [ $n -lt 99 ]; do echo $((n += 1)); done > b; echo last > c"
    async with opened(rig, script) as cockpit:
        await cockpit.press("tab", "tab")
        for row in ("+++ b/evil", r"+rm -rf /\rls", r"+\x1b[8mhidden"):
            await cockpit.wait_for(row)
        assert "+++ b/a" not in cockpit.text
        await cockpit.press("[")
        await cockpit.wait_for("▌b new ─")
        await cockpit.press("]")
        await cockpit.wait_for("+last")
        await cockpit.press("/", *"evil", "enter")
        await cockpit.wait_for("▌+++ b/evil")


async def test_a_finding_shows_no_file_outside_the_workspace(rig, home):
    private = home.write("~/private", "for nobody else\n" * 20)
    install(home, "ln")
    paths = [str(private), "link", "../1.log", "a\0b"]
    findings = [GROWTH | {"path": path, "line": 1, "title": "[b]x\x1b[2J"} for path in paths]
    result = {"findings": [*findings, {"path": 7}], "labels": ["bug"]}
    async with opened(rig, f"ln -s {private} link", result) as cockpit:
        await cockpit.press("tab")
        await cockpit.wait_for('"path": 7')
        await cockpit.wait_for('"bug"')
        for number in range(1, 5):
            await cockpit.press("j")
            await cockpit.wait_for(f"{number} of 4")
            assert "The workspace has no such line." in cockpit.text
        assert r"[b]x\x1b[2J" in cockpit.text


async def test_a_key_opens_the_link(rig, home, monkeypatch):
    browser = home.write("~/browser", '#!/bin/sh\necho "$1" > ~/opened', mode=0o755)
    monkeypatch.setenv("BROWSER", str(browser))
    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    async with opened(rig, "true") as cockpit:
        await cockpit.press("b")
        await cockpit.wait_for_toast("Opened")
    url = await until((home.path / "opened").read_text)
    assert url == "https://forge.example/team/app/pulls/7?%24%28x%29%27\n"


@pytest.mark.parametrize("role", ["full", None], ids=["the daemon's SSH", "a shell over SSH"])
async def test_over_ssh_it_copies_the_link(rig, monkeypatch, role):
    monkeypatch.setenv("BROWSER", "true")
    monkeypatch.setenv("SSH_CONNECTION", "" if role else "192.0.2.1 50000 192.0.2.2 22")
    async with opened(rig, "true", role=role) as cockpit:
        await cockpit.press("escape", "3")
        await cockpit.wait_for("b open link")
        await cockpit.press("b")
        await cockpit.wait_for_toast("Copied the link")
        assert cockpit.app.clipboard == LINK
