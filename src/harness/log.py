"""The daemon's log: one line of key=value pairs for each entry."""

import json
import logging
import re
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.log_writer import BackgroundWriter
from harness.model.errors import CannotStart, HarnessError

_logger = logging.getLogger("harness")
_logger.addHandler(logging.NullHandler())
_NEEDS_NO_QUOTES = re.compile(r"[\w./:@+-]+", re.ASCII)


def info(message: str, /, **fields: object) -> None:
    _write(logging.INFO, message, fields)


def warning(message: str, /, **fields: object) -> None:
    _write(logging.WARNING, message, fields)


def error(message: str, /, **fields: object) -> None:
    _write(logging.ERROR, message, fields)


def fault(message: str, cause: BaseException, /, **fields: object) -> None:
    """Log a failure. Only our own errors are quoted: another's text might hold a payload."""
    if isinstance(cause, HarnessError):
        error(message, **fields, error=cause)
        return
    frames = traceback.extract_tb(cause.__traceback__)
    trace = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    error(message, **fields, error=type(cause).__name__, at=trace)


@contextmanager
def catch(message: str, /, **fields: object) -> Iterator[None]:
    """Log a failure and go on, so that one event cannot take the daemon down."""
    try:
        yield
    except Exception as cause:
        fault(message, cause, **fields)


class _LibraryWarnings(logging.Handler):
    """Logs that a library warned, without its message, which might quote a payload."""

    def emit(self, record: logging.LogRecord) -> None:
        place = f"{record.filename}:{record.lineno}"
        warning("a library reported a problem", library=record.name, at=place)


def loop_fault(_: object, context: dict[str, Any]) -> None:
    """An event loop's exception handler. asyncio's own would print the exception's text."""
    fault("a callback failed", context.get("exception") or HarnessError(context["message"]))


def configure(level: str, file: Path | None) -> None:
    """Send the log to a rotating file, or to stderr."""
    formatter = logging.Formatter(
        "time=%(asctime)s.%(msecs)03dZ level=%(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S"
    )
    formatter.converter = time.gmtime
    try:
        handler = BackgroundWriter(file, formatter)
    except OSError as cause:
        raise CannotStart(f"cannot write the log to {file}: {cause.strerror}") from cause
    logging.lastResort = _LibraryWarnings(logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").addHandler(logging.lastResort)
    # A full disk must not add a traceback to each entry.
    logging.raiseExceptions = False
    for previous in _logger.handlers:
        previous.close()
    _logger.handlers = [handler]
    _logger.setLevel(level.upper())


def _write(level: int, message: str, fields: dict[str, object]) -> None:
    if _logger.isEnabledFor(level):
        pairs = {"msg": message, **fields}.items()
        _logger.log(level, " ".join(f"{k}={_quote(str(v))}" for k, v in pairs if v is not None))


def _quote(value: str) -> str:
    return value if _NEEDS_NO_QUOTES.fullmatch(value) else json.dumps(value)
