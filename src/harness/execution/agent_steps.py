"""The steps that start a run's agent: for its task, and again if its answer does not fit."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from harness.agents.base import Agent
from harness.config.fields import fit_in_argument
from harness.execution.plan import CallAgent, Step
from harness.execution.relay.routing import Routing
from harness.execution.script import SESSION_ID, CheckStep, CommandStep
from harness.model.errors import CannotStart

_SCHEMA_REQUEST = "\n\nYour final answer must be nothing but JSON that fits this schema:\n"


@dataclass
class AgentSteps:
    """Each method may raise CannotStart."""

    agent: Agent
    step: Step
    call: CallAgent
    """The step's action, with its prompt file read."""
    schema: str | None
    schema_file: str | None
    """Where the agent sees it."""
    settings_folders: tuple[str, ...]
    routing: Routing | None
    command_step: Callable[[Step, list[str]], CommandStep]

    def main(self) -> CommandStep:
        prompt = self.call.prompt and self.with_schema_request(self.call.prompt)
        afresh = self._start(None, prompt)
        if not (session := self.call.options.resume):
            return afresh
        return self._start(session, prompt)._replace(without_session=afresh)

    def with_second_ask(self, check: CheckStep) -> CheckStep:
        return check._replace(
            prompt=self.call.prompt,
            ask_afresh=self._start(None, None),
            ask_in_session=self._start(SESSION_ID, None) if self.agent.can_resume else None,
        )

    def with_schema_request(self, prompt: str) -> str:
        if not self.schema or self._schema_flags:
            return prompt
        try:
            return fit_in_argument(prompt + _SCHEMA_REQUEST + self.schema)
        except ValueError as error:
            raise CannotStart(f"with result_schema added, {error}") from None

    def _start(self, session: str | None, prompt: str | None) -> CommandStep:
        if self.call.options.trust is False and not self.agent.can_ignore_workspace:
            raise CannotStart(self.agent.cannot_ignore_workspace())
        options = self.call.options._replace(
            resume=session,
            args=[*self.call.options.args, *self._schema_flags],
            settings_folders=self.settings_folders,
        )
        if self.routing:
            options = self.routing.agent_options(options)
        return self.command_step(self.step, self.agent.one_shot(options, prompt))

    @cached_property
    def _schema_flags(self) -> list[str]:
        if not (self.schema and self.schema_file):
            return []
        if (schema := json.loads(self.schema)).get("type") != "object":  # no agent's API takes it
            return []
        return self.agent.schema_flags(schema, self.schema_file)
