"""Suspending the cockpit while another program uses the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from textual.app import SuspendNotSupported
from textual.dom import DOMNode

from harness.model.errors import HarnessError


@contextmanager
def suspended(node: DOMNode) -> Iterator[None]:
    app, failure = node.app, None
    try:
        # The batch keeps Textual from drawing meanwhile.
        with app.batch_update(), app.suspend():
            try:
                yield
            except HarnessError as error:  # `suspend` would not resume after an exception
                failure = error
    except SuspendNotSupported:
        failure = HarnessError("the cockpit cannot be suspended on this terminal")
    app.screen.refresh(layout=True)
    if failure:
        raise failure
