"""The recipes that others name under `with`. Each is installed once on a forge, for all of them."""

from pathlib import Path

from harness.config.installer import Installer, Setting
from harness.config.recipe import Recipe
from harness.model.errors import UsageError
from harness.recipes.catalog import companions_of, find_recipe, recipe_of, reference_to
from harness.recipes.event_filters import distinct, event_keys, repos_in, set_filters, set_repos
from harness.recipes.forge_source import ForgeSource


def add_companions(installer: Installer, source: ForgeSource, *, replace: bool) -> None:
    for folder, repos in fit_companions(installer, source, replace=replace).items():
        _add(installer, source, find_recipe(str(folder)), distinct(repos))


def fit_companions(
    installer: Installer, source: ForgeSource, *, replace: bool = False
) -> dict[Path, list[str]]:
    """Fit those that are installed to the drafted harnesses. `replace` rewrites their filters.

    Returns the repositories of each that is wanted but not installed, by its folder.
    """
    users = {name: table for name, table in source.users().items() if "recipe" in table}
    recipes = {name: recipe_of(installer, name, table) for name, table in users.items()}
    wanted: dict[Path, list[str]] = {}
    for name, recipe in recipes.items():
        for companion in companions_of(recipe):
            wanted.setdefault(companion.folder, []).extend(repos_in(users[name], source.kind))
    uses = installer.before.recipes.values()
    formerly_wanted = {companion.folder for use in uses for companion in companions_of(use.recipe)}

    for name, recipe in recipes.items():
        if recipe.folder in wanted:
            repos = distinct(wanted.pop(recipe.folder))
            if replace:
                set_filters(users[name], event_keys(source.kind, recipe.needs.events, repos))
            else:
                set_repos(users[name], source.kind, repos)
            installer.replace_table(f"harness.{name}", users[name])
        elif recipe.folder in formerly_wanted:
            installer.remove_table(f"harness.{name}")
    return wanted


def _add(installer: Installer, source: ForgeSource, recipe: Recipe, repos: list[str]) -> None:
    name = recipe.folder.name
    if recipe.has_agent or not recipe.needs.events:
        raise UsageError(f'{name} cannot be under `with`: it needs `on`, and harness = "command"')
    while installer.table(f"harness.{name}"):
        name += f"-{source.name}"
    keys = {"recipe": reference_to(recipe, installer.before.path.parent)}
    keys |= {"steps_env_file": source.env_file}
    table = {**keys, "triggers": source.triggers_for(keys)}
    table |= event_keys(source.kind, recipe.needs.events, repos)
    installer.add_table(f"harness.{name}", "", [Setting(*key) for key in table.items()])
