"""The report's sums and claims, and the two verbs that print it."""

import asyncio
import json
import os
import pty
import signal

import pytest
from markdown_it import MarkdownIt

from harness.trials.markdown import to_markdown
from harness.trials.report import Spread, build_report
from harness.trials.side_by_side import side_by_side
from harness.trials.text import sections
from tests.support.tables import LISTEN, agent, webhook
from tests.trials.trying import costs, history


def run(run_id, cost, **fields):
    times = {"started_at": "2026-01-01T00:00:00Z", "ended_at": "2026-01-01T00:00:10Z"}
    usual = {"name": "review", "run_id": run_id, "trigger": "webhook", "outcome": "success"}
    return usual | times | {"agent": {"cost_usd": cost}} | fields


def trial(changed, unchanged=()):
    """Each argument has, for each event, the costs of its repeats."""

    def runs(events):
        return [run(1, cost, original=n) for n, each in enumerate(events, 1) for cost in each]

    count = len(runs(changed)) + len(runs(unchanged))
    return {
        "trial_id": 1,
        "harness": "review",
        "state": "finished",
        "changes": {"model": "m"},
        "events": len(changed),
        "repeat": len(changed[0]),
        "runs": count,
        "completed": count,
        "originals": [run(n + 1, 1.0) for n in range(len(changed))],
        "changed": runs(changed),
        "unchanged": runs(unchanged),
    }


def cost_total(view):
    return next(total for total in build_report(view).totals if total.name == "cost_usd")


@pytest.mark.parametrize(
    ("changed", "verdict"),
    [
        ([[1, 1, 1], [0, 0, 0.9]], "lower"),
        ([[1, 1, 1], [0, 0, 1]], "within spread"),
        ([[1, 1, 9], [1, 9, 9]], "within spread"),
        ([[3, 3, 3], [2, 2, 2]], "higher"),
    ],
)
def test_it_claims_no_difference_within_the_spread(changed, verdict):
    view = trial(changed, unchanged=[[1, 2, 3], [1, 1, 1]])
    total = cost_total(view)
    assert (total.original, total.unchanged, total.verdict) == (2, Spread(3, 2, 4), verdict)
    assert ("one time in 10" in build_report(view).notes[-1]) == (verdict != "within spread")


def test_one_run_of_each_has_no_spread_and_so_no_verdict():
    view = trial([[9]], unchanged=[[1]])
    assert cost_total(view).verdict is None
    assert "only 1 event" in build_report(view).notes[0]
    assert "answers vary" in build_report(view).notes[1]


@pytest.mark.parametrize(
    "cut",
    [
        {"outcome": "cancelled"},
        {"outcome": "running"},
        {"outcome": "skipped", "reason": "budget"},
        {"outcome": "failed", "cause": "cost_cap"},
    ],
)
def test_an_event_that_was_cut_short_is_in_no_total(cut):
    view = trial([[2], [5]]) | {"max_cost": 7, "cost_usd": 7}
    view["changed"][1] |= cut
    assert (cost_total(view).original, cost_total(view).changed.mean) == (1, 2)


def test_an_event_that_never_started_has_no_rows():
    view = trial([[2], [5]])
    view["changed"][1] |= {"outcome": "cancelled", "ended_at": view["changed"][1]["started_at"]}
    assert [row["COST"] for row in sections(build_report(view))[0].rows] == ["$1.00", "$2.00"]


def test_a_cost_that_is_unknown_is_not_taken_for_nothing():
    view = trial([[2], [5]])
    view["changed"][1] |= {"outcome": "timed_out", "agent": {}, "cost_unknown": True}
    assert cost_total(view).changed is None


def test_a_run_that_never_started_is_not_shown_as_one_that_changed_nothing():
    view = trial([[2], [5]])
    dropped = view["changed"][1]
    dropped |= {"outcome": "skipped", "reason": "budget", "ended_at": dropped["started_at"]}
    assert len([*side_by_side(build_report(view), "changes_file")]) == 1


