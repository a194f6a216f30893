"""What a run has spent on model calls, as its relay counted it."""

import json
import os
from contextlib import suppress
from pathlib import Path

from harness.model.records import Json
from harness.paths import StrPath, private_opener

Spend = Json
"""Fields of a record's `agent`: `cost_usd` and, after a call, the tokens and `models`."""


def save_spend(shim_folder: StrPath, spend: Spend) -> None:
    """For a run that a crash leaves with no ending. A full disk must not stop the run."""
    draft = Path(shim_folder, "spend.draft")
    with suppress(OSError):
        with open(draft, "w", opener=private_opener) as file:
            json.dump(spend, file)
        os.replace(draft, draft.with_suffix(".json"))


def saved_spend(shim_folder: StrPath) -> Spend | None:
    try:
        spend: Spend = json.loads(Path(shim_folder, "spend.json").read_bytes())
    except (OSError, ValueError):  # a power cut can leave it empty
        return None
    return spend
