"""Running every check, with or without a daemon."""

import asyncio
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.config.daemon_tables import ServerTable
from harness.config.harness_table import HarnessTable
from harness.config.loader import Loader
from harness.config.model import Config
from harness.config.problems import ConfigError
from harness.daemon.doctor.agents import check_agent
from harness.daemon.doctor.attention import check_attention
from harness.daemon.doctor.config import (
    check_config,
    check_server,
    check_server_files,
    check_source_programs,
    rejected,
)
from harness.daemon.doctor.finding import Finding
from harness.daemon.doctor.runs import check_program, check_start
from harness.daemon.doctor.sources import check_listener, check_live_source, check_sources
from harness.daemon.doctor.state import (
    check_leftovers,
    check_recording,
    check_stray_files,
    state_lost,
)
from harness.daemon.doctor.work import check_concurrency, check_work, check_workers
from harness.daemon.settings import Settings
from harness.daemon.status import StatusView
from harness.execution.terminal import Command


def diagnose_stopped(settings: Settings) -> list[Finding]:
    """With no daemon, check against this shell's environment."""
    fix = "start one with `harness daemon --detach`, or `harness service --install`"
    findings = [Finding("warning", "no_daemon", "daemon", "no daemon is running", fix)]
    try:
        config = Loader(settings.paths.config, required=settings.paths.config_named).load()
    except ConfigError as error:
        return findings + rejected(error.errors)
    server = settings.override(config.server)
    return [*findings, *_check_setup(config, server, config.harnesses, settings)]


async def diagnose_running(daemon: StatusView) -> list[Finding]:
    return [*await diagnose_setup(daemon), *diagnose_live(daemon)]


async def diagnose_setup(daemon: StatusView) -> list[Finding]:
    """The slow checks, which read files, start programs or use the network."""
    engine = daemon.engine
    if engine.store.files.problem():
        return []
    checks = _check_setup(engine.config, daemon.listeners.server, engine.tables(), daemon.settings)
    return [
        *await asyncio.to_thread(list, checks),
        *await check_stray_files(engine),
        *await check_leftovers(engine),
        *await check_workers(engine),
    ]


def diagnose_live(daemon: StatusView) -> list[Finding]:
    engine, webhooks = daemon.engine, daemon.listeners.webhooks
    if problem := engine.store.files.problem():  # the other checks could not read the database
        return [state_lost(problem)]
    findings = [
        *rejected(daemon.reloader.errors),
        *_check_unapplied_config(daemon),
        *check_recording(engine),
        *check_attention(engine),
        *check_work(engine),
        *check_listener(webhooks.rejections.counts if webhooks else {}),
    ]
    for source in engine.sources.by_reference.values():
        findings += check_live_source(source.view())
    return findings


def _check_unapplied_config(daemon: StatusView) -> Iterator[Finding]:
    if keys := daemon.listeners.restart_needed:
        message, fix = f"{', '.join(keys)} changed after the start", "restart the daemon"
        yield Finding("warning", "restart_needed", "server", message, fix)
    if not daemon.engine.config.daemon.watch_config and daemon.reloader.outdated:
        message = "has changed on disk, and watch_config is off"
        yield Finding("warning", "reload_needed", "config", message, "run `harness reload`")
    for name, path in daemon.engine.unloaded_projects().items():
        message = f"is up, but {path} did not load when the daemon started"
        fix = f"run `harness up` beside it to see why, or `harness down {name}`"
        yield Finding("error", "unloaded_project", f"project.{name}", message, fix)


def _check_setup(
    config: Config,
    server: ServerTable,
    harnesses: Mapping[str, HarnessTable],
    settings: Settings,
) -> Iterator[Finding]:
    environ = settings.environ
    yield from check_config(config)
    yield from check_server(server)
    yield from check_server_files(config.server)
    yield from check_sources(config, server)
    yield from check_source_programs(config, environ)
    for name, table in harnesses.items():
        if not table.runs_on:  # otherwise its files and programs are on a worker
            yield from check_start(f"harness.{name}", table, environ, settings.paths)
            yield from check_agent(f"harness.{name}", table, environ)
        yield from check_concurrency(f"harness.{name}", table)
    if notify := config.daemon.notify:
        yield from check_program("daemon.notify", Command(notify, Path("/"), environ))
