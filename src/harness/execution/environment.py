"""The variables that a run's steps take from the daemon and from env files."""

import os
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from harness.agents import AGENTS
from harness.config.files import read_env, read_text
from harness.execution.plan import Place, Plan, Step
from harness.model.errors import CannotStart
from harness.model.secrets import find_secrets, is_credential, names_a_credential

_NESTING_MARKERS = {name for agent in AGENTS.values() for name in agent.nesting_markers}


class Environment:
    """Each method may raise CannotStart."""

    def __init__(self, plan: Plan, environ: Mapping[str, str]) -> None:
        self._plan = plan
        self._environ = {name: environ[name] for name in environ if name not in _NESTING_MARKERS}
        self._files: dict[Path, dict[str, str]] = {}
        """Each is read once, so that all steps see the same values."""

    def inherited(self, step: Step) -> dict[str, str]:
        """For a step that is not in a sandbox."""
        withheld = self.withheld if step.place is Place.SANDBOX else ()
        return {name: value for name, value in self._environ.items() if name not in withheld}

    def given(self, step: Step) -> dict[str, str]:
        """What the config gives the step, through `pass_env` and its env files."""
        values = dict(self._passed)
        for key, paths in step.env_files.items():
            for path in paths:
                try:
                    if path not in self._files:
                        self._files[path] = read_env(path)
                except ValueError as error:
                    raise CannotStart(f"{key}: {error}") from None
                values |= self._files[path]
        return values

    def given_to_main(self) -> dict[str, str]:
        return self.given(main) if (main := self._plan.main_step) else {}

    @cached_property
    def withheld(self) -> list[str]:
        """The daemon's credentials that the agent, and the steps around it, do not get."""
        if not self._plan.withholds_credentials:
            return []
        agent, given = AGENTS[self._plan.kind], self.given_to_main()
        env = self._environ | given
        found = (name for name, value in self._environ.items() if is_credential(name, value))
        return sorted(n for n in found if n not in given and not agent.is_own_credential(n, env))

    @cached_property
    def key_files(self) -> dict[str, Path]:
        """The files that variables such as APP_KEY_FILE name, if only the outer steps get those."""
        shared = self.given_to_main()
        return {
            name: self._plan.config_folder / os.path.expanduser(value)
            for step in self._plan.steps
            for name, value in self.given(step).items()
            if name.endswith("_KEY_FILE") and value and shared.get(name) != value
        }

    def secrets(self) -> dict[bytes, str]:
        """Those of the daemon's credentials, of the steps' and sources' env files, and of keys."""
        variables = [item for item in self._environ.items() if _may_be_secret(*item)]
        variables += (item for values in self._files.values() for item in values.items())
        for path in self._plan.source_env_files:
            with suppress(ValueError):  # the run does not need it, and a reload reports it
                variables += read_env(path).items()
        with suppress(CannotStart):
            for name, path in self.key_files.items():
                with suppress(ValueError):  # the step that needs the file reports it
                    variables.append((name, read_text(path)))
        return find_secrets([*self._passed.items(), *variables])

    @cached_property
    def _passed(self) -> dict[str, str]:
        return {
            name: value
            for pattern in self._plan.pass_env
            for name, value in self._environ.items()
            if fnmatchcase(name, pattern)
        }


def _may_be_secret(name: str, value: str) -> bool:
    # A URL is judged without its name: a proxy's password is not withheld, but is masked.
    return names_a_credential(name) or ("@" in value and is_credential("", value))
