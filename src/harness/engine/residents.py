"""Every resident, kept in step with the config, the active profile and the projects that are up."""

from collections.abc import Collection
from pathlib import Path

from harness import log
from harness.config.project import Project, load_project
from harness.engine.context import Context
from harness.engine.resident import Resident
from harness.model.announcements import ConfigApplied
from harness.model.errors import Conflict, UnknownHarness, UnknownProfile, suggestion


class Residents:
    def __init__(self, context: Context) -> None:
        self.by_name: dict[str, Resident] = {}
        self.removed: dict[str, Resident] = {}
        """Gone from the config, with a process that has not ended yet."""
        self._context = context
        self._notes = context.store.notes
        self._projects: dict[str, Project] = {}
        for name, path in self._notes.notes("project").items():
            with log.catch("cannot load a project that was up", project=name):
                self._projects[name] = load_project(Path(path))

    def apply(self) -> None:
        config = self._context.config
        tables = {name: table for name, table in config.harnesses.items() if not table.triggered}
        for project in self._projects.values():
            tables |= project.harnesses
        known, self.by_name = self.by_name | self.removed, {}
        for name, table in tables.items():
            if resident := known.pop(name, None):
                resident.reconfigure(table)
            self.by_name[name] = resident or Resident(name, table, self._context)
        self.removed = known
        for resident in known.values():
            resident.retire()
        profile = config.profiles.get(self.active_profile() or "")
        autostarted = set(profile.harnesses if profile and profile.autostart else ())
        for name, resident in self.by_name.items():
            # `up` runs a project's one-shots once; only its residents start with the daemon.
            is_up = name not in config.harnesses and not resident.table.one_shot
            resident.follow_config(resident.table.enabled or name in autostarted or is_up)
        self._context.announce(ConfigApplied())

    def tick(self) -> None:
        for resident in self.by_name.values():
            try:
                resident.tick()
            except Exception as error:
                log.fault("a harness's tick failed", error, harness=resident.name)
        self.removed = {name: r for name, r in self.removed.items() if r.handle}

    def shut_down(self) -> None:
        for resident in self.by_name.values():
            with log.catch("a harness's shutdown failed", harness=resident.name):
                resident.retire()

    def active_profile(self) -> str | None:
        profiles = self._context.config.profiles
        if (chosen := self._notes.note("profile", "active")) in profiles:
            return str(chosen)
        return next((name for name, profile in profiles.items() if profile.autostart), None)

    def use_profile(self, name: str) -> None:
        profiles = self._context.config.profiles
        if name not in profiles:
            raise UnknownProfile(f'no profile is named "{name}"{suggestion(name, profiles)}')
        previous = profiles.get(self.active_profile() or "")
        self._notes.set_note("profile", "active", name)
        self.apply()
        members = profiles[name].harnesses
        for harness in previous.harnesses if previous else ():
            if harness not in members:
                self.by_name[harness].stop()
        self._enable(members)

    def unloaded_projects(self) -> dict[str, str]:
        """The files of projects that are up, but did not load when the daemon started."""
        registered = self._notes.notes("project")
        return {name: path for name, path in registered.items() if name not in self._projects}

    def up(self, project: Project) -> None:
        if (other := self._projects.get(project.name)) and other.path != project.path:
            raise Conflict(
                f"a project named {project.name} is already up, from {other.path}; "
                f"rename this one, or run `harness down {project.name}`"
            )
        for name, path in self._notes.notes("project").items():
            if path == str(project.path) and name != project.name:  # it has been renamed
                self.down(name)
        self._notes.set_note("project", project.name, str(project.path))
        self._projects[project.name] = project
        self.apply()
        self._enable(project.harnesses)

    def down(self, name_or_path: str) -> list[Resident]:
        """Stop and forget a project, even one whose file is now broken or gone."""
        registered = self._notes.notes("project")
        name = next((n for n, path in registered.items() if name_or_path in (n, path)), None)
        if name is None:
            others = f"; these are: {', '.join(registered)}" if registered else ""
            raise UnknownHarness(f"the project {name_or_path} is not up{others}")
        self._notes.set_note("project", name, None)
        project = self._projects.pop(name, None)
        residents = [self.by_name[harness] for harness in project.harnesses] if project else []
        self.apply()
        for resident in residents:
            resident.clear_override()
        return residents

    def _enable(self, names: Collection[str]) -> None:
        for name in names:
            self.by_name[name].enable()
