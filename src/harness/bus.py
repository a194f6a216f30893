"""Publish and subscribe within the daemon, by the type of the change."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from harness import log

T = TypeVar("T")


class Bus:
    def __init__(self) -> None:
        self._listeners: defaultdict[type, tuple[Callable[[Any], object], ...]] = defaultdict(tuple)

    def on(self, kind: type[T], listener: Callable[[T], object]) -> None:
        self._listeners[kind] += (listener,)

    def off(self, kind: type[T], listener: Callable[[T], object]) -> None:
        self._listeners[kind] = tuple(other for other in self._listeners[kind] if other != listener)

    def publish(self, change: object) -> None:
        for listener in self._listeners[type(change)]:
            try:
                listener(change)
            except Exception as fault:  # one listener's failure must not reach the others
                log.fault("a subscriber failed", fault)
