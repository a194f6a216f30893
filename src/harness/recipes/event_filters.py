"""From a recipe's `on` to the filters and queue key for one kind of forge."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import TypeVar

from harness.config.recipe import Subscription
from harness.forges.api.events import EventMapping
from harness.forges.api.forge import ForgeKind
from harness.forges.api.statuses import OWN_PREFIX
from harness.forges.markdown import MARKER
from harness.model.errors import UsageError, suggestion
from harness.model.records import Json

T = TypeVar("T")

EVENTS = [f.name.removesuffix("_event") for f in fields(ForgeKind) if f.name.endswith("_event")]
"""What `on` may name, besides `schedule`."""

FILTERS = ("events", "match", "ignore", "queue_key")


def event_keys(kind: ForgeKind, wanted: Sequence[Subscription], repos: list[str]) -> Json:
    pairs = [(mapping, entry) for entry in wanted for mapping in _mappings(kind, entry.event)]
    if not pairs:
        raise UsageError(f"{kind.name} sends none of the events that this recipe is for")
    mappings = [mapping for mapping, _ in pairs]
    match = distinct(_match(mapping, entry, repos) for mapping, entry in pairs)
    texts = (mapping.comment or mapping.review_text for mapping in mappings)
    own = {path: {"prefix": MARKER} for path in texts if path}
    own |= {each.status_name: {"prefix": OWN_PREFIX} for each in mappings if each.status_name}
    repo = _placeholder(mapping.repo for mapping in mappings)
    number = _placeholder(mapping.number or mapping.head or mapping.repo for mapping in mappings)
    return {
        "events": distinct(mapping.name for mapping in mappings),
        "match": match if len(match) > 1 else match[0],
        **({"ignore": own} if own else {}),
        "queue_key": f"{repo}#{number}",
    }


def repos_in(table: Json, kind: ForgeKind) -> list[str]:
    """The repositories that a harness's `match` names."""
    listed = (paths[path] for paths, path in _with_repos(table, kind))
    return distinct(repo for repos in listed for repo in repos if isinstance(repo, str))


def set_filters(table: Json, filters: Json) -> None:
    for key in FILTERS:
        table.pop(key, None)
    table |= filters


def set_repos(table: Json, kind: ForgeKind, repos: list[str]) -> None:
    """Have `match` name these repositories, and leave the rest of it as it is."""
    if repos == repos_in(table, kind):
        return
    for paths, path in _with_repos(table, kind):
        paths[path] = repos


def distinct(items: Iterable[T]) -> list[T]:
    found: list[T] = []
    for item in items:
        if item not in found:
            found.append(item)
    return found


def _with_repos(table: Json, kind: ForgeKind) -> list[tuple[Json, str]]:
    """Each table of `match` that names repositories, and the path at which it does."""
    match = table.get("match", [])
    alternatives = match if isinstance(match, list) else [match]
    known = distinct(mapping.repo for event in EVENTS for mapping in _mappings(kind, event))
    pairs = itertools.product(alternatives, known)
    return [(paths, path) for paths, path in pairs if isinstance(paths.get(path), list)]


def _mappings(kind: ForgeKind, event: str) -> Sequence[EventMapping]:
    if event not in EVENTS:
        hint = suggestion(event, EVENTS) or f"; there are {', '.join(EVENTS)} and schedule"
        raise UsageError(f'the recipe is on "{event}", which is no kind of event{hint}')
    found: EventMapping | Sequence[EventMapping] | None = getattr(kind, f"{event}_event")
    return [found] if isinstance(found, EventMapping) else found or []


def _match(mapping: EventMapping, entry: Subscription, repos: list[str]) -> Json:
    paths: Json = {mapping.repo: repos}
    paths |= {path: [value] for path, value in mapping.when.items()} | mapping.match
    # Actions such as "edited" recur in other events, which lack these paths.
    place = mapping.present or mapping.head or mapping.pull_request_url or mapping.number
    for path in (place, mapping.reviewer, mapping.comment):
        if path:
            paths[path] = {"exists": True}
    if mapping.absent:
        paths[mapping.absent] = {"exists": False}
    if entry.command and mapping.comment:
        paths[mapping.comment] = {"command": entry.command}
    if entry.label and mapping.label_name:
        paths[mapping.label_name] = [entry.label]
    return paths


def _placeholder(paths: Iterable[str]) -> str:
    return "{{" + " or ".join(f"trigger_event.payload.{path}" for path in distinct(paths)) + "}}"
