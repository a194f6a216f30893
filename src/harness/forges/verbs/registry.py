"""The verbs by name. Each is the function of that name in the module of that name."""

from importlib import import_module

from harness.forges.verbs.verb import Verb

VERBS = (
    "authorize",
    "checkout",
    "status",
    "comment",
    "push",
)


def load_verb(name: str) -> Verb:
    """A step imports only the verbs that it runs."""
    identifier = name.replace("-", "_")
    verb: Verb = getattr(import_module(f"harness.forges.verbs.{identifier}"), identifier)
    return verb
