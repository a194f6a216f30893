"""The command palette: the actions that are on offer, found by name."""

from collections.abc import Mapping

from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from harness.core.actions import ACTIONS
from harness_tui import looks
from harness_tui.screens.base import Offers


def palette(offers: Offers, keys: Mapping[str, str]) -> CommandPalette:
    """With none of Textual's own commands, as one of those writes a screenshot to disk."""
    names = [name for name in offers if name != "palette"]

    def entry(name: str) -> Content:
        return looks.text(f"{keys[name]:8}", looks.KEY) + ACTIONS[name].help

    class OnOffer(Provider):
        async def discover(self) -> Hits:
            for name in names:
                yield DiscoveryHit(entry(name), offers[name])

        async def search(self, query: str) -> Hits:
            matcher = self.matcher(query)
            for name in names:
                if score := max(2 * matcher.match(name), matcher.match(ACTIONS[name].help)):
                    yield Hit(score, entry(name), offers[name])

    return CommandPalette([OnOffer], placeholder="Find a command…")
