"""The config saved in each way that people and tools save it, under a stream of deliveries."""

import asyncio
import os
from contextlib import asynccontextmanager

import pytest

from harness.config.loader import Loader
from harness.daemon import reloader
from tests.support.home import SECRET, until
from tests.support.tables import LISTEN, job, webhook


async def rename_over(path, text, pause):
    draft = path.with_name(".draft")
    draft.write_text(text)
    await pause()
    draft.replace(path)


async def delete_and_recreate(path, text, pause):
    path.unlink()
    await pause()
    path.write_text(text)


async def truncate_and_rewrite(path, text, pause):
    with path.open("w") as file:
        # A config's first line is valid by itself, and has no route.
        first, newline, rest = text.partition("\n")
        for piece in (first + newline, rest):
            await pause()
            file.write(piece)
            file.flush()


async def swap_symlink(path, text, pause):
    target = path.with_name(f".version-{os.urandom(4).hex()}")
    target.write_text(text)
    path.with_name(".link").symlink_to(target)
    await pause()
    path.with_name(".link").replace(path)


async def as_on_windows(path, text, pause):
    path.write_text("\ufeff" + text.rstrip(), newline="\r\n")


async def keeping_size_and_time(path, text, pause):
    before = path.stat()
    path.write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


STYLES = [
    *(rename_over, delete_and_recreate, truncate_and_rewrite, swap_symlink),
    *(as_on_windows, keeping_size_and_time),
]


async def watched(rig, condition):
    """Let the watch come round until `condition` holds."""

    async def ticked():
        await rig.clock.advance()
        return await condition() if asyncio.iscoroutinefunction(condition) else condition()

    return await until(ticked)


@asynccontextmanager
async def deliveries(rig):
    """The status of each delivery, in a list that keeps growing."""
    statuses, request, done = [], rig.signed(), asyncio.Event()

    async def send():
        while not done.is_set():
            statuses.append((await rig.http.send(request)).status_code)

    sender = asyncio.create_task(send())
    try:
        yield statuses
    finally:
        done.set()
        await sender


def version(file, number):
    return {
        "harness.toml": f"# Harness\n{LISTEN}{webhook(description=f'v{number}')}{job()}",
        "d/hook.toml": f"#\n{webhook(description=f'v{number}', env_file='../hooks.env')}{job()}",
        "hooks.env": f"WHICH=v{number}\nSECRET={SECRET}\n",
    }[file]


@pytest.mark.parametrize("save", STYLES)
@pytest.mark.parametrize("file", ["harness.toml", "d/hook.toml", "hooks.env"])
async def test_each_save_applies_and_no_delivery_is_turned_away(rig, home, file, save):
    home.hold()
    drop_in = file.startswith("d/")
    home.configure(LISTEN + 'harness_d = "d"' if drop_in else version("harness.toml", 0))
    path = home.write(file, version(file, 0))
    await rig.start()
    events = await rig.subscribe()

    def reloads():
        return [event["type"] for event in events if event["type"].startswith("config_")]

    async with deliveries(rig) as statuses:

        async def pause():
            """The watch sees the file as it now is, and deliveries meet what it makes of that."""
            await rig.clock.advance()
            sent = len(statuses)
            await until(lambda: len(statuses) > sent + 1)

        for number in (1, 2):
            await save(path, version(file, number), pause)
            await watched(rig, lambda number=number: len(reloads()) == number)
            await pause()
            if file != "hooks.env":
                assert (await rig.source())["description"] == f"v{number}"

    assert set(statuses) == {202}
    assert reloads() == ["config_reloaded"] * 2


async def test_a_swapped_folder_symlink_is_followed(rig, home):
    for number in (1, 2):
        home.write(f"v{number}/hook.toml", job(f"job{number}"))
    folder = home.config.with_name("d")
    folder.symlink_to("v1")
    await rig.start(LISTEN + 'harness_d = "d"', webhook())
    folder.unlink()
    folder.symlink_to("v2")

    await watched(rig, lambda: list(rig.daemon.engine.config.harnesses) == ["job2"])
    assert (await rig.fire())["harness"] == "job2"