@pytest.mark.parametrize("text", ["@all | <b>x</b> `a`` ![i](//x/y) \\| \x1b[2J", "` #1 `"])
def test_the_text_of_others_is_only_ever_code_in_markdown(tmp_path, text):
    (tmp_path / "result").write_text(f"```\n{text}\n````\n</td>")
    view = trial([[1]]) | {"changes": {"model": text}}
    view["originals"][0] |= {"subject": text, "result_file": str(tmp_path / "result")}
    report = build_report(view)
    markdown = to_markdown(report, side_by_side(report, "result_file"))
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    leaves = [leaf for token in tokens for leaf in token.children or [token]]
    live = "".join(leaf.content for leaf in leaves if leaf.type not in ("code_inline", "fence"))
    assert not [mark for mark in ("@", "<b>", "#1", "`", "!") if mark in live]
    assert "\x1b" not in markdown
    assert sum(token.type == "fence" for token in tokens) == 2


@pytest.fixture
async def paid(rig, home):
    costs(home, 0.25, "Looks fine.")
    source = webhook(subject="#{{trigger_event.payload.number}}")
    await rig.start(LISTEN, source, agent())
    await history(rig, 2)
    costs(home, 0.1, "Found [b]one[/b]\x1b[2J.")


async def follow(rig, *args, **options):
    """Progress is sent on a timer, so the test's clock has to move."""
    command = asyncio.ensure_future(rig.home.cli(*args, **options))
    while not (await asyncio.wait([command], timeout=0.05))[0]:
        await rig.clock.advance(0.05)
    return command.result()


async def test_try_prints_the_report_and_trials_shows_it_again(paid, rig, home):
    home.write("~/short.md", b"\xef\xbb\xbfBe brief.\r\n")
    args = "--prompt-file", "short.md", "--set", "max_turns=7", "--set", "model=big-1", "--results"
    done = await follow(rig, "try", "review", *args, "--yes")
    assert done.returncode == 0
    assert "should cost about $0.50" in done.stderr
    assert "2 of 2 runs, $0.20" in done.stdout
    assert "of 2 runs" not in done.stderr
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert {"cost $0.50 $0.20", "turns 6 6", "succeeded 2 2"} <= set(lines)
    assert r"Looks fine. │ Found [b]one[/b]\x1b[2J." in lines
    argv = " ".join((await home.seen("review@1", 1))["argv"])
    assert all(part in argv for part in ("Be brief.", "big-1", "--max-turns 7"))

    assert (await home.cli("trials", 1, "--results")).stdout == done.stdout
    assert "max_turns = 7, model = big-1, prompt = short.md" in (await home.cli("trials")).stdout
    assert r"| cost | \$0.50 | \$0.20 |" in (await home.cli("trials", 1, "--markdown")).stdout
    report = await home.json("trials", 1)
    assert [event["subject"] for event in report["events"]] == ["#2", "#1"]
    assert report["totals"][1]["changed"] == {"mean": 0.2, "low": 0.2, "high": 0.2}
    assert "3 turns, $0.1000" in (await home.cli("logs", "review@1", "--run", 2)).stdout


async def test_it_asks_first(paid, rig, home):
    refused = await home.cli("try", "review")
    assert (refused.returncode, "add --yes" in refused.stderr) == (1, True)
    assert "no sandbox" in (await home.cli("try", "review", "--dry-run")).stdout
    keyboard, terminal = pty.openpty()
    for answer, trials in ((b"n\n", 0), (b"y\n", 1)):
        os.write(keyboard, answer)
        await home.cli("try", "review", "--detach", stdin=terminal)
        assert len(await rig.call("trials")) == trials
    os.close(keyboard)
    os.close(terminal)


async def test_ctrl_c_stops_it(paid, rig, home):
    home.hold()
    process = await home.spawn("try", "review", "--yes", "--json")
    await process.stderr.readuntil(b"Ctrl-C stops it")
    process.send_signal(signal.SIGINT)
    output = asyncio.ensure_future(process.communicate())
    while not (await asyncio.wait([output], timeout=0.05))[0]:
        await rig.clock.advance(0.05)
    assert (process.returncode, json.loads(output.result()[0])["state"]) == (1, "stopped")
