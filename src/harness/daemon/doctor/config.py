"""Checks of the config files."""

from collections.abc import Iterator, Mapping

from harness.config.daemon_tables import ServerTable
from harness.config.model import Config
from harness.config.program_table import ProgramTable
from harness.config.recipe import copied_recipe
from harness.daemon.doctor.finding import Finding
from harness.daemon.doctor.runs import check_program
from harness.execution.terminal import Command
from harness.installation import resolve_harness
from harness.model.errors import CannotStart
from harness.model.units import is_loopback
from harness.sources.webhook.server import tls_context


def rejected(errors: list[str]) -> list[Finding]:
    fix = "fix the file; `harness check` tells you when it loads"
    return [Finding("error", "invalid_config", "config", error, fix) for error in errors]


def check_config(config: Config) -> Iterator[Finding]:
    if not config.path.exists():
        yield Finding(
            "warning", "no_config", "config", f"{config.path} is missing", "run `harness init`"
        )
    for problem in config.problems:
        # `check_start` reports on a harness's env files, and reads them afresh.
        if not (problem.table.startswith("harness.") and problem.key.endswith("env_file")):
            reason, _, fix = problem.reason.partition("; ")
            message = str(problem._replace(reason=reason))
            yield Finding("warning", "config_warning", "config", message, fix or "remove the key")
    for name, table in config.harnesses.items():
        if recipe := copied_recipe(table):
            message = f"it has the {recipe} recipe as 0.2.0 wrote it, which no upgrade improves"
            words = recipe if name == recipe else f"{recipe} --name {name}"
            fix = f"run `harness add {words} --replace`"
            yield Finding("warning", "old_recipe", f"harness.{name}", message, fix)


def check_source_programs(config: Config, environ: Mapping[str, str]) -> Iterator[Finding]:
    for reference, table in config.sources.items():
        if isinstance(table, ProgramTable) and table.enabled:
            argv, folder, env = table.launch
            command = Command(resolve_harness(argv), folder, {**environ, **env})
            yield from check_program(reference, command, table.env_files)


def check_server(server: ServerTable) -> Iterator[Finding]:
    webhooks, metrics = server.webhook_listen, server.metrics_listen
    if webhooks and not is_loopback(webhooks.host) and not server.webhook_tls_cert_file:
        message = f"webhook_listen {webhooks} is not on loopback and has no TLS"
        fix = "bind 127.0.0.1 behind a proxy, or set webhook_tls_cert_file and webhook_tls_key_file"
        yield Finding("warning", "no_tls", "server", message, fix)
    if metrics and not is_loopback(metrics.host) and not server.metrics_token_file:
        message = f"metrics_listen {metrics} is not on loopback, so the daemon will not start"
        yield Finding("error", "open_metrics", "server", message, "set metrics_token_file")
    if server.enabled and not (server.key or server.authorized_keys_file):
        fix = "add a [[server.key]] table, or set authorized_keys_file"
        yield Finding("warning", "no_ssh_keys", "server", "SSH is on, but no key may log in", fix)


def check_server_files(server: ServerTable) -> Iterator[Finding]:
    certificate, key = server.webhook_tls_cert_file, server.webhook_tls_key_file
    try:
        if certificate and key:
            tls_context(certificate, key)
        if server.metrics_listen and server.metrics_token_file:
            from harness.daemon.metrics import read_token

            read_token(server)
    except CannotStart as error:
        fix = "create or fix that file, without which the daemon will not start"
        yield Finding("error", "unreadable_file", "server", str(error), fix)