async def test_drop_ins_come_and_go_and_an_editors_files_are_not_among_them(rig, home):
    home.write("d/review.toml", job())
    await rig.start(LISTEN + 'harness_d = "d"', webhook())
    for name in (".#review.toml", "review.toml~", "review.toml.swp"):
        home.write(f"d/{name}", "junk")
    assert not rig.daemon.reloader.outdated

    added = home.write("d/labels.toml", job("labels"))
    await watched(rig, lambda: list(rig.daemon.engine.config.harnesses) == ["labels", "review"])
    added.unlink()
    await watched(rig, lambda: list(rig.daemon.engine.config.harnesses) == ["review"])


async def test_a_rotated_secret_takes_over_from_the_old_one(rig, home):
    await rig.serve()
    old = rig.signed()
    home.write("hooks.env", f"SECRET=new-{SECRET}\n")
    await watched(rig, lambda: not rig.daemon.reloader.outdated)

    assert (await rig.http.send(old)).status_code == 401
    assert (await rig.deliver()).status_code == 202


@pytest.mark.parametrize("content", ["", "\ufeff \r\n", None])
async def test_an_empty_or_missing_file_applies_only_on_request(rig, home, content):
    await rig.serve()
    request = rig.signed()
    home.config.unlink() if content is None else home.config.write_text(content)
    (error,) = await watched(rig, lambda: rig.daemon.reloader.errors)

    assert error.startswith(f"{home.config}:1: the file is empty or missing")
    assert (await rig.http.send(request)).status_code == 202
    status = await rig.call("reload")
    assert (status["harnesses"], status["config_errors"]) == (0, [])
    assert (await rig.http.send(request)).status_code == 404


async def test_a_daemon_with_no_config_takes_up_the_first_one_and_minds_no_empty_file(rig, home):
    await rig.start()
    home.configure("")
    await watched(rig, lambda: not rig.daemon.reloader.outdated)
    assert (await rig.call("status"))["config_errors"] == []

    home.configure(job(schedule="@daily"))
    await watched(rig, lambda: list(rig.daemon.engine.config.harnesses) == ["review"])


async def test_a_file_emptied_just_as_it_is_to_be_read_drops_no_route(rig, home, monkeypatch):
    def emptying(*args, **options):
        home.config.write_text("")
        return Loader(*args, **options)

    await rig.serve()
    monkeypatch.setattr(reloader, "Loader", emptying)
    home.configure(LISTEN, webhook(), job(description="new"))

    await watched(rig, lambda: rig.daemon.reloader.errors)
    assert (await rig.fire())["decision"] == "started"


async def test_a_fault_in_the_loader_is_reported_once_and_changes_nothing(
    rig, home, daemon_log, monkeypatch
):
    await rig.serve()
    monkeypatch.setattr(Loader, "_read_profiles", lambda self: 1 / 0)
    home.configure(LISTEN)
    errors = await watched(rig, lambda: rig.daemon.reloader.errors)

    assert errors == [f"{home.config}:1: an internal error; see the daemon's log"]
    assert not rig.daemon.reloader.outdated
    assert daemon_log.text.count("ZeroDivisionError") == 1
    assert (await rig.fire())["decision"] == "started"


@pytest.mark.parametrize("file", ["late.env", "late.md"])
async def test_creating_a_file_that_a_rejected_config_names_mends_it(rig, home, file):
    await rig.serve()
    files = {"late.env": f"SECRET={SECRET}", "late.md": "Review it."}
    for name in files.keys() - {file}:
        home.write(name, files[name])
    late = job("late", harness="codex", argv=None, prompt_file="late.md")
    home.configure(LISTEN, webhook(env_file="late.env"), late)
    await watched(rig, lambda: rig.daemon.reloader.errors)

    home.write(file, files[file])
    await watched(rig, lambda: not rig.daemon.reloader.errors)
    assert (await rig.source())["harnesses"] == ["late"]
