"""`harness forge label`."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress

import click

from harness.forges.api.events import ForgeEvent
from harness.forges.api.labels import Label
from harness.forges.errors import ForgeError, NothingToDo
from harness.forges.review.text import code_block
from harness.forges.targets import IssueTarget
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.registry import verb
from harness.model.records import Outcome
from harness.model.text import one_line, plural

MAX_ADDED = 3
MAX_LISTED = 500
"""The labels that the agent is told of."""
MAX_LOGGED = 5
"""The names that the log shows for each reason."""

_ONLY = click.Option(["--only"], multiple=True, metavar="LABEL", help="Choose among these.")


@verb(IssueTarget, options=[_ONLY])
def label(run: CurrentRun, event: ForgeEvent[IssueTarget], only: Collection[str] = ()) -> str:
    """In `before`, list the labels for the agent. In `after`, add up to three of its choice.

    $ harness forge label --only bug --only question
    """
    if run.outcome not in (None, Outcome.SUCCESS):
        return f"added none, as the run's outcome is {run.outcome}"
    if run.state.is_labelled:  # and a person may have taken one off since
        return "added its labels already"
    issue = run.issue(event.target)
    if not issue.is_open:
        raise NothingToDo(f"{issue} is closed")
    choice = _Choice(run.forge.labels.of(issue.repo), issue.labels, only, run.start_labels)
    if run.outcome is None:
        return _offer(run, choice)
    for name in _names_in(run.result()):
        choice.take(name)
    if added := [name for name in choice.taken if name not in issue.labels]:
        run.forge.labels.add(issue, added)
    run.save(is_labelled=True)
    done = f"added {_quoted(added) or 'no label'} to {issue}"
    refusals = (f"left out {_quoted(names)}: {why}" for why, names in choice.refused.items())
    return "; ".join([done, *refusals])


class _Choice:
    """Names are compared without their case, and taken as the forge spells them."""

    def __init__(
        self,
        labels: Sequence[Label],
        present: Collection[str],
        only: Collection[str],
        start_labels: Collection[str],
    ) -> None:
        self._labels, self._present = labels, present
        self._only = {name.casefold() for name in only}
        self._start_labels = {name.casefold() for name in start_labels}
        self._by_name = {label.name.casefold(): label for label in labels}
        self._by_name |= {label.name: label for label in labels}
        self.taken: list[str] = []
        self.refused: dict[str, list[str]] = {}
        """By the reason."""

    @property
    def allowed(self) -> list[Label]:
        return [label for label in self._labels if not self._objection(label)]

    def take(self, name: str) -> None:
        label = self._by_name.get(name) or self._by_name.get(name.strip().casefold())
        if not label:
            self.refused.setdefault("no such label", []).append(name)
        elif label.name not in self.taken:
            if objection := self._objection(label):
                self.refused.setdefault(objection, []).append(label.name)
            else:
                self.taken.append(label.name)

    def _objection(self, label: Label) -> str | None:
        if label.name.casefold() in self._start_labels:
            return "it would start a recipe"
        if self._only and label.name.casefold() not in self._only:
            return "not in --only"
        if label.is_archived:
            return "archived"
        others = {*self._present, *self.taken} - {label.name}
        if label.scope and any(o.scope == label.scope and o.name in others for o in self._labels):
            return "it would replace another of its scope"
        if len(self.taken) == MAX_ADDED:
            return f"past the limit of {MAX_ADDED}"
        return None


def _offer(run: CurrentRun, choice: _Choice) -> str:
    if not (labels := choice.allowed[:MAX_LISTED]):
        raise NothingToDo("the repository has no label that may be added")
    lines = (json.dumps({label.name: label.description}, ensure_ascii=False) for label in labels)
    listing = code_block("\n".join(lines))
    run.add_context(f"## The labels to choose from, with their descriptions\n\n{listing}\n\n")
    return f"listed {plural(len(labels), 'label')}"


def _names_in(result: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        match json.loads(result):
            case {"labels": list(names)} if all(isinstance(name, str) for name in names):
                return names
    raise ForgeError("the result must be JSON with a list of labels; set result_schema")


def _quoted(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{one_line(name, 50)}"' for name in names[:MAX_LOGGED])
    return f"{shown} and {len(names) - MAX_LOGGED} more" if names[MAX_LOGGED:] else shown
