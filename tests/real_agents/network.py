"""A network namespace with only loopback, so that no agent can reach a real model."""

import ctypes
import fcntl
import os
import socket
import struct
from contextlib import contextmanager

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS, SIOCSIFADDR = 0x8914, 0x8916
IFF_UP = 0x1

SECOND_ADDRESS = "192.0.2.1"
"""Also on loopback. Go programs bypass a proxy for 127.0.0.1, so in a sandbox they need this."""

libc = ctypes.CDLL(None, use_errno=True)


@contextmanager
def loopback_only():
    """Move this thread into a new namespace, with the sockets and processes that it then makes."""
    with open("/proc/thread-self/ns/net") as original:
        _check(libc.unshare(CLONE_NEWNET))
        try:
            _bring_up_loopback()
            yield
        finally:
            _check(libc.setns(original.fileno(), CLONE_NEWNET))


def require_loopback_only():
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        raise RuntimeError(f"a real agent may run with only loopback, and here are {interfaces}")


def _bring_up_loopback():
    address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(SECOND_ADDRESS))
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        fcntl.ioctl(control, SIOCSIFADDR, address)


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
