"""A checkout, its checks and its push, all on a worker and in its sandbox."""

import os
import shutil

import pytest

from tests.execution.bench import shell
from tests.forges.conftest import github  # noqa: F401
from tests.forges.contents import Gitlink, commit_files
from tests.forges.mock import TOKEN


async def test_the_checked_commit_is_pushed_from_a_workers_own_mirror(site, rig, github):  # noqa: F811
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    github.create("team/lib")
    lib = Gitlink(github.git("rev-parse", "main", repo="team/lib"))
    modules = '[submodule "lib"]\npath = lib\nurl = ../lib.git\n'
    commit_files(github, "main", {".gitmodules": modules, "lib": lib, ".gitignore": "*.o"})
    pull = github.open_pull()
    site.a.environ["PATH"] += f":{os.path.dirname(shutil.which('bwrap'))}:{os.defpath}"
    site.a.write("forge.env", f"FORGE=github\nFORGE_URL={github.url}\nFORGE_TOKEN={TOKEN}\n")
    agent = """git log --all --oneline && git -C lib log --oneline && touch fix.c fix.o &&
        ! touch "$(cat .git/objects/info/alternates)/trap" """
    await site.start(
        workers="a",
        sandbox=True,
        steps_env_file="forge.env",
        before=[["harness", "forge", "checkout"]],
        argv=shell(agent),
        workspace_commit=True,
        success_check=[shell("test ! -e fix.o && git rm -q fix.c && git commit -qm Spoil")],
        after=[["harness", "forge", "push"]],
    )

    await rig.fire(github.comment_event(pull, "dev", "/agent"))

    assert (await rig.ended(1))["outcome"] == "success", rig.home.log("review", 1)
    shown = github.git("show", "--name-only", "--format=%an", pull.branch)
    assert shown.split() == ["bot", "fix.c"]
    assert len(list(site.a.state.glob("jobs/.cache/mirrors/*.git"))) == 2
    assert not (rig.home.paths.state / "jobs/.cache").exists()
