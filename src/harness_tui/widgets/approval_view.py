"""What approving a firing agrees to, at any length."""

import asyncio
from itertools import islice
from tempfile import NamedTemporaryFile

from harness.protocol.operations import Operations
from harness_tui.text import text
from harness_tui.theme import WARN
from harness_tui.widgets.log_view import LogView
from harness_tui.widgets.titles import set_titles

MARGINS = 6
"""The columns that a view's border and indent take."""


class ApprovalView(LogView):
    async def load(self, ops: Operations, firing_id: int, outer_width: int) -> None:
        """Raises HarnessError."""
        from harness.display import approval  # not needed for the first frame

        detail = await ops.firing(firing_id=firing_id)

        def as_bytes() -> bytes:
            lines = approval.render(approval.sections(detail), max(20, outer_width - MARGINS))
            return "".join(f"{line}\n" for line in lines).encode()

        content = await asyncio.to_thread(as_bytes)
        # A LogView lays out only what is in view, and reads a file. It keeps this one open.
        with NamedTemporaryFile(prefix="harness-") as file:
            file.write(content)
            file.flush()
            self.open(file.name, "command", at_start=True)

    def on_resize(self) -> None:
        self._update_subtitle()

    def _update_subtitle(self) -> None:
        window = self._window()
        below = self.document.after(window[-1][0]) if self.document and window else ()
        has_more = len(list(islice(below, 2))) > 1
        set_titles(self, subtitle=text("↓ there is more", WARN) if has_more else text("end"))
