"""Finding the route that a mistyped path was meant for."""

from collections.abc import Collection, Iterator

_OWN_PREFIXES = (["hooks"], ["webhooks", "flows"])
_ROUTE_PREFIX_WORDS = ("hooks", "hook", "webhooks", "webhook", "flows")
_MAX_SEGMENTS = 16


def near_misses(path: str, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each webhook that `path` almost names, and how it differs, without quoting `path`."""
    segments = [segment for segment in path.split("/", _MAX_SEGMENTS) if segment]
    folded = [segment.lower().strip() for segment in segments]
    for name in names:
        for place, segment in enumerate(folded):
            if segment == name.lower() and (not place or folded[place - 1] in _ROUTE_PREFIX_WORDS):
                yield name, _difference(path, segments[:place], segments[place] == name)
                break


def _difference(path: str, before: list[str], spelled_right: bool) -> str:
    if before not in _OWN_PREFIXES:
        added = any(before[-len(own) :] == own for own in _OWN_PREFIXES)
        return "with a prefix added, as by a proxy" if added else "under the wrong prefix"
    if not spelled_right:
        return "with its name in other letter case, or with a space"
    if "//" in path:
        return "with a doubled slash"
    return "with a trailing slash" if path.endswith("/") else "by the wrong path"
