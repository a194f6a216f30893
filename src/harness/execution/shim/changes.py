"""Saves the patch of what a run changed in its workspace."""

from contextlib import suppress
from pathlib import Path

from harness.execution.logfile import LogFile
from harness.execution.script import ChangeSteps
from harness.execution.shim.supervisor import Supervisor
from harness.model.errors import CannotStart
from harness.paths import private_opener


def save_changes(steps: ChangeSteps, supervisor: Supervisor, log: LogFile) -> None:
    """A failure here does not change the run's outcome. The file says that it is incomplete."""
    supervisor.wait_for_leftovers()
    patch = b"# The changes could not be recorded.\n"
    with suppress(CannotStart, OSError):
        if supervisor.run(steps.after, log, log.write).code == 0:
            patch = log.mask(Path(steps.output).read_bytes())
    try:
        with open(steps.saved_as, "wb", opener=private_opener) as file:
            file.write(patch)
    except OSError as error:
        log.note(f"cannot save the run's changes: {error.strerror}")
