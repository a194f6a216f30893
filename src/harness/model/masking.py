"""Replacing secrets in a stream of bytes, wherever its reads happen to end."""

import re
from collections.abc import Mapping

ECHOED_BYTES = 2


def masks_for(secrets: Mapping[bytes, str]) -> dict[bytes, bytes]:
    """What to show in place of each. It has no quote, so JSON around it stays valid."""
    return {secret: f"[masked {name}]".encode() for secret, name in secrets.items()}


class Masker:
    """Holds back the end of a read for as long as it could be the start of a secret."""

    def __init__(self, masks: Mapping[bytes, bytes], *, echo: bool = False) -> None:
        """With `echo`, the first two bytes are not held, so that a typist sees each key."""
        self._masks = masks
        self._echoed_bytes = ECHOED_BYTES if echo else 0
        self._held = b""
        self._shown = 0
        """How many of the held bytes have been passed on already."""

    def mask(self, data: bytes) -> bytes:
        """For a whole text. It leaves the stream as it is."""
        return self._replace(data, self._matches(data), 0, len(data))

    def feed(self, data: bytes) -> bytes:
        data = self._held + data
        matches = self._matches(data)
        cut = min((_partial_start(data, secret) for secret in self._masks), default=len(data))
        for start, end, _ in reversed(matches):
            if start < cut < end:
                cut = start
        end = len(data) if len(data) - cut <= self._echoed_bytes else cut
        ready = [match for match in matches if match[1] <= cut]
        output = self._replace(data, ready, self._shown, end)
        self._held, self._shown = data[cut:], max(end, self._shown) - cut
        return output

    def flush(self) -> bytes:
        held, shown = self._held, self._shown
        self._held, self._shown = b"", 0
        return self._replace(held, self._matches(held), shown, len(held))

    def _matches(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """The start, end and mask of each, in order. Of two that start together, longest first."""
        found = [
            (match.start(), match.end(), mask)
            for secret, mask in self._masks.items()
            if secret in data
            for match in re.finditer(re.escape(secret), data)
        ]
        return sorted(found, key=lambda match: (match[0], -match[1]))

    @staticmethod
    def _replace(data: bytes, matches: list[tuple[int, int, bytes]], at: int, stop: int) -> bytes:
        parts = []
        for start, end, mask in matches:
            if end > at:
                parts += [data[at:start], mask]
                at = end
        return b"".join([*parts, data[at:stop]])


def _partial_start(data: bytes, secret: bytes) -> int:
    """Where `data` starts to end with a part of `secret`, or else its length."""
    start = max(0, len(data) - len(secret) + 1)
    while (start := data.find(secret[:1], start)) >= 0:
        if secret.startswith(data[start:]):
            return start
        start += 1
    return len(data)
