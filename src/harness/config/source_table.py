"""The keys that every kind of source has, and the filters that harnesses share with webhooks."""

from typing import Annotated

from pydantic import Field, PlainValidator

from harness.config.fields import TemplateText, Text
from harness.config.keys import TRIGGERED, Table, key
from harness.model.records import Json, as_subject
from harness.payloads.envelope import Event
from harness.payloads.filters import (
    FilterMismatch,
    Paths,
    in_words,
    name_refusal,
    parse_alternatives,
    parse_paths,
    payload_refusal,
)
from harness.payloads.subjects import usual_subject
from harness.payloads.template import Template

_AUTO = Template.parse("auto")

Filter = Annotated[
    Paths, PlainValidator(lambda table: parse_paths(table), json_schema_input_type=Json)
]
Alternatives = Annotated[
    list[Paths], PlainValidator(parse_alternatives, json_schema_input_type=Json | list[Json])
]


class FilterKeys(Table):
    events: Annotated[list[Text], Field(min_length=1)] | None = key(
        None, "Triggers", only=TRIGGERED, unset="all", example=["pull_request", "push"]
    )
    """The event names to take. `"*"` is every event."""
    match: Alternatives = key(
        [], "Triggers", only=TRIGGERED, example={"action": ["opened", "reopened"]}
    )
    """Paths in the payload, each with values of which it must have one."""
    ignore: Filter = key({}, "Triggers", only=TRIGGERED, example={"pull_request.draft": [True]})
    """Paths in the payload, each with values of which it must have none."""

    def refusal(self, event: Event) -> FilterMismatch | None:
        """The first filter that refuses the event."""
        if refused := name_refusal(event.name, self.events):
            return refused
        if event.unreadable and (self.match or self.ignore):
            # Otherwise a bot's event would slip past `ignore` by being malformed.
            name, paths = ("match", self.match[0]) if self.match else ("ignore", self.ignore)
            return FilterMismatch(f"{name}.{next(iter(paths))}", event.unreadable)
        return payload_refusal(event.payload, self.match, self.ignore)

    @property
    def filters(self) -> list[str]:
        """Each `match` and `ignore` entry, in words."""
        is_list = len(self.match) > 1
        tables = {f"match[{n}]" if is_list else "match": t for n, t in enumerate(self.match)}
        return [
            f"{name} {path}: {in_words(values)}"
            for name, paths in (tables | {"ignore": self.ignore}).items()
            for path, values in paths.items()
        ]


class SourceTable(Table):
    subject: TemplateText | None = None
    """A template that says what an event is about, for lists of runs and deliveries. `"auto"`
    picks the usual fields."""
    enabled: bool = True
    """With `false`, a webhook answers 404, a poll is not run, and a channel has no session."""
    description: str | None = None
    """Your own note, shown in listings."""

    def subject_of(self, event: Event) -> str | None:
        """What the event is about, if the operator has asked for that."""
        if self.subject == _AUTO:
            return as_subject(self._auto_subject(event))
        return as_subject(self.subject.render(event).text) if self.subject else None

    def check_event(self, event: Event) -> None:
        """Raise InvalidEvent for a handmade event that this source would never have stored."""

    def _auto_subject(self, event: Event) -> str:
        return usual_subject(event.name, event.payload)
