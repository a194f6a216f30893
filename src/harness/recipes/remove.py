"""`harness remove`: undoing what `harness add` did."""

from pathlib import Path

from harness.config.installer import Installer
from harness.config.recipe import copied_recipe
from harness.model.errors import UnknownHarness, UsageError
from harness.recipes.catalog import companions_of, find_recipe
from harness.recipes.companions import fit_companions
from harness.recipes.forge_source import ForgeSource


def plan_remove(config: Path, name: str) -> Installer:
    """Reads the config and the forge, and changes neither until the installer's `apply`."""
    installer = Installer(config)
    before, reference = installer.before, f"harness.{name}"
    if not (harness := before.harnesses.get(name)):
        raise UnknownHarness.among(name, before.harnesses)
    if name in before.recipes:
        recipe = before.recipes[name].recipe
    elif copied := copied_recipe(harness):
        recipe = find_recipe(copied)
    else:
        raise UsageError(f"{name} is no recipe; delete its table in {before.origins[reference]}")
    source = ForgeSource.of_harness(installer, name)
    installer.remove_table(reference)
    if source:
        for other in source.users().keys() & before.recipes:
            if recipe in companions_of(before.recipes[other].recipe):
                raise UsageError(f"{other} needs {name}, which goes when you remove {other}")
        fit_companions(installer, source)
        source.release()
    sender = recipe.needs.webhook
    if sender and before.bindings.get(f"webhook.{sender.name}") == [name]:
        installer.remove_table(f"webhook.{sender.name}")
        installer.notes.append(f"Tell {sender.name} to stop sending to /hooks/{sender.name}.")
    after = installer.check()
    in_use = {p for h in after.harnesses.values() for p in (*h.env_file, *h.steps_env_file)}
    unused = (path for path in (*harness.env_file, *harness.steps_env_file) if path not in in_use)
    installer.notes += [f"No harness uses {path} now. It is yours to delete." for path in unused]
    return installer
