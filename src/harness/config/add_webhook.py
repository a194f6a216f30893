"""Declaring a webhook source, making its secret and binding it to harnesses."""

import re
from collections.abc import Sequence

from harness.config.installer import Installer, Setting
from harness.model.errors import Conflict, UnknownHarness, suggestion
from harness.model.records import Json
from harness.schemes import SCHEMES

ENV_FILE = "hooks.env"
PERMISSIVE_LIMITS = (
    Setting("max_body", "25MiB", "A delivery that is refused may never be sent again."),
    Setting("rate_limit", "0"),
    Setting("wait_when_busy", True),
)


def add_webhook(installer: Installer, name: str, keys: Json, harnesses: Sequence[str]) -> str:
    """Returns the name of the variable that holds the new secret."""
    before, reference = installer.before, f"webhook.{name}"
    if reference in before.origins:
        raise Conflict(f"[{reference}] is already declared in {before.origins[reference]}")

    variables = installer.env(ENV_FILE).values
    variable = re.sub(r"^(?=\d)|[^A-Z0-9]", "_", name.upper()) + "_SECRET"
    while variable in variables:
        variable += "_NEW"
    variables[variable] = SCHEMES[keys["verify"]].new_secret()
    table = {**keys, "subject": "auto", "env_file": ENV_FILE, "secret": f"${{{variable}}}"}
    settings = [Setting(key, value) for key, value in table.items()]
    installer.add_table(reference, "", [*settings, *PERMISSIVE_LIMITS])

    for harness in dict.fromkeys(harnesses):
        if harness not in before.harnesses:
            hint = suggestion(harness, before.harnesses)
            raise UnknownHarness(f'no harness is named "{harness}"{hint}')
        triggers = [*before.harnesses[harness].triggers, reference]
        installer.update_table(f"harness.{harness}", triggers=triggers)
    return variable
