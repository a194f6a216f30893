"""Writing a run's prompt, seeded files and result. A large payload costs the daemon no time."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.execution.logfile import LogFile
from harness.execution.shim.script import Files, Work
from harness.execution.workspace import write_seeds
from harness.model.errors import CannotStart, InvalidEvent
from harness.model.text import plural
from harness.paths import private_opener
from harness.payloads.envelope import Event
from harness.payloads.seeds import declared_seeds
from harness.payloads.strict_json import utf8


class RunFiles:
    """Its methods raise CannotStart."""

    def __init__(self, files: Files, log: LogFile) -> None:
        self._files = files
        self._log = log

    def prepare(self, work: Work) -> None:
        files = self._files
        with _explained():
            if files.workspace:
                os.mkdir(files.workspace, 0o700)
            if work.mounts:
                for folder in work.mounts.folders:
                    folder.mkdir(mode=0o700, exist_ok=True)
                for path, text in work.mounts.files.items():
                    _create(path, text.encode())
            if work.template and files.prompt:
                text, missing = work.template.render(self._event())
                _create(Path(files.prompt), utf8(text))
                for name in missing:
                    self._log.note(f"{{{{{name}}}}} is missing, and was left empty")

    def seed(self) -> None:
        with _explained():
            if self._files.workspace and (event := self._event()):
                seeds = declared_seeds(event.payload)
                write_seeds(Path(self._files.workspace), seeds)
                self._log.note(f"workspace_files: seeded {plural(len(seeds), 'file')}")

    def settle_result(self, answer: str | None, *, needed: bool) -> None:
        """Leave a plain file of the run's own, so that no reader follows a link that it made."""
        path = Path(self._files.result)
        with _explained():
            if os.path.lexists(path) and not _is_plain(path):
                self._log.note("the result was a link or not a file, and was removed")
                shutil.rmtree(path) if stat.S_ISDIR(path.lstat().st_mode) else path.unlink()
            if answer or (needed and not path.exists()):
                _create(path, utf8(answer or ""))

    def _event(self) -> Event | None:
        return Event.parse(Path(self._files.event).read_bytes()) if self._files.event else None


def _is_plain(path: Path) -> bool:
    status = path.lstat()
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1


def _create(path: Path, data: bytes) -> None:
    path.unlink(missing_ok=True)
    with open(path, "xb", opener=private_opener) as file:
        file.write(data)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except InvalidEvent as error:
        raise CannotStart(str(error)) from None
    except OSError as error:
        raise CannotStart(f"cannot write the run's files: {error.strerror}") from None
