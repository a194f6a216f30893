"""Prints a Markdown table. Name measures to run only those: python -m benchmarks start idle"""

import os
import platform
import shutil
import sys

from benchmarks.measures import ALL

if missing := [program for program in ("webhook", "wrk") if not shutil.which(program)]:
    sys.exit(f"the benchmarks need {' and '.join(missing)}: apt-get install {' '.join(missing)}")
print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores\n")
print("| Measure | Result | Reach | |\n|---|---|---|---|")
for measure in ALL:
    if measure.__name__ in sys.argv[1:] or not sys.argv[1:]:
        for name, figure, reach, met in measure():
            print(f"| {name} | {figure} | {reach} | {'met' if met else 'MISSED'} |", flush=True)
