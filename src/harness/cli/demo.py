"""`harness demo`."""

import asyncio
import signal
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from harness.cli.listings import run_row
from harness.cli.options import Options, verb
from harness.cli.output import print_json, print_lines, print_table
from harness.cli.progress import Progress
from harness.cli.tui import on_a_terminal, open_cockpit

if TYPE_CHECKING:
    from harness.demo.tour import Tour

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


@verb("demo")
@click.option("--print", "printed", is_flag=True, help="Print a short tour, even on a terminal.")
def demo(options: Options, printed: bool) -> None:
    """See it work, with no account, agent or network.

    On a terminal, it opens the cockpit on a made-up project. Your own config and state are
    untouched.

    $ harness demo
    $ harness demo --print
    """
    _treat_stop_signals_as_ctrl_c()
    from harness.demo.live import live_demo, shell_guide
    from harness.demo.tour import take_tour

    if on_a_terminal() and not (printed or options.json):
        with live_demo() as settings:
            guide = shell_guide(settings.paths)
            open_cockpit(replace(options, log_file=None), settings.paths, lambda: settings, guide)
        return
    with Progress(options, "Running the demo"):
        tour = asyncio.run(take_tour())
    if options.json:
        print_json(tour._asdict())
    else:
        _print(tour)


def _treat_stop_signals_as_ctrl_c() -> None:
    """So that the demo ends its runs and removes its folder, however it is stopped."""
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupt(*_: object) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: None)  # a second signal must not stop the cleanup
        signal.raise_signal(signal.SIGINT)

    for number in _STOP_SIGNALS:
        signal.signal(number, interrupt)


def _print(tour: "Tour") -> None:
    print_lines(f"A real daemon, in a temporary folder, took these deliveries at {tour.url}", "")
    print_table(
        {"SENT": s["sent"], "STATUS": s["status"], "BECAME": s["became"]} for s in tour.steps
    )
    print_lines("", "Its history (`harness runs review`):", "")
    print_table(map(run_row, tour.runs))
    print_lines("", "The first review, by a stand-in agent (`harness logs review --run 1`):", "")
    print_lines(*(f"  {line}" for line in tour.log.splitlines()))
    print_lines("", "The event file that it read ($HARNESS_EVENT_FILE):", "")
    print_json(tour.event)
    print_lines(
        "", "Next: `harness add review` sets up a real review bot; `harness init` is a plain start."
    )
