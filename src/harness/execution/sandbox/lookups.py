"""Noticing a program that ignores the proxy: it asks a name server, which no other does."""

import socket
from collections.abc import Callable
from contextlib import suppress

PORT = 53
_HEADER = 12
_NO_SUCH_NAME = b"\x81\x83\x00\x01" + bytes(6)


def refuse_lookup(server: socket.socket, note: Callable[[str], None]) -> None:
    """Answer one query with "no such name". Nothing is looked up."""
    with suppress(OSError):
        query, sender = server.recvfrom(512)
        labels, at = [], _HEADER
        while at < len(query) and (length := query[at]):
            labels.append(query[at + 1 : at + 1 + length].decode("ascii", errors="replace"))
            at += 1 + length
        if len(labels) > 1:  # a single label is the machine's own name
            note(
                f"a program tried to reach {'.'.join(labels)} without the proxy, which is the only "
                "way out; give it the address in HTTPS_PROXY (Node's fetch needs 22.21 or later)"
            )
        question = query[_HEADER : at + 5]
        server.sendto(query[:2] + _NO_SUCH_NAME + question, sender)
