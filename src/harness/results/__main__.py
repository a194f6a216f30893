"""The step that checks a run's result: `SCHEMA_FILE RESULT_FILE`. A fit leaves only the JSON.

It is a process of its own, because the shim has no installed packages, and so that the run's
timeout can end a slow pattern.
"""

import atexit
import gc
import json
import sys
from pathlib import Path

from harness.model.units import MIB
from harness.results import MISFIT
from harness.results.schema import fitting_json

MAX_RESULT = 8 * MIB


def main(schema: Path, result: Path) -> int:
    try:
        if result.stat().st_size > MAX_RESULT:
            raise ValueError(f"the answer is over the limit of {MAX_RESULT // MIB} MiB")
        fitting = fitting_json(result.read_text("utf-8-sig"), json.loads(schema.read_bytes()))
    except ValueError as problems:
        sys.stdout.buffer.write(f"{problems}\n".encode(errors="backslashreplace"))
        return MISFIT
    result.write_text(fitting, "utf-8")
    return 0


atexit.register(gc.freeze)  # spares the last collections, a seventh of its time
sys.exit(main(*map(Path, sys.argv[1:])))
