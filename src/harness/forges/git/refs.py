"""Many refs at once, as git's `packed-refs` file. One write replaces a file or process for each."""

import os

Refs = dict[str, str]
"""Object IDs, by the ref's full name."""

BRANCHES, TAGS = "refs/heads/", "refs/tags/"


def parse_refs(packed: bytes) -> Refs:
    lines = (line for line in packed.splitlines() if not line.startswith((b"#", b"^")))
    return {os.fsdecode(name): target.decode() for target, name in map(bytes.split, lines)}


def format_refs(refs: Refs) -> bytes:
    return os.fsencode("".join(f"{target} {name}\n" for name, target in sorted(refs.items())))
