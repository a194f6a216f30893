"""What a harness's `triggers` may name: a source, or another harness to follow."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from harness.config.problems import Hints
from harness.config.raw_table import KeyProblems, is_triggered, strings
from harness.model.records import Json

SOURCE_KINDS = ("channel", "webhook", "poll")
_KINDS = (*SOURCE_KINDS, "harness")
_FORMS = "harness.<name>, poll.<name>, channel.<name> or webhook.<name>"


class TriggerReferences:
    def __init__(self, tables: Mapping[str, Json]) -> None:
        """`tables` has each source and harness as written, by reference, as in `webhook.gh`."""
        self._tables = tables
        self._hints = Hints(tables)
        self._cycle = _find_cycle(tables)

    def errors(self, harness: str) -> KeyProblems:
        """What is wrong with the triggers of `harness.<name>`."""
        seen = set()
        for reference in strings(self._tables[harness].get("triggers")):
            if reference in seen:
                yield "triggers", f'"{reference}" is listed twice'
            elif reason := self._error(reference):
                yield "triggers", reason
            seen.add(reference)
        if self._cycle and self._cycle[0] == harness:
            yield "triggers", f"makes a cycle that would never end: {' -> '.join(self._cycle)}"

    def _error(self, reference: str) -> str | None:
        kind, _, name = reference.partition(".")
        if kind not in _KINDS or not name:
            meant = (full for kind in _KINDS if (full := f"{kind}.{reference}") in self._tables)
            hint = self._hints.suggest(next(meant, f"webhook.{reference}"))
            return f'"{reference}" must be {_FORMS}{hint}'
        if reference not in self._tables:
            return f"no [{reference}] is declared{self._hints.suggest(reference)}"
        if kind == "harness" and not is_triggered(self._tables[reference]):
            return f"{reference} has no schedule or triggers, so it has no runs to follow"
        return None


def _find_cycle(tables: Mapping[str, Json]) -> list[str]:
    """The harnesses of a cycle of triggers, in firing order. Empty if there is no cycle."""
    followed = {
        reference: strings(table.get("triggers"))
        for reference, table in tables.items()
        if reference.startswith("harness.")
    }
    try:
        TopologicalSorter(followed).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []
