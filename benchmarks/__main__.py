"""Prints a Markdown table, in which each figure is the range over several runs.

A section is a module with a tuple of MEASURES. A measure is a generator of rows: what was
measured, the figure, the target (or "" for none), and whether it was met.
"""

import argparse
import os
import platform
import re
import shutil
import sys
from collections import defaultdict
from importlib import import_module

SECTIONS = (
    "peer",
    "load",
    "size",
    "clients",
    "stats",
    "cockpit",
    "queue",
    "execution",
    "relay",
    "checkout",
    "workers",
)

_NUMBER = re.compile(r"([-+]?\d+(?:[,.]\d+)*)")


def as_range(figures):
    """Makes "3.1 to 3.4 ms" of "3.4 ms" and "3.1 ms"."""
    parts = [_NUMBER.split(figure) for figure in figures]
    if len({tuple(each[::2]) for each in parts}) > 1:  # they are worded differently
        return " / ".join(figures)

    def span(spellings):
        if len(distinct := set(spellings)) == 1:
            return spellings[0]
        low, *_, high = sorted(distinct, key=lambda number: float(number.replace(",", "")))
        return f"{low} to {high}"

    return "".join(map(span, zip(*parts, strict=True)))


def rows(measure, runs):
    results = defaultdict(list)
    for _ in range(runs):
        for name, figure, target, met in measure():
            results[name, target].append((figure, met))
    for (name, target), taken in results.items():
        missed = sum(not met for _, met in taken)
        verdict = target and (f"MISSED in {missed} of {len(taken)}" if missed else "met")
        yield name, as_range([figure for figure, _ in taken]), target, verdict


def main():
    named = {section: import_module(f"benchmarks.{section}").MEASURES for section in SECTIONS}
    listing = (f"{s}: {' '.join(m.__name__ for m in measures)}" for s, measures in named.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        epilog="\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="sections or measures; by default, all")
    parser.add_argument("--runs", type=int, default=3, help="of each measure; by default, 3")
    options = parser.parse_args()
    named = {m.__name__: (m,) for measures in named.values() for m in measures} | named
    if unknown := [name for name in options.names if name not in named]:
        parser.error(f"no section or measure is named {unknown[0]}; see --help")
    if missing := [program for program in ("webhook", "wrk") if not shutil.which(program)]:
        sys.exit(f"the benchmarks need these: apt-get install {' '.join(missing)}")

    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
    print("| Measure | Result | Target | |\n|---|---|---|---|")
    for name in options.names or SECTIONS:
        for measure in named[name]:
            for row in rows(measure, options.runs):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
