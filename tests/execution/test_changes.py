"""The patch of what a run changed in its workspace."""

import re
import subprocess

import pytest

from harness.changes.summary import summarize
from harness.model.records import Outcome
from tests.execution.bench import install, shell
from tests.support.home import until
from tests.support.programs import require
from tests.support.tables import LISTEN, agent, job, webhook

COMMIT = "git -c user.name=a -c user.email=a@example.com commit --quiet -m work"
REPOSITORY = f"""git init --quiet; mkdir tests; echo build > .gitignore; echo one > app
    echo check > tests/test_app; seq 20 > long; git add .; {COMMIT}"""


@pytest.fixture(autouse=True)
def programs(home):
    require("git")
    install(home, "rm", "seq", "ln", "mv", "mkfifo")


async def patch_of(bench, script, setup=REPOSITORY, **keys):
    await bench.run(job(argv=shell(f"set -e; {script}"), workspace_setup=[shell(setup)], **keys))
    return (bench.jobs / "review/1.changes.diff").read_text()


def files_in(patch):
    return re.findall(r"(?m)^diff --git .* b/(.*)", patch)


@pytest.mark.parametrize("then", ["true", f"git add --all; {COMMIT}", "rm -rf .git"])
async def test_it_has_edits_deletions_and_new_files(bench, then):
    script = "echo two > app; rm tests/test_app; mv long longer; echo '++ x' > né; touch build"
    patch = await patch_of(bench, f"{script}; {then}", f"{REPOSITORY}; echo before > installed")

    committed_too = ["installed"] * ("commit" in then)
    assert files_in(patch) == ["app", "longer", "né", "tests/test_app", *committed_too]
    assert all(part in patch for part in ("-one\n+two\n", "-check\n", "rename from long\n"))
    if not committed_too:
        assert str(summarize(bench.jobs / "review/1.changes.diff")) == "4 files, +2 -2"
    assert not bench.printed()


@pytest.mark.parametrize(
    "setup",
    [
        "echo one > app",
        f"{REPOSITORY}; git update-index --assume-unchanged app",
        f"{REPOSITORY}; git update-index --split-index",
        f"{REPOSITORY}; rm -rf .git/objects/??",
    ],
    ids=["no repository", "marked as unchanged", "split index", "objects elsewhere"],
)
async def test_it_needs_no_usual_repository(bench, setup):
    assert (await patch_of(bench, "echo two > app", setup)).endswith("-one\n+two\n")


async def test_a_commit_cannot_be_hidden_by_putting_the_files_back(bench):
    script = f"echo two > app; echo x > build; git add -f app build; {COMMIT}; echo one > app"
    patch = await patch_of(bench, script)
    assert patch.startswith("# What the run committed differs")
    assert files_in(patch) == ["app", "build"]


async def test_nothing_that_the_run_leaves_is_obeyed_or_followed(bench, home):
    home.write("~/private/test_app", "for nobody else")
    trap = f"touch {home.path}/ran"
    setup = f"{REPOSITORY}; mkdir inner; (cd inner; {REPOSITORY}); git add inner 2>&-; {COMMIT}"
    script = f"""for folder in . inner; do
            echo two > $folder/app; echo '* filter=x -diff' > $folder/.gitattributes
            for key in core.fsmonitor filter.x.clean diff.external; do
                git -C $folder config $key '{trap}'
            done
            echo '*' > $folder/.git/info/exclude
        done
        rm -r tests long; ln -s {home.path}/private tests; mkfifo long"""
    patch = await patch_of(bench, script, setup)

    inner = ["inner/.gitattributes", "inner/app"]
    assert files_in(patch) == [".gitattributes", "app", *inner, "long", "tests", "tests/test_app"]
    assert (patch.count("-one\n+two\n"), "for nobody else" in patch) == (2, False)
    assert not (home.path / "ran").exists()


async def test_commits_that_cannot_be_read_are_noted(bench):
    patch = await patch_of(bench, f"echo two > app; echo {'1' * 40} > .git/HEAD")
    assert "+two\n# The changes in the run's commits could not be recorded: " in patch


async def test_a_huge_patch_is_cut_with_a_note(bench):
    patch = await patch_of(bench, "seq 2200000 > numbers")
    assert patch.endswith("\n# The files have more changes, past the 16 MiB shown.\n")


async def test_a_secret_is_masked(bench, home):
    home.write("run.env", "API_KEY=sk-9fK2mQ7xT4bW1zR8")
    patch = await patch_of(bench, "echo $API_KEY > app", env_file="run.env")
    assert patch.endswith("+[masked API_KEY]\n")


async def test_a_run_that_is_stopped_has_them_too(bench):
    handle = bench.start(job(argv=shell("echo half > done; sleep 600"), workspace=True))
    await until((bench.jobs / "review/1.workspace/done").exists)
    handle.stop(Outcome.CANCELLED)
    assert (await handle.wait()).outcome == "cancelled"
    assert files_in((bench.jobs / "review/1.changes.diff").read_text()) == ["done"]


async def test_without_git_the_run_succeeds_and_the_file_says_why(bench, home):
    (home.path / "bin/git").unlink()
    assert (await bench.run(job(argv=["true"], workspace=True))).outcome == "success"
    assert "git is not on the daemon's PATH" in (bench.jobs / "review/1.changes.diff").read_text()


async def test_diff_prints_a_patch_that_git_applies_while_the_result_waits(rig, home):
    keys = {"workspace_setup": [shell("echo one > app")], "approval": "result", "after": [["true"]]}
    reader = agent("reader", access="read", workspace=True)
    await rig.start(LISTEN, webhook(), job(argv=shell("echo two > app"), **keys), reader)
    await rig.deliver()
    await until(lambda: rig.call("queue"))
    await rig.ended(name="reader")

    home.write("~/copy/app", "one\n")
    patch = (await home.cli("diff", "review", 1)).stdout
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=home.path / "copy", check=True)
    assert (home.path / "copy/app").read_text() == "two\n"
    assert (await home.json("diff", "review", 1))["added"] == 1
    assert "has no saved changes" in (await home.cli("diff", "reader", 1)).stderr


async def test_a_sandboxed_checkout_that_borrows_from_the_cache_and_is_committed(bench, home):
    install(home, "bwrap", "grep", "cut")
    checkout = f"""mkdir -p "$HARNESS_CACHE_DIR/app"; cd "$HARNESS_CACHE_DIR/app"; {REPOSITORY}
        git clone --quiet --shared . "$HARNESS_WORKSPACE"; echo "$PWD" > "$HARNESS_MOUNTS_FILE" """
    undo = shell("git reset --quiet --hard HEAD~")
    keys = {"before": [shell(checkout)], "workspace_commit": True, "success_check": [undo]}
    patch = await patch_of(bench, "rm tests/test_app", "true", sandbox=True, **keys)
    assert patch.startswith("# What the run committed differs")
    assert patch.endswith("-check\n")
