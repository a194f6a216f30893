"""The ways in which senders sign a delivery. A new one is a module here and a line below."""

from importlib import import_module

from harness.schemes.base import Delivery, Scheme

__all__ = ["SCHEMES", "Delivery", "Scheme", "suggested_settings"]

# A sender that also sends another scheme's headers, as Gitea does GitHub's, comes after it.
_MODULES = (
    "bearer",
    "hmac_sha256",
    "standard_webhooks",
    "github",
    "gitea",
    "gitlab",
    "url_secret",
    "slack",
    "stripe",
    "grafana",
    "pagerduty",
)

SCHEMES: dict[str, Scheme] = {
    scheme.name: scheme for scheme in (import_module(f"{__name__}.{m}").SCHEME for m in _MODULES)
}


def suggested_settings(delivery: Delivery) -> str | None:
    """The settings that a delivery's headers suggest. They never quote the sender."""
    for scheme in reversed(SCHEMES.values()):
        if settings := scheme.variant(delivery).suggested_by(delivery):
            return settings
    return None
