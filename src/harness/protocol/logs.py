"""Reading a log. The daemon says where it is and when it grows; the bytes come from the disk."""

import mmap
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import BinaryIO

from harness.model.errors import UnknownRun
from harness.model.units import MIB
from harness.protocol.client import Client, NoDaemon
from harness.protocol.messages import LogLocation


async def read_log(
    client: Client, location: LogLocation, *, lines: int | None = None, follow: bool = False
) -> AsyncIterator[bytes]:
    """The log that the `logs` operation described as `location`, or its last `lines` lines."""
    live = follow and location["live"]
    file = _open(location["path"])
    try:
        if lines is not None:
            file.seek(_start_of_last(file, lines))
        while True:
            while chunk := file.read(MIB):
                yield chunk
            if not live:
                return
            try:
                growth = await client.ops.await_output(
                    name=location["name"], run_id=location.get("run_id"), size=file.tell()
                )
            except NoDaemon:
                yield file.read()  # what was written as the daemon stopped
                raise
            live = growth["live"]
            if live and growth["size"] < file.tell():  # a resident's log has started over
                yield file.read()
                file.close()
                file = _open(location["path"])
    finally:
        file.close()


def _open(path: str) -> BinaryIO:
    try:
        return open(path, "rb")
    except OSError as error:
        raise UnknownRun(f"cannot read {path}: {error.strerror}") from None


def _start_of_last(file: BinaryIO, lines: int) -> int:
    size = os.fstat(file.fileno()).st_size
    if not size or not lines:
        return size
    with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as content:
        end = size - 1
        for _ in range(lines):
            if (end := content.rfind(b"\n", 0, end)) < 0:
                break
    return end + 1


def stderr_file(state_folder: Path, source: str) -> Path:
    """What a source's program last wrote to stderr."""
    return state_folder / "sources" / f"{source}.stderr"


def stderr_note(file: Path) -> str:
    """How the source's error then ends."""
    return f"; its stderr is in {file}"
