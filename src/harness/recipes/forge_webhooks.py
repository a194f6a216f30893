"""Changes to a repository's webhook on the forge, each with its undo."""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from harness.config.installer import Change, Installer
from harness.forges.api.forge import Forge
from harness.forges.errors import ForgeError


class Destination(NamedTuple):
    url: str
    secret: str


def subscribe(
    installer: Installer,
    forge: Forge,
    repo: str,
    events: Iterable[str],
    old: Destination | None,
    new: Destination,
) -> None:
    """Have `events` sent to `new`. `old` is where the repository is known to send them now."""
    wanted = forge.webhooks.subscriptions_for(events)
    hooks = forge.webhooks.find(repo, (old or new).url)
    if old == new and any(hook.is_active and wanted <= hook.subscriptions for hook in hooks):
        return

    # A new webhook, because not every forge can change a secret or undo an automatic stop.
    def replace(undo: ExitStack) -> None:
        if old:
            _delete(forge, repo, old, undo)
        forge.webhooks.remove(repo, new.url)
        forge.webhooks.add(repo, *new, wanted.union(*(hook.subscriptions for hook in hooks)))
        undo.callback(forge.webhooks.remove, repo, new.url)

    installer.add_remote(Change("update" if hooks else "add", _describe(repo, new)), replace)


def unsubscribe(installer: Installer, forge: Forge, repo: str, old: Destination) -> None:
    try:
        if forge.webhooks.find(repo, old.url):
            change = Change("remove", _describe(repo, old))
            installer.add_remote(change, partial(_delete, forge, repo, old))
    except ForgeError as error:  # a revoked token must not keep a harness in the config
        installer.warnings.append(f"on the forge, delete {_describe(repo, old)}: {error}")


def _delete(forge: Forge, repo: str, destination: Destination, undo: ExitStack) -> None:
    if hooks := forge.webhooks.find(repo, destination.url):
        forge.webhooks.remove(repo, destination.url)
        undo.callback(forge.webhooks.add, repo, *destination, hooks[0].subscriptions)


def _describe(repo: str, destination: Destination) -> str:
    return f"the webhook of {repo}, to {destination.url}"
