"""The keys that every kind of source has, and the filters that harnesses share with webhooks."""

from typing import Annotated

from pydantic import Field, PlainValidator

from harness.config.fields import Table, TemplateText, Text
from harness.model.records import as_subject
from harness.payloads.envelope import Event
from harness.payloads.filters import (
    Paths,
    Refused,
    in_words,
    name_refusal,
    parse_paths,
    payload_refusal,
)
from harness.payloads.subjects import usual_subject
from harness.payloads.template import Template

_AUTO = Template.parse("auto")

Filter = Annotated[Paths, PlainValidator(lambda table: parse_paths(table))]


class FilterKeys(Table):
    events: Annotated[list[Text], Field(min_length=1)] | None = None
    match: Filter = Field(default_factory=dict)
    ignore: Filter = Field(default_factory=dict)

    def refusal(self, event: Event) -> Refused | None:
        """The first filter that turns the event away."""
        if refused := name_refusal(event.name, self.events):
            return refused
        if event.unreadable and (self.match or self.ignore):
            # Otherwise a bot's event would slip past `ignore` by being malformed.
            key, paths = ("match", self.match) if self.match else ("ignore", self.ignore)
            return Refused(f"{key}.{next(iter(paths))}", event.unreadable)
        return payload_refusal(event.payload, self.match, self.ignore)

    @property
    def filters(self) -> list[str]:
        """Each `match` and `ignore` entry, in words."""
        return [
            f"{key} {path}: {in_words(values)}"
            for key, paths in (("match", self.match), ("ignore", self.ignore))
            for path, values in paths.items()
        ]


class SourceTable(Table):
    enabled: bool = True
    description: str | None = None
    subject: TemplateText | None = None

    def subject_of(self, event: Event) -> str | None:
        """What the event is about, if the operator has asked for that."""
        if self.subject == _AUTO:
            return as_subject(self._own_subject(event))
        return as_subject(self.subject.render(event).text) if self.subject else None

    def check_event(self, event: Event) -> None:
        """Raise InvalidEvent for a handmade event that this source would never have stored."""

    def _own_subject(self, event: Event) -> str:
        return usual_subject(event.name, event.payload)
