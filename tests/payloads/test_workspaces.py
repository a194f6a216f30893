"""A fresh folder for each run: cloned, seeded and set up."""

import stat
import subprocess

import pytest

from tests.payloads.test_seeds import declaring
from tests.support.home import until
from tests.support.programs import require


@pytest.fixture
def repository(home):
    require("git")
    folder = home.write("origin/README", "cloned\n").parent
    (folder / "escape").symlink_to(home.path)
    for command in (
        "init -q",
        "add .",
        "-c user.name=t -c user.email=t@example.com commit -qm first",
    ):
        subprocess.run(["git", *command.split()], cwd=folder, env=home.environ, check=True)
    return "origin"


async def test_the_order_is_clone_then_seeds_then_setup_then_the_agent(rig, home, repository):
    setup = [["cat", "README", "in/put.txt"], ["sh", "-c", "echo; echo second step"]]
    await rig.serve(workspace_clone=repository, workspace_files=True, workspace_setup=setup)
    await rig.fire(declaring("./in/put.txt"))
    assert (await rig.ended())["outcome"] == "success"

    workspace, seen = home.job_file("review", "1.workspace"), await home.seen("review", 1)
    assert seen["cwd"] == seen["env"]["HARNESS_WORKSPACE"] == str(workspace)
    assert stat.S_IMODE(workspace.stat().st_mode) == 0o700
    assert home.event("review", 1)["workspace_file_paths"] == ["in/put.txt"]
    lines = [
        line.split("] ", 1)[-1].partition(":")[0] for line in home.log("review", 1).splitlines()
    ]
    assert [line for line in lines[1:-1] if line] == [
        *("workspace_clone", "workspace_files", "workspace_setup[0]", "cloned", "hi"),
        *("workspace_setup[1]", "second step", "working on review.1"),
    ]


async def test_each_run_gets_a_fresh_workspace_that_is_pruned_with_it(rig, home):
    leaves_a_locked_folder = [
        ["sh", "-c", "test ! -e made && mkdir -p made/in && mkdir -m 0 locked"]
    ]
    await rig.serve(workspace_setup=leaves_a_locked_folder, keep_runs=1)
    for run_id in (1, 2):
        await rig.fire()
        assert (await rig.ended(run_id))["outcome"] == "success"
    await until(lambda: not home.job_file("review", "1.workspace").exists())
    assert home.job_file("review", "2.workspace/made").is_dir()


async def test_a_seed_that_a_cloned_symlink_would_carry_outside_fails_the_run(
    rig, home, repository
):
    await rig.serve(workspace_clone=repository, workspace_files=True)
    await rig.fire(declaring("escape/planted"))
    assert (await rig.ended())[
        "error"
    ] == "workspace_files[0]: a symlink leads outside the workspace"
    assert not (home.path / "planted").exists()
    assert not list((home.path / "seen").iterdir())


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"workspace_clone": "nowhere"}, "workspace_clone failed (exit 128)"),
        (
            {"workspace_setup": [["true"], ["false"], ["worker"]]},
            "workspace_setup[1] failed (exit 1)",
        ),
    ],
)
@pytest.mark.usefixtures("repository")
async def test_a_failed_step_fails_the_run_before_the_agent(rig, home, keys, error):
    await rig.serve(**keys)
    await rig.fire()
    record = await rig.ended()
    assert (record["outcome"], record["error"]) == ("failed", error)
    assert not list((home.path / "seen").iterdir())


async def test_the_timeout_covers_the_setup(rig, home):
    home.hold()
    await rig.serve(workspace_setup=[["worker"]], argv=["touch", "ran"], timeout="300ms")
    await rig.fire()
    assert (await rig.ended())["outcome"] == "timed_out"
    assert not home.job_file("review", "1.workspace/ran").exists()
