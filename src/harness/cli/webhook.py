"""`harness webhook add` and `harness webhook send`."""

import sys
from typing import TYPE_CHECKING, BinaryIO, TypedDict

import click

from harness.cli import completion
from harness.cli.calls import call, reload_if_serving
from harness.cli.help import Group
from harness.cli.options import Options, choice_option, verb
from harness.cli.output import print_result
from harness.display import phrases
from harness.model.errors import UsageError
from harness.model.records import omit_none
from harness.model.units import from_this_machine
from harness.payloads.envelope import MAX_BODY
from harness.protocol import messages
from harness.schemes import SCHEMES

if TYPE_CHECKING:
    from harness.config.model import Config
    from harness.config.webhook_table import WebhookTable

_ACCEPTED = (200, 202)


class _Reply(TypedDict, total=False):
    """The parts of the listener's answer that `send` explains."""

    decision: str
    event_id: str
    error: str
    message: str


@verb("add")
@click.argument("name")
@choice_option("--verify", SCHEMES, "How the sender signs", metavar="SCHEME", required=True)
@click.option(
    "--harness",
    "harnesses",
    multiple=True,
    metavar="NAME",
    shell_complete=completion.harnesses_in_config,
    help="A harness that it fires.",
)
@click.option(
    "--events", "--event", multiple=True, metavar="TYPE", help="Allow only this type of event."
)
@click.option(
    "--signature-header",
    metavar="HEADER",
    help="For hmac-sha256, the header with the signature.",
)
@click.option(
    "--signature-prefix",
    metavar="TEXT",
    help='For hmac-sha256, what comes before the signature, such as "sha256=".',
)
@choice_option("--signature-encoding", ["hex", "base64"], "For hmac-sha256")
@click.option(
    "--timestamp-header", metavar="HEADER", help="For grafana, the header with a signed time."
)
@click.option("--event-header", metavar="HEADER", help="The header that names the event.")
@click.option("--event-path", metavar="PATH", help="Where the body names the event.")
@click.option("--delivery-header", metavar="HEADER", help="The header with a unique delivery ID.")
@click.option("--delivery-path", metavar="PATH", help="Where the body has a unique delivery ID.")
@click.option(
    "--accept-status", type=int, metavar="STATUS", help="200, for a sender that rejects 202."
)
def add(
    options: Options, name: str, harnesses: list[str], events: list[str], **keys: object
) -> None:
    """Add a webhook source to the config, and generate its secret.

    It prints the URL and the secret to give to the sender.

    $ harness webhook add gh --verify github --harness review --events push
    """
    from harness.config.add_webhook import add_webhook
    from harness.config.installer import Installer
    from harness.sources.webhook.sender import webhook_table

    allowed = [event.strip() for listed in events for event in listed.split(",")]
    table_keys = omit_none(verify=keys.pop("verify"), events=allowed or None, **keys)
    installer = Installer(options.paths.config)
    variable = add_webhook(installer, name, table_keys, harnesses)
    config = installer.apply()
    table = webhook_table(config, name)
    base = _base_url(options, config, reload_if_serving(options))
    url = f"{base or 'http://HOST:PORT'}{table.path(name)}"
    lines = [
        f"Added [webhook.{name}] to {config.path}",
        "",
        f"In the sender: {table.scheme.setup}",
        f"  URL     {url}  (or the same path on your proxy)",
        f"  Secret  {_about_secret(table, variable)}",
        "",
    ]
    if not harnesses:
        lines.append(
            f'It is unbound, so it answers 404: add "webhook.{name}" to a harness\'s triggers.'
        )
    if not base:
        lines.append(
            "There is no listener: set webhook_listen under [server], and restart the daemon."
        )
    result = omit_none(
        source=f"webhook.{name}",
        path=table.path(name),
        url=url if base else None,
        verify=table.verify,
        env_file=str(table.env_file),
        secret_variable=variable,
        harnesses=list(harnesses),
    )
    print_result(options, result, *lines, f"Try it with `harness webhook send {name}`.")


@verb("send")
@click.argument("name", shell_complete=completion.webhooks)
@click.option(
    "--event",
    metavar="TYPE",
    help="The event's type. The default is the first that is allowed, or ping.",
)
@click.option("--body", type=click.File("rb"), metavar="FILE", help="The payload, or - for stdin.")
def send(options: Options, name: str, event: str | None, body: BinaryIO | None) -> None:
    """Send a source a signed test delivery, and explain the answer.

    It is signed as the source's sender would sign it, and starts real runs.

    $ harness webhook send gh
    $ harness webhook send gh --event push --body payload.json
    """
    from harness.config.loader import load_config
    from harness.sources.webhook.sender import SendFailed, send_test, webhook_table

    status = call(options, lambda daemon: daemon.status())
    name = name.removeprefix("webhook.")
    config = load_config(status["config"])
    webhook_table(config, name)  # report an unknown name before a missing listener
    if (base := _base_url(options, config, status)) is None:
        raise UsageError(
            "the daemon has no listener: set webhook_listen under [server], and restart it"
        )
    response = send_test(config, name, base, event, body.read(MAX_BODY + 1) if body else None)
    try:
        reply: _Reply = response.json() if response.content else {}
    except ValueError:
        raise SendFailed(f"what answers at {base} is not Harness") from None
    explanation = _explain(options, name, response.status_code, reply)
    result = {**reply, "status": response.status_code, "explanation": explanation}
    print_result(options, result, f"{response.status_code} {explanation}")
    sys.exit(response.status_code not in _ACCEPTED)


@click.group("webhook", cls=Group, commands=[add, send], subcommand_metavar="VERB [ARGS]...")
def webhook() -> None:
    """Add a webhook source, or send it a test delivery.

    $ harness webhook add gh --verify github --harness review
    $ harness webhook send gh
    """


def _base_url(options: Options, config: "Config", status: messages.Status | None) -> str | None:
    """Where the running daemon listens, or with none, where it would."""
    address = options.webhook_listen or config.server.webhook_listen
    scheme = "https" if config.server.webhook_tls_cert_file else "http"
    url = status.get("webhook_url") if status else address and f"{scheme}://{address}"
    return from_this_machine(url) if url else None


def _about_secret(table: "WebhookTable", variable: str) -> str:
    if table.scheme.issues_secret:
        return f"the sender makes it: paste it as the value of {variable} in {table.env_file}"
    # A pipe may lead to a log, and a URL's secret is never shown at all.
    shown = sys.stdout.isatty() and not table.scheme.secret_in_url
    secret = table.secret.get_secret_value() if shown else f"the value of {variable}"
    return f"{secret}  (kept in {table.env_file})"


def _explain(options: Options, name: str, status: int, reply: _Reply) -> str:
    from harness.sources.webhook.sender import REFUSALS

    if status not in _ACCEPTED:
        return f"{reply.get('error')}: {reply.get('message') or REFUSALS.get(status)}"
    # The response may be empty, and never says why an event was ignored, so ask the daemon.
    for entry in call(options, lambda daemon: daemon.deliveries(source=f"webhook.{name}")):
        if all(reply.get(key) in (entry.get(key), None) for key in ("decision", "event_id")):
            return f"{entry['decision']}: {phrases.delivery_outcome(entry)}"
    return reply.get("decision", "answered")
