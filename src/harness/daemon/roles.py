"""Who is on the other end of a control connection, and what they may do."""

import os
import pwd
import socket
import struct
from typing import Literal, Protocol

Role = Literal["full", "read_only"]

_CREDENTIALS = struct.Struct("iII")


class ServeControl(Protocol):
    """Serves the control protocol on a connected socket. `who` goes into an approval's record."""

    def __call__(self, connected: socket.socket, role: Role, who: str = ...) -> None: ...


def local_user(connected: socket.socket) -> str:
    """The socket admits only the daemon's user and root, whom Linux can tell apart."""
    uid = os.getuid()
    if hasattr(socket, "SO_PEERCRED"):
        peer = connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        uid = _CREDENTIALS.unpack(peer)[1]
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # common in containers
        return f"uid {uid}"
