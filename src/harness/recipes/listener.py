"""The listener, for a recipe whose events arrive by webhook."""

from urllib.parse import urlsplit

from harness.forges.api.registry import parse_base_url
from harness.model.errors import UsageError
from harness.model.units import is_loopback
from harness.recipes.plan import Key, Plan
from harness.recipes.request import Request

DEFAULT_LISTENER = "127.0.0.1:8484"
NEVER_REFUSE = (
    Key("max_body", "25MiB", "A delivery that is refused may never be sent again."),
    Key("rate_limit", "0"),
)


def route_url(base: str, source: str) -> str:
    route = f"/hooks/{source}"
    base = parse_base_url(base, "the listener's public address")
    return base.removesuffix(route) + route


def ensure_listener(plan: Plan, request: Request, url: str | None) -> str:
    """Its address. `url` is where the sender is told to deliver."""
    existing, parts = plan.before.server.webhook_listen, urlsplit(url or "")
    try:
        is_local = parts.scheme == "http" and parts.port and is_loopback(parts.hostname or "")
    except ValueError:
        raise UsageError("the listener's public address has a port over 65535") from None
    chosen = request.listen or str(existing or (parts.netloc if is_local else DEFAULT_LISTENER))
    if chosen != str(existing):
        plan.set_listener(chosen)
    if url and parts.netloc != chosen:
        plan.notes.append(f"{url} must lead to the listener on {chosen}, as through a proxy.")
    return chosen
