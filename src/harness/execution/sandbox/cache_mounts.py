"""The folders of the cache that a `before` step has asked to show in the sandbox, read-only.

The list is a file that no sandbox can reach, so neither an agent nor a payload can add to it.
"""

import os
from pathlib import Path

from harness.execution.script import RunFilePaths
from harness.execution.terminal import Command
from harness.model.errors import CannotStart


def with_cache_mounts(command: Command, paths: RunFilePaths) -> Command:
    """`command` starts bubblewrap. Raises CannotStart."""
    flags = [flag for folder in _listed(paths) for flag in ("--ro-bind", folder, folder)]
    last_mount = command.argv.index("--remount-ro")
    return command._replace(argv=[*command.argv[:last_mount], *flags, *command.argv[last_mount:]])


def _listed(paths: RunFilePaths) -> list[str]:
    try:
        lines = Path(paths.mounts).read_bytes().splitlines()
    except OSError as error:
        raise CannotStart(f"HARNESS_MOUNTS_FILE cannot be read: {error.strerror}") from None
    folders = [Path(os.fsdecode(line)) for line in dict.fromkeys(lines) if line]
    cache = Path(os.path.realpath(paths.cache))
    for folder in folders:
        # With no link on the way, since what is cached may have come from a stranger.
        is_plain = os.path.realpath(folder) == str(folder) and folder.is_dir()
        if not is_plain or cache not in folder.parents:
            raise CannotStart(
                "HARNESS_MOUNTS_FILE may name only folders inside HARNESS_CACHE_DIR, and no link"
            )
    return list(map(str, folders))
