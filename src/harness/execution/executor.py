"""How the engine controls a run, whether it is on this machine or on a worker."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Protocol

from harness.execution.ending import Ending as Ending
from harness.execution.output import Output
from harness.execution.plan import RunRef as RunRef
from harness.execution.spend import Spend
from harness.model.records import Outcome


class HandleState(Enum):
    STARTING = auto()
    RUNNING = auto()
    STOPPING = auto()


class Handle(Protocol):
    """One run, or one process of a resident."""

    output: Output
    state: HandleState
    spend: Spend | None
    """What a relayed run has spent so far."""
    on_change: Callable[[], None]
    """Set by the owner, and called when `state`, `pid` or `spend` changes."""

    @property
    def pid(self) -> int | None: ...

    @property
    def outlives_daemon(self) -> bool: ...

    async def wait(self) -> Ending:
        """Never raises: a run that cannot start ends as failed."""

    def stop(self, outcome: Outcome) -> None:
        """End it as `outcome`. Of several requests, `ending.overrules` picks one."""

    def detach(self) -> None:
        """Stop following a run that outlives the daemon. The next daemon reattaches it."""

    def forget(self) -> None:
        """Remove what was kept for reattaching, now that the ending is recorded."""

    def type(self, keys: bytes) -> None: ...

    def resize(self, rows: int, columns: int) -> None: ...
