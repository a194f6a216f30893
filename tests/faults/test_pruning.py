"""Trees that are hard to remove, a crash while removing one, and files that nothing will."""

import os
import tempfile

from harness.daemon.doctor.state import MAX_STRAYS_LISTED
from tests.support.daemon_process import daemon_process
from tests.support.home import until
from tests.support.tables import LISTEN, job, webhook


def dig(root, depth):
    """Deeper than a path may be long, and read-only as Go leaves its module cache."""
    folder = os.open(root, os.O_RDONLY)
    for _ in range(depth):
        os.mkdir("deeper", dir_fd=folder)
        parent, folder = folder, os.open("deeper", os.O_RDONLY, dir_fd=folder)
        os.chmod(parent, 0o500)
        os.close(parent)
    os.close(folder)


def leftovers(home):
    return [*home.job_file("review", "").glob("1.*"), *home.paths.state.glob("jobs/.trash/*")]


async def test_a_workspace_1500_folders_deep_is_pruned(rig, home):
    await rig.serve(workspace=True, keep_runs=1)
    await rig.ended((await rig.fire())["run_id"])
    dig(home.job_file("review", "1.workspace"), 1500)
    await rig.ended((await rig.fire())["run_id"])
    await until(lambda: not leftovers(home))


async def test_pruning_works_with_the_jobs_folder_on_another_file_system(rig, home):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        home.paths.state.mkdir(parents=True)
        (home.paths.state / "jobs").symlink_to(elsewhere)
        await rig.serve(workspace=True, keep_runs=1)
        for _ in range(2):
            await rig.ended((await rig.fire())["run_id"])
        await rig.stop()
        assert (leftovers(home), home.job_file("review", "2.workspace").exists()) == ([], True)


async def test_a_prune_that_a_kill_cut_short_is_finished_by_the_next_daemon(rig, home):
    home.configure(LISTEN, webhook(), job(workspace=True, keep_runs=1))
    async with daemon_process(home) as daemon:
        await home.cli("trigger", "review", "--wait")
        daemon.process.kill()
    # As a kill leaves it between moving the files and committing the record's removal.
    dig(workspace := home.job_file("review", "1.workspace"), 10)
    (trash := home.paths.state / "jobs/.trash").mkdir(exist_ok=True)
    workspace.chmod(0o700)
    workspace.rename(trash / "half-removed")
    home.job_file("review", "1.log").unlink()

    await rig.start()
    await until(lambda: not list(trash.iterdir()))
    await rig.ended((await rig.fire())["run_id"])
    assert (leftovers(home), len(await rig.runs()), await rig.call("doctor")) == ([], 1, [])


async def test_doctor_lists_the_files_of_no_run_and_deletes_none(rig, home):
    await rig.start(LISTEN, webhook(), job(workspace=True), job("up", triggers=None, enabled=True))
    await rig.ended((await rig.fire())["run_id"])
    strays = [home.job_file("gone", "7.workspace"), home.job_file("review", f"{'0' * 32}.home")]
    for stray in strays:
        stray.mkdir(parents=True)

    messages = [finding["message"] for finding in await rig.call("doctor")]
    assert messages == [f"{s.parent} has 1 file of no recorded run: {s.name}" for s in strays]

    for number in range(MAX_STRAYS_LISTED):
        strays.append(home.job_file("gone", f"{number}.log"))
        strays[-1].touch()
    first, _ = (f["message"] for f in await rig.call("doctor") if f["check"] == "stray_file")
    assert first.startswith(f"{strays[0].parent} has 21 files of no recorded run: 0.log, 1.log")
    assert first.endswith(" and 1 more")
    await rig.restart()
    assert all(stray.exists() for stray in strays)
