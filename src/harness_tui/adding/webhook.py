"""The form that adds a webhook, and what accepting it writes."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness.config.add_webhook import add_webhook
from harness.config.installer import Installer, Setting
from harness.config.loader import load_config
from harness.model.errors import HarnessError
from harness.model.units import from_this_machine, parse_address
from harness.recipes.listener import DEFAULT_LISTENER
from harness.schemes import SCHEMES
from harness.sources.webhook.sender import REFUSALS, send_test, webhook_table
from harness_tui.forms.dialog import FieldError, Values
from harness_tui.forms.field import Field

NEW_HARNESS = "a new harness, which prints the event"
_PRINT = ["sh", "-c", 'cat "${HARNESS_EVENT_FILE:-/dev/null}"']


class AddedWebhook(NamedTuple):
    source: str
    notes: list[str]


def fields(harnesses: Sequence[str], *, listening: bool) -> list[Field]:
    senders = tuple(name for name, scheme in SCHEMES.items() if not scheme.required_keys)
    listener = "Where deliveries arrive. To reach it from outside, put a proxy with TLS in front."
    form = [
        Field("name", "text", "Its URL ends in /hooks/NAME.", example="github", required=True),
        Field(
            "verify", "choice", "Who sends, and so how it signs.", choices=senders, required=True
        ),
        Field("events", "words", "Only these fire it.", default="every event"),
        Field(
            "fires", "choice", "What it starts.", choices=(NEW_HARNESS, *harnesses), required=True
        ),
    ]
    if not listening:
        form.append(Field("listen", "text", listener, default=DEFAULT_LISTENER))
    return form


def add(config: Path, values: Values, *, listening: bool) -> AddedWebhook:
    name, fires = str(values["name"]), str(values["fires"])
    source, installer = f"webhook.{name}", Installer(config)
    if fires == NEW_HARNESS and name in installer.before.harnesses:
        raise FieldError("name", f"a harness is named {name} already; pick it under fires")
    listen = str(values.get("listen") or installer.before.server.webhook_listen or DEFAULT_LISTENER)
    try:
        parse_address(listen)
    except ValueError as error:
        raise FieldError("listen", str(error)) from None

    keys = {key: values[key] for key in ("verify", "events") if key in values}
    variable = add_webhook(installer, name, keys, [] if fires == NEW_HARNESS else [fires])
    if not listening:
        installer.set_listener(listen)
    if fires == NEW_HARNESS:
        harness = [
            Setting("harness", "command"),
            Setting("argv", _PRINT),
            Setting("triggers", [source]),
        ]
        installer.add_table(f"harness.{name}", "Prints the event that started it.", harness)

    table = webhook_table(installer.apply(), name)
    notes = [f"In the sender: {table.scheme.setup}"]
    if table.scheme.issues_secret:
        notes.append(f"The sender makes the secret: paste it as {variable} in {table.env_file}")
    return AddedWebhook(source, notes)


def secret_of(config: Path, source: str) -> str:
    return webhook_table(load_config(config), source.partition(".")[2]).secret.get_secret_value()


def deliver_sample(config: Path, source: str, listener_url: str) -> None:
    answer = send_test(
        load_config(config), source.partition(".")[2], from_this_machine(listener_url)
    )
    if not answer.is_success:
        raise HarnessError(f"{answer.status_code}: {REFUSALS.get(answer.status_code, 'refused')}")
