"""The ways in which work on a forge stops."""

from harness.model.errors import HarnessError


class ForgeError(HarnessError):
    code = "forge"


class ApiError(ForgeError):
    """The forge answered with a status other than success."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class TryLater(ForgeError):
    """The forge is down, or has asked us to wait."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class WriteRefused(HarnessError):
    """A trial came to a request that would change something. No verb catches this."""

    code = "forge"


class NothingToDo(HarnessError):
    """The event needs no run."""

    code = "nothing_to_do"
