"""Writing a prompt in the operator's own editor."""

import asyncio
import os
import tempfile
from pathlib import Path

from textual.dom import DOMNode

from harness.model.errors import HarnessError
from harness_tui.suspend import suspended


async def edit_prompt(node: DOMNode, prompt: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="harness-") as folder:
        path = Path(folder, "prompt.md")
        path.write_text(prompt, encoding="utf-8")
        with suspended(node):
            # Through a shell, as git does, since the variable may hold arguments.
            process = await asyncio.create_subprocess_exec(
                "/bin/sh", "-c", f'{editor} "$1"', "sh", path
            )
            status = await process.wait()
        if status:
            raise HarnessError(f"{editor} exited with {status}, so the prompt is as it was")
        try:
            written = path.read_text(encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise HarnessError(f"cannot read what {editor} saved: {error}") from error
    return written if prompt.endswith("\n") else written.removesuffix("\n")
