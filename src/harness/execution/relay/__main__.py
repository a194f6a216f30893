"""The relay's process. Its stdin is the socket that `process.py` describes."""

import json
import os
import pickle
import select
import signal
import socket
import threading
import time
from contextlib import suppress

from harness.execution.relay.meter import Meter
from harness.execution.relay.process import DRAIN_SECONDS, MAX_MESSAGE
from harness.execution.relay.server import CallHandler, Relay
from harness.execution.script import RelayConfig

SAVE_INTERVAL = 1


def main() -> None:
    channel = socket.socket(fileno=0)
    config: RelayConfig = pickle.loads(channel.recv(MAX_MESSAGE))

    def tell_shim(**message: object) -> None:
        with suppress(OSError):  # without a shim, the saved spend still counts
            channel.send(json.dumps(message).encode())

    meter = Meter(config, tell_shim)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _serve(channel, Relay(config, meter))
        meter.close()
        deadline = time.monotonic() + DRAIN_SECONDS
        while not meter.wait_until_idle(SAVE_INTERVAL) and time.monotonic() < deadline:
            meter.save()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        meter.settle_all()
        os._exit(0)  # which cuts the calls that are still open


def _serve(channel: socket.socket, relay: Relay) -> None:
    """Take connections until the run's work is over, or its shim is gone."""
    with suppress(ConnectionError):
        while True:
            if not select.select([channel], [], [], SAVE_INTERVAL)[0]:
                relay.meter.save()
                continue
            data, descriptors, _, _ = socket.recv_fds(channel, 1, 1)
            if not data:
                return
            for descriptor in descriptors:
                threading.Thread(target=_handle, args=[descriptor, relay], daemon=True).start()


def _handle(descriptor: int, relay: Relay) -> None:
    with socket.socket(fileno=descriptor) as connection, suppress(OSError):
        CallHandler(connection, relay)


main()
