"""The list of verbs, and how one is declared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import click

from harness.forges.errors import NothingToDo
from harness.forges.targets import Target
from harness.forges.verbs.current_run import CurrentRun
from harness.forges.verbs.trial import in_trial

# The verb `a-b` is the function `a_b` in the module `a_b`.
VERBS = (
    "authorize",
    "checkout",
    "context",
    "review",
    "refresh",
    "status",
    "comment",
    "reply",
    "label",
    "push",
    "open-pr",
    "open-issue",
)


@dataclass(frozen=True)
class Verb:
    action: Callable[..., str]
    targets: Sequence[type[Target]]
    options: Sequence[click.Option]

    def __call__(self, run: CurrentRun, **options: object) -> str:
        if run.event is None or type(run.event.target) not in self.targets:
            nouns = " or ".join(target.noun for target in self.targets)
            raise NothingToDo(f"the event is not about {nouns}")
        run.forge.auth.repo = run.event.target.repo
        run.leave_facts(repository=run.event.target.repo)
        action = partial(self.action, run, run.event, **options)
        return in_trial(run, self.action.__name__, action) if run.is_trial else action()


def verb(
    *targets: type[Target], options: Sequence[click.Option] = ()
) -> Callable[[Callable[..., str]], Verb]:
    """Declare a verb that works on these targets, and has nothing to do for any other.

    The function takes the run, its event and the options, and returns a line for the log. Its
    docstring is the verb's help.
    """
    return lambda action: Verb(action, targets, options)


def load_verb(name: str) -> Verb:
    identifier = name.replace("-", "_")
    loaded: Verb = getattr(import_module(f"harness.forges.verbs.{identifier}"), identifier)
    return loaded
