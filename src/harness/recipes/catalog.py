"""Finding a recipe, describing it and copying it."""

import json
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness.config.harness_table import PROMPTS
from harness.config.installer import Installer
from harness.config.raw_table import keys_in
from harness.config.recipe import BUILT_IN, Recipe, built_in_names, read_recipe
from harness.forges.verbs.registry import VERBS, load_verb
from harness.model.errors import Conflict, Unavailable, UsageError
from harness.model.records import Json

_COMMANDS = ("before", "workspace_setup", "argv", "success_check", "after")
# Any other key is shown, so that one which is added later cannot grant something unseen.
_GRANT_NOTHING = {
    *(*PROMPTS, "description", "result_schema", "workspace", "workspace_commit", "catch_up"),
    *("durable", "restart", "queue_keep", "concurrency", "timeout", "keep_runs"),
}


def find_recipe(reference: str, start: Path = Path()) -> Recipe:
    try:
        return read_recipe(reference, start.absolute())
    except ValueError as error:
        raise UsageError(str(error)) from None


def recipe_of(installer: Installer, name: str, table: Json) -> Recipe:
    """The one that a drafted harness names."""
    file = installer.before.origins.get(f"harness.{name}", installer.before.path)
    return find_recipe(table["recipe"], file.parent)


def built_in_recipes() -> dict[str, Recipe]:
    """Those that are added by name. One that comes with another is left out."""
    recipes = {name: find_recipe(name) for name in built_in_names()}
    companions = {name for recipe in recipes.values() for name in recipe.needs.companions}
    return {name: recipe for name, recipe in recipes.items() if name not in companions}


def is_built_in(recipe: Recipe) -> bool:
    return recipe.folder.parent == BUILT_IN


def reference_to(recipe: Recipe, folder: Path) -> str:
    """The value of `recipe` for a table in a file in `folder`."""
    if is_built_in(recipe):
        return recipe.folder.name
    if recipe.folder.is_relative_to(folder):
        return f"./{recipe.folder.relative_to(folder)}"
    return str(recipe.folder)


def copy_recipe(recipe: Recipe, target: Path) -> None:
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise Conflict(f"{target} exists already; name a new folder")
        # Without their modes, as an installed package may be read-only.
        shutil.copytree(recipe.folder, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
        target.chmod(target.stat().st_mode | 0o700)
    except OSError as error:
        raise Unavailable(f"cannot copy the recipe to {target}: {error}") from None


def companions_of(recipe: Recipe) -> list[Recipe]:
    return [find_recipe(name, recipe.folder) for name in recipe.needs.companions]


def powers(recipe: Recipe) -> Iterator[tuple[str, str]]:
    """What to know before trusting a recipe: when it starts, what it runs and what it may write."""
    keys = recipe.keys
    yield "recipe", str(recipe.folder)
    for entry in recipe.needs.on:
        yield "starts on", f"{entry.event} {entry.command or entry.label or ''}".strip()
    before = {word for argv in keys.get("before", []) for word in argv}
    if recipe.needs.events and ("authorize" not in before or "--anyone" in before):
        yield "started by", "anyone, with or without write access"
    for key in keys_in(keys, *_COMMANDS):
        for argv in [keys[key]] if key == "argv" else keys[key]:
            yield key, shlex.join(argv)
    yield "sandbox", "yes" if keys.get("sandbox") else "no, so it may write whatever you may"
    for key, value in keys.items():
        if key not in {*_GRANT_NOTHING, *_COMMANDS, "sandbox"}:
            yield key, json.dumps(value, ensure_ascii=False)
    for program, *words in (*keys.get("before", []), *keys.get("after", [])):
        if [program, *words[:1]] != ["harness", "forge"]:
            yield "may write", f"anything: {program} runs as you, and has the forge's token"
            continue
        for verb in (word for word in words if word in VERBS):
            yield verb, str(load_verb(verb).action.__doc__).partition("\n")[0]
