"""`[harness.<name>]`: what runs, and the keys that say when. `rules` checks how they combine."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from harness.config.fields import (
    Duration,
    HoursText,
    ScheduleText,
    Seconds,
    TemplateText,
)
from harness.config.keys import RESIDENT, TRIGGERED, key
from harness.config.run_keys import RunKeys
from harness.config.source_table import FilterKeys
from harness.model.overlap import OnOverlap, QueuePolicy
from harness.payloads.template import Placeholder, Template

Restart = Literal["no", "on-failure", "always", "unless-stopped"]


class HarnessTable(RunKeys, FilterKeys):
    """An agent or command, and when it runs."""

    triggers: Annotated[list[str], Field(min_length=1)] = key(
        [], "Triggers", example=["webhook.gh", "poll.issues", "harness.nightly"]
    )
    """What fires it: sources, or harnesses whose success it follows."""
    schedule: ScheduleText | None = key(None, "Triggers", example="30 2 * * *")
    """A [cron expression or interval](schedules.md). It may be combined with `triggers`."""
    catch_up: bool = key(False, "Triggers")
    """Run once after a schedule's missed windows, a channel's outage or closed hours. It needs
    one of those three."""
    operating_hours: HoursText | None = key(None, "Triggers", example="Mon-Fri 09:00-18:00")
    """[Weekly windows](hours.md) outside which it starts only by hand. Not with `schedule`."""
    approval: bool = key(False, "Triggers", only=TRIGGERED)
    """Hold each firing until someone approves it."""

    concurrency: Annotated[int, Field(ge=1, le=1000)] = key(1, "Queue", only=TRIGGERED)
    """How many runs it may have at once, up to 1,000."""
    on_overlap: OnOverlap | None = key(
        None, "Queue", only=TRIGGERED, unset="queue with triggers, or else skip"
    )
    """What a firing does when the harness is busy: `"queue"`, `"skip"` or `"replace"`."""
    durable: bool = key(False, "Queue", only=TRIGGERED)
    """Hold every event, and let held firings and runs outlast the daemon."""
    queue_key: TemplateText | None = key(
        None, "Queue", only=TRIGGERED, example="{{trigger_event.payload.number}}"
    )
    """A template that says what a firing is about. Firings with the same key never run together.
    It needs `on_overlap = "queue"`."""
    queue_keep: Literal["latest", "all"] = key("latest", "Queue", only=TRIGGERED, needs="queue_key")
    """Which of a key's firings are held: the `"latest"`, or `"all"`."""
    queue_limit: Annotated[int, Field(ge=1, le=100_000)] | None = key(
        None, "Queue", only=TRIGGERED, unset="100, or 10,000 if durable"
    )
    """How many firings are held: up to 1,000 with `queue_key`, or 100,000 with `durable`. It
    needs one of the two."""
    supersede_on_update: bool = key(False, "Queue", only=TRIGGERED, needs="queue_key")
    """A firing stops the run that has its key, and goes next. Not with `queue_keep = "all"`."""
    debounce: Duration = key("0", "Queue", only=TRIGGERED, example="30s")
    """How long a firing waits for a newer one to take its place."""
    debounce_max: Duration | None = key(
        None, "Queue", only=TRIGGERED, needs="debounce", unset="ten times debounce"
    )
    """The longest that the waits of `debounce` may add up to."""

    enabled: bool = key(False, "Restarts")
    """Start a resident with the daemon. A triggered harness is always armed; to hold one back,
    use `harness pause`."""
    restart: Restart | None = key(None, "Restarts", unset="no, or always for a resident")
    """`"no"`, `"on-failure"`, `"always"` or `"unless-stopped"`. A triggered harness takes only
    the first two. For a resident with a prompt, the default is `"no"`."""
    restart_delay: Seconds = key(1, "Restarts")
    """The least wait before a restart or retry, in seconds or as a duration."""
    hours_shutdown: Literal["graceful", "immediate"] = key(
        "graceful", "Restarts", only=RESIDENT, needs="operating_hours"
    )
    """At closing time, `"graceful"` [waits until it is quiet](hours.md#on-a-resident), and
    `"immediate"` does not."""
    hours_shutdown_timeout: Duration = key(
        "15m", "Restarts", only=RESIDENT, needs="operating_hours"
    )
    """The longest that `"graceful"` waits."""

    @field_validator("queue_key")
    @classmethod
    def _has_a_placeholder(cls, template: Template) -> Template:
        if not any(isinstance(part, Placeholder) for part in template.parts):
            raise ValueError('needs a placeholder, such as "{{trigger_event.payload.number}}"')
        return template

    @field_validator("debounce_max")
    @classmethod
    def _is_at_least_debounce(cls, longest: float, info: ValidationInfo) -> float:
        if longest < info.data.get("debounce", 0):
            raise ValueError("cannot be shorter than debounce")
        return longest

    @property
    def triggered(self) -> bool:
        return bool(self.schedule or self.triggers)

    @property
    def one_shot(self) -> bool:
        return bool(self.triggered or self.prompt or self.prompt_file)

    @property
    def restart_policy(self) -> Restart:
        return self.restart or ("no" if self.one_shot else "always")

    @cached_property
    def overlap(self) -> QueuePolicy:
        mode = self.on_overlap or ("queue" if self.triggers else "skip")
        limit = None
        if mode == "queue" and (self.durable or self.queue_key):
            limit = self.queue_limit or (10_000 if self.durable else 100)
        return QueuePolicy(
            mode=mode,
            concurrency=self.concurrency,
            durable=self.durable,
            keyed=bool(self.queue_key),
            limit=limit,
            keep_all=self.queue_keep == "all",
            supersede=self.supersede_on_update,
            approval=self.approval,
            debounce=self.debounce,
            debounce_max=self.debounce_max or 10 * self.debounce,
        )
