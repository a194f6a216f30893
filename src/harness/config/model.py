"""A whole config: the main file and its drop-ins, checked and resolved."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.config.channel_table import ChannelTable, StdioChannelTable
from harness.config.daemon_tables import DaemonTable, ProfileTable, ServerTable, TuiTable
from harness.config.harness_table import HarnessTable
from harness.config.problems import Problem
from harness.config.program_table import PollTable
from harness.config.recipe import RecipeUse
from harness.config.webhook_table import WebhookTable
from harness.config.workers_table import WorkersTable

AnySource = WebhookTable | ChannelTable | StdioChannelTable | PollTable


@dataclass
class Config:
    path: Path
    server: ServerTable = field(default_factory=ServerTable)
    daemon: DaemonTable = field(default_factory=DaemonTable)
    tui: TuiTable = field(default_factory=TuiTable)
    workers: WorkersTable | None = None
    harnesses: dict[str, HarnessTable] = field(default_factory=dict)
    recipes: dict[str, RecipeUse] = field(default_factory=dict)
    """By the name of each harness that has a recipe."""
    sources: dict[str, AnySource] = field(default_factory=dict)
    """By reference, as in `webhook.gh`."""
    profiles: dict[str, ProfileTable] = field(default_factory=dict)
    origins: dict[str, Path] = field(default_factory=dict)
    """The file that declares each named table, by reference, as in `harness.review`."""
    drop_ins: list[Path] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    """What is probably a mistake, but does not stop the config from loading."""

    @property
    def warnings(self) -> list[str]:
        """Each problem as `FILE:LINE: table: key: reason`."""
        return [str(problem) for problem in self.problems]

    @cached_property
    def bindings(self) -> dict[str, list[str]]:
        """The harnesses that each source fires, in config order.

        A harness that others follow is here too, as `harness.<name>`.
        """
        bound: dict[str, list[str]] = {source: [] for source in self.sources}
        for name, harness in self.harnesses.items():
            for source in harness.triggers:
                bound.setdefault(source, []).append(name)
        return bound
