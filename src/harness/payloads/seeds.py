"""A payload's `workspace_files`: the files that it asks to have placed in a run's workspace.

Messages name an entry by its position, as a path is the sender's text and must not reach a log.
"""

import base64
import re
import unicodedata
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from harness.model.errors import InvalidEvent
from harness.model.units import KIB, MIB
from harness.payloads.strict_json import utf8

MAX_FILES = 50
MAX_FILE_ENCODED = 96 * KIB
MAX_TOTAL_ENCODED = MIB
MAX_PATH_BYTES = 1024
MAX_NAME_BYTES = 255

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_WHITESPACE = re.compile(r"\s+", re.ASCII)


class InvalidSeeds(InvalidEvent):
    """The declaration breaks a rule."""


class SeedsTooLarge(InvalidSeeds):
    def __init__(self, what: str, size: int, cap: int, unit: str) -> None:
        super().__init__(f"{what}: {size} {unit} is {size - cap} over the cap of {cap} {unit}")


class Seed(NamedTuple):
    path: str
    content: bytes


def declared_seeds(payload: Any) -> list[Seed]:
    entries = payload.get("workspace_files") if isinstance(payload, dict) else None
    if entries is None:
        return []
    if not isinstance(entries, list):
        raise InvalidSeeds("workspace_files must be a list")
    if len(entries) > MAX_FILES:
        raise SeedsTooLarge("workspace_files", len(entries), MAX_FILES, "files")
    seeds: list[Seed] = []
    total = 0
    for index, entry in enumerate(entries):
        label = f"workspace_files[{index}]"
        match entry:
            case {"path": str(path), "content_base64": str(wrapped)}:
                encoded = _WHITESPACE.sub("", wrapped)
            case _:
                raise InvalidSeeds(
                    f"{label} must be an object with path and content_base64 strings"
                )
        if rule := _broken_path_rule(path):
            raise InvalidSeeds(f"{label}: path {rule}")
        seeds.append(Seed(str(PurePosixPath(path)), _decoded(label, encoded)))
        total += len(encoded)
    if total > MAX_TOTAL_ENCODED:
        raise SeedsTooLarge("workspace_files in total", total, MAX_TOTAL_ENCODED, "encoded bytes")
    _check_distinct(seeds)
    return seeds


def _broken_path_rule(path: str) -> str | None:
    if len(utf8(path)) > MAX_PATH_BYTES:
        return f"must fit in {MAX_PATH_BYTES} bytes"
    names = PurePosixPath(path).parts
    if _CONTROL.search(path):
        return "must not hold control characters"
    if "\\" in path:
        return "must not hold a backslash; use forward slashes"
    if path.startswith("/"):
        return "must be relative, not absolute"
    if not names or path.endswith("/"):
        return "must name a file"
    if names[0].startswith("~"):
        return "must be relative, and not start with ~"
    if ".." in names:
        return "must not hold .. (traversal)"
    if any(_fold_name(name) == ".git" for name in names):
        return "must not hold a .git segment"
    if max(len(name.encode()) for name in names) > MAX_NAME_BYTES:
        return f"must fit each segment in {MAX_NAME_BYTES} bytes"
    return None


def _fold_name(name: str) -> str:
    """macOS disks ignore case, and some also ignore invisible format characters."""
    return "".join(c for c in name.casefold() if unicodedata.category(c) != "Cf")


def _decoded(label: str, encoded: str) -> bytes:
    if len(encoded) > MAX_FILE_ENCODED:
        raise SeedsTooLarge(label, len(encoded), MAX_FILE_ENCODED, "encoded bytes")
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError:
        raise InvalidSeeds(f"{label}: content_base64 is not strict base64") from None


def _check_distinct(seeds: list[Seed]) -> None:
    paths = [unicodedata.normalize("NFC", seed.path) + "/" for seed in seeds]
    for later, path in enumerate(paths):
        for earlier, other in enumerate(paths[:later]):
            if path.startswith(other) or other.startswith(path):
                clash = "is a duplicate of" if path == other else "is both file and folder with"
                raise InvalidSeeds(
                    f"workspace_files[{later}]: path {clash} workspace_files[{earlier}]"
                )
