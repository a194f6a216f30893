"""Writes a run's prompt, seeded files and result. Each function raises CannotStart.

The shim does this, so that a large payload costs the daemon no time.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.execution.logfile import LogFile
from harness.execution.plan import RenderPrompt
from harness.execution.script import MountSources, RunFilePaths
from harness.git_files import head_commit
from harness.model.errors import CannotStart, InvalidEvent
from harness.model.facts import MAX_FACTS, Facts
from harness.model.text import plural
from harness.model.units import MIB
from harness.paths import private_opener
from harness.payloads.envelope import Event
from harness.payloads.seeds import Seed, declared_seeds
from harness.payloads.strict_json import utf8

MAX_CONTEXT = 4 * MIB
MAX_MASKED_FILE = 64 * MIB


@contextmanager
def _as_cannot_start() -> Iterator[None]:
    try:
        yield
    except InvalidEvent as error:
        raise CannotStart(str(error)) from None
    except OSError as error:
        raise CannotStart(f"cannot write the run's files: {error.strerror}") from None


@_as_cannot_start()
def prepare(paths: RunFilePaths, mount_sources: MountSources | None, schema: str | None) -> None:
    if paths.context:
        _create(Path(paths.context), b"")
    if paths.schema and schema:
        write_text(Path(paths.schema), schema)
    if paths.workspace:
        os.mkdir(paths.workspace, 0o700)
    if mount_sources:
        for folder in mount_sources.folders:
            folder.mkdir(mode=0o700, exist_ok=True)
        for path, data in mount_sources.files.items():
            _create(path, data)
        for path, target in mount_sources.home_links.items():
            # What an earlier run has put in its place is left there.
            with suppress(OSError), _parent_folder(mount_sources.home, path) as parent:
                os.symlink(target, path.name, dir_fd=parent)


@_as_cannot_start()
def render_prompt(paths: RunFilePaths, action: RenderPrompt, log: LogFile) -> None:
    assert action.template, "its file is read before the script is sent"
    assert paths.prompt
    text, missing = action.template.render(_read_event(paths), read_context(paths))
    _create(Path(paths.prompt), utf8(text + action.suffix))
    for name in missing:
        log.note("{{" + name + "}} is missing, and was left empty")


@_as_cannot_start()
def seed_workspace(paths: RunFilePaths, log: LogFile) -> None:
    if paths.workspace and (event := _read_event(paths)):
        seeds = declared_seeds(event.payload)
        write_seeds(Path(paths.workspace), seeds)
        log.note(f"workspace_files: seeded {plural(len(seeds), 'file')}")


@_as_cannot_start()
def write_result(paths: RunFilePaths, answer: str | None, log: LogFile, *, required: bool) -> None:
    """Also removes anything but a plain file, so that no reader follows a link made by the run."""
    path = Path(paths.result)
    if os.path.lexists(path):
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            log.note("the result was a link or not a file, and was removed")
            remove = shutil.rmtree if stat.S_ISDIR(status.st_mode) else os.unlink
            remove(path)
    if answer or (required and not path.exists()):
        _create(path, utf8(answer or ""))
    mask_file(paths.result, log)


@_as_cannot_start()
def mask_file(path: str | None, log: LogFile) -> None:
    if not (path and log.has_secrets and os.path.isfile(path)):
        return
    with open(path, "rb") as file:
        content, has_more = file.read(MAX_MASKED_FILE), file.read(1)
    if has_more:  # cut at the end of a line, so as to leave no part of a secret
        _create(Path(path), log.mask(content[: content.rfind(b"\n") + 1]))
        limit = f"{MAX_MASKED_FILE // MIB} MiB"
        raise CannotStart(f"{Path(path).name} was cut, as secrets are masked only up to {limit}")
    if (masked := log.mask(content)) != content:
        _create(Path(path), masked)


@_as_cannot_start()
def read_context(paths: RunFilePaths) -> str | None:
    if paths.context and os.path.getsize(paths.context) > MAX_CONTEXT:
        raise CannotStart(f"$HARNESS_CONTEXT_FILE is over the limit of {MAX_CONTEXT // MIB} MiB")
    return read_text(paths.context) if paths.context else None


def read_facts(paths: RunFilePaths, log: LogFile) -> Facts | None:
    """They only describe the run, so a mistake in them does not fail it."""
    if not os.path.isfile(paths.facts):
        return None
    try:
        with open(paths.facts, "rb") as file:
            return Facts.parse(log.mask(file.read(MAX_FACTS + 1)))
    except OSError as error:
        log.note(f"$HARNESS_FACTS_FILE is ignored: {error.strerror}")
    except ValueError as error:
        log.note(f"$HARNESS_FACTS_FILE is ignored: {error}")
    return None


@_as_cannot_start()
def note_cloned_commit(paths: RunFilePaths) -> None:
    if paths.workspace and (commit := head_commit(Path(paths.workspace))):
        _create(Path(paths.cloned), commit.encode())


@_as_cannot_start()
def restore_context(paths: RunFilePaths, original: Path) -> None:
    """Whatever a trial's `before` steps have added may have been written since."""
    assert paths.context
    with open(original, "rb") as file:
        _create(Path(paths.context), file.read(MAX_CONTEXT))


@_as_cannot_start()
def read_text(path: str) -> str:
    return Path(path).read_text("utf-8-sig", errors="replace")


@_as_cannot_start()
def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    _create(path, utf8(text))


def write_seeds(workspace: Path, seeds: Sequence[Seed]) -> None:
    root = Path(os.path.realpath(workspace))
    for index, seed in enumerate(seeds):
        label = f"workspace_files[{index}]"
        # The clone may have brought symlinks, so the path's spelling proves nothing.
        target = Path(os.path.realpath(root / seed.path))
        if not target.is_relative_to(root):
            raise CannotStart(f"{label}: a symlink leads outside the workspace")
        if any(name.casefold() == ".git" for name in target.relative_to(root).parts):
            raise CannotStart(f"{label}: a symlink leads into .git")
        try:
            _write_without_following(root, target.relative_to(root), seed.content)
        except OSError as error:
            raise CannotStart(f"{label}: cannot be written: {error.strerror}") from None


def _write_without_following(root: Path, path: Path, content: bytes) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
    with (
        _parent_folder(root, path) as parent,
        open(os.open(path.name, flags, 0o600, dir_fd=parent), "wb") as file,
    ):
        file.write(content)


@contextmanager
def _parent_folder(root: Path, path: Path) -> Iterator[int]:
    """Open one folder at a time, as `realpath` stops resolving symlinks once it meets a loop."""
    with ExitStack() as stack:
        folder = os.open(root, os.O_DIRECTORY)
        stack.callback(os.close, folder)
        for name in path.parts[:-1]:
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=folder)
            folder = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            stack.callback(os.close, folder)
        yield folder


def _read_event(paths: RunFilePaths) -> Event | None:
    return Event.parse(Path(paths.event).read_bytes()) if paths.event else None


def _create(path: Path, data: bytes) -> None:
    path.unlink(missing_ok=True)
    with open(path, "xb", opener=private_opener) as file:
        file.write(data)
