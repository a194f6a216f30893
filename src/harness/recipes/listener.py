"""The listener, for a recipe whose events arrive by webhook."""

from urllib.parse import urlsplit

from harness.config.installer import Installer, Setting
from harness.forges.api.registry import parse_base_url
from harness.model.errors import UsageError
from harness.model.units import is_loopback
from harness.recipes.request import RecipeRequest

DEFAULT_LISTENER = "127.0.0.1:8484"
PERMISSIVE_LIMITS = (
    Setting("max_body", "25MiB", "A delivery that is refused may never be sent again."),
    Setting("rate_limit", "0"),
)


def route_url(base: str, source: str) -> str:
    route = f"/hooks/{source}"
    base = parse_base_url(base, "the listener's public address")
    return base.removesuffix(route) + route


def ensure_listener(installer: Installer, request: RecipeRequest, url: str | None) -> str:
    """Set a listener if needed, and return its address. The sender delivers to `url`."""
    existing, parts = installer.before.server.webhook_listen, urlsplit(url or "")
    try:
        is_local = parts.scheme == "http" and parts.port and is_loopback(parts.hostname or "")
    except ValueError:
        raise UsageError("the listener's public address has a port over 65535") from None
    chosen = request.listen or str(existing or (parts.netloc if is_local else DEFAULT_LISTENER))
    if chosen != str(existing):
        installer.set_listener(chosen)
    if url and parts.netloc != chosen:
        installer.notes.append(f"{url} must lead to the listener on {chosen}, as through a proxy.")
    return chosen
