"""Every operation, with its arguments and result. `Client.ops` has this shape."""

from typing import Literal, Protocol

from harness.model.stats import Grouping
from harness.protocol import messages as m
from harness.protocol.inbox import FiringDetail, InboxItem
from harness.protocol.trials import Trial, TrialPlan, TrialSummary

RunOrder = Literal["started", "name", "run_id", "subject", "outcome", "took", "cost"]


class Operations(Protocol):
    # Queries. They change nothing, so a read-only connection may use them.
    async def status(self) -> m.Status: ...
    async def jobs(self) -> list[m.Harness]: ...
    async def describe(self, *, name: str) -> m.Harness: ...
    async def triggers(self) -> list[m.Source]: ...
    async def profiles(self) -> list[m.Profile]: ...
    async def doctor(self) -> list[m.Finding]: ...
    async def trials(self) -> list[TrialSummary]: ...
    async def trial(self, *, trial_id: int) -> Trial: ...
    async def workers(self) -> list[m.Worker]: ...
    async def logs(self, *, name: str, run_id: int | None = None) -> m.LogLocation: ...
    async def subscribe(self, *, progress: bool = False) -> None: ...
    async def detach(self) -> None: ...

    async def inbox(self, *, setup: bool = False) -> list[InboxItem]:
        """With `setup`, only the findings of the slow checks, which are otherwise left out."""

    async def deliveries(
        self, *, source: str | None = None, limit: int = 100
    ) -> list[m.Delivery]: ...

    async def queue(
        self,
        *,
        name: str | None = None,
        words: list[str] | None = None,
        limit: int = 100_000,
        offset: int = 0,
    ) -> list[m.Queued]:
        """Each of `words` must be in the harness's name or the subject."""

    async def runs(
        self,
        *,
        name: str | None = None,
        limit: int = 20,
        search: str | None = None,
        outcome: str | None = None,
        cause: str | None = None,
        since: str | None = None,
    ) -> list[m.Record]:
        """With no `name`, each is a NamedRecord."""

    async def run_page(
        self,
        *,
        name: str | None = None,
        words: list[str] | None = None,
        order: RunOrder = "started",
        descending: bool = True,
        offset: int = 0,
        limit: int = 200,
        cause: str | None = None,
        since: str | None = None,
    ) -> m.RunPage:
        """Each of `words` must be in the harness's name, or the subject, outcome or run ID."""

    async def kept(
        self,
        *,
        name: str | None = None,
        run_id: int | None = None,
        outcome: str | None = None,
        cause: str | None = None,
        since: str | None = None,
    ) -> list[m.KeptEvent]:
        """Oldest first."""

    async def stats(
        self, *, name: str | None = None, by: Grouping = "harness", since: str | None = None
    ) -> m.Stats:
        """Days come oldest first, and any other groups costliest first."""

    async def await_output(
        self, *, name: str, size: int, run_id: int | None = None
    ) -> m.LogGrowth: ...

    async def await_firing(
        self, *, ticket: int, until: Literal["recorded", "ended"]
    ) -> m.Record: ...

    async def attach(
        self, *, name: str, read_only: bool = False, run_id: int | None = None
    ) -> m.Attached: ...

    # Commands
    async def replay(self, *, name: str, run_id: int, wait: bool = False) -> m.Fired: ...
    async def start(self, *, name: str, seconds: float | None = None) -> m.HarnessState: ...
    async def stop(self, *, name: str, run_id: int | None = None) -> m.HarnessState: ...
    async def restart(self, *, name: str) -> m.HarnessState: ...
    async def cancel(self, *, firing_id: int) -> m.NamedRecord: ...
    async def publish(self, *, name: str, run_id: int, wait: bool = False) -> m.Fired: ...

    async def approve(self, *, firing_id: int) -> m.Queued: ...
    async def pause(self, *, name: str | None = None) -> m.Paused: ...
    async def resume(self, *, name: str | None = None) -> m.Paused: ...
    async def resize(self, *, rows: int, columns: int) -> None: ...
    async def reload(self) -> m.Status: ...
    async def use_profile(self, *, name: str) -> list[m.Profile]: ...
    async def up(self, *, path: str) -> list[m.HarnessState]: ...
    async def down(self, *, project: str) -> list[m.HarnessState]: ...
    async def shutdown(self, *, drain: bool = False, all: bool = False) -> m.Stopping: ...
    async def poll(self, *, name: str) -> None: ...
    async def firing(self, *, firing_id: int) -> FiringDetail: ...
    async def set_finding_aside(self, *, key: str, message: str) -> None: ...
    async def init(self) -> None: ...
    async def open_harness(self, *, name: str | None = None) -> m.OpenedHarness: ...

    async def trigger(
        self, *, name: str, envelope: bytes | None = None, wait: bool = False
    ) -> m.Fired: ...

    async def retry(
        self,
        *,
        ids: list[int],
        to: str | None = None,
        dry_run: bool = False,
        name: str | None = None,
    ) -> list[str]:
        """For each kept event, "queued" or why it was left out."""

    async def move_firings(self, *, name: str, to: str, dry_run: bool = False) -> dict[str, int]:
        """How many of a removed harness's held firings were "queued", or left for each reason."""

    async def set_aside(self, *, ids: list[int], name: str | None = None) -> None: ...

    async def start_trial(
        self,
        *,
        name: str,
        changes: dict[str, m.TomlValue | None] | None = None,
        prompt: str | None = None,
        prompt_name: str | None = None,
        last: int | None = None,
        run_ids: list[int] | None = None,
        envelope: bytes | None = None,
        repeat: int | None = None,
        max_cost: float | None = None,
        dry_run: bool = False,
    ) -> TrialPlan:
        """None in `changes` removes a key. `prompt` is a text, and `prompt_name` only its label."""

    async def stop_trial(self, *, trial_id: int) -> TrialSummary: ...

    async def preview_harness(
        self, *, name: str, file: str, table: m.TomlTable | None, create: bool = False
    ) -> m.Preview: ...

    async def save_harness(
        self,
        *,
        name: str,
        file: str,
        revision: str,
        table: m.TomlTable | None,
        create: bool = False,
    ) -> None: ...

    # A query. It is last, as it hides the builtin from the annotations that follow it.
    async def list(self) -> list[m.Harness]: ...
