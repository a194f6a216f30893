"""Opening a run's link in the operator's browser."""

import asyncio
import os
import sys
from urllib.parse import quote

_DESKTOP_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")


async def open_in_browser(link: str) -> bool:
    """Whether a browser took it. The daemon has checked that it is an http or https URL."""
    import webbrowser  # not needed for the first frame

    # With no desktop, a text browser would take over the cockpit's terminal.
    has_desktop = sys.platform == "darwin" or any(map(os.environ.get, _DESKTOP_VARIABLES))
    if not has_desktop or os.environ.get("SSH_CONNECTION"):
        return False
    # Some launchers pass it through a shell.
    return await asyncio.to_thread(webbrowser.open, quote(link, safe="%/:?#[]@&=+,"))
