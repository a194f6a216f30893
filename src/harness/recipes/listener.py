"""The listener, and the webhook of a recipe whose events come from no forge."""

from urllib.parse import urlsplit

from harness.config.add_webhook import PERMISSIVE_LIMITS
from harness.config.installer import Installer, Setting
from harness.config.recipe import Sender
from harness.forges.api.registry import parse_base_url
from harness.model.errors import Conflict, UsageError
from harness.model.units import from_this_machine, is_loopback
from harness.recipes.request import RecipeRequest
from harness.schemes import SCHEMES

DEFAULT_LISTENER = "127.0.0.1:8484"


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


def add_sender(installer: Installer, request: RecipeRequest, sender: Sender) -> str:
    """Draft the sender's webhook, and return its reference."""
    if sender.verify not in SCHEMES:
        raise UsageError(f"the recipe's webhook.verify must be one of {', '.join(SCHEMES)}")
    reference, env = f"webhook.{sender.name}", installer.env(f"{sender.name}.env")
    variable = f"{sender.name}_SECRET".upper().replace("-", "_")
    keys = signed_webhook(sender.verify, env.path.name, variable)
    url = route_url(request.hook_url, sender.name) if request.hook_url else None
    local = from_this_machine(f"http://{ensure_listener(installer, request, url)}")
    if not (table := installer.table(reference)):
        env.values.setdefault(variable, SCHEMES[sender.verify].new_secret())
        installer.add_table(reference, "", keys)
    elif (table.get("env_file"), table.get("secret")) != (env.path.name, f"${{{variable}}}"):
        raise Conflict(f"[{reference}] is declared already; rename it, and add the recipe again")
    text = sender.instructions.replace("{url}", url or route_url(local, sender.name))
    installer.notes += text.replace("{secret}", f"<{variable}, from {env.path}>").splitlines()
    return reference


def signed_webhook(scheme: str, env_file: str, variable: str) -> list[Setting]:
    return [
        Setting("verify", scheme),
        Setting("env_file", env_file),
        Setting("secret", f"${{{variable}}}"),
        Setting("subject", "auto"),
        *PERMISSIVE_LIMITS,
    ]
