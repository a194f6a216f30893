"""`[harness.<name>]`: what runs, and the keys that say when. `rules` checks how they combine."""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from harness.config.fields import (
    Count,
    Duration,
    HoursText,
    ScheduleText,
    Seconds,
    TemplateText,
)
from harness.config.run_keys import RunKeys
from harness.config.source_table import FilterKeys
from harness.model.overlap import OnOverlap, QueuePolicy
from harness.payloads.template import Placeholder, Template

Restart = Literal["no", "on-failure", "always", "unless-stopped"]
Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class HarnessTable(RunKeys, FilterKeys):
    description: str | None = None

    enabled: bool = False
    restart: Restart | None = None
    restart_delay: Seconds = 1

    schedule: ScheduleText | None = None
    triggers: Annotated[list[str], Field(min_length=1)] = Field(default_factory=list)
    catch_up: bool = False
    on_overlap: OnOverlap | None = None
    keep_runs: Count = 20
    queue_key: TemplateText | None = None
    queue_limit: Annotated[int, Field(ge=1, le=100_000)] | None = None
    queue_keep: Literal["latest", "all"] = "latest"
    supersede_on_update: bool = False
    durable: bool = False
    concurrency: Annotated[int, Field(ge=1, le=1000)] = 1
    debounce: Duration = 0
    debounce_max: Duration | None = None
    approval: bool = False
    max_runs_per_day: Count | None = None
    max_cost_per_day: Dollars | None = None

    operating_hours: HoursText | None = None
    hours_shutdown: Literal["immediate", "graceful"] = "graceful"
    hours_shutdown_timeout: Duration = 900

    @field_validator("queue_key")
    @classmethod
    def _key_can_vary(cls, key: Template) -> Template:
        if not any(isinstance(part, Placeholder) for part in key.parts):
            raise ValueError('needs a placeholder, such as "{{trigger_event.payload.number}}"')
        return key

    @field_validator("debounce_max")
    @classmethod
    def _leaves_time_to_settle(cls, longest: float, info: ValidationInfo) -> float:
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
        mode, limit = self.on_overlap or ("queue" if self.triggers else "skip"), None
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
