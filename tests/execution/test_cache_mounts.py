"""A `before` step can show the sandbox a folder of the cache, and nothing else."""

import pytest

from harness.model.records import Outcome
from tests.execution.bench import install, shell
from tests.support.tables import job

FILL = """cd "$HARNESS_WORKSPACE"; cache=$HARNESS_CACHE_DIR; echo "$cache" > where
    mkdir -p "$cache/shown" "$cache/other"; echo hello > "$cache/shown/file"
    ln -s other "$cache/link"
"""


def listing(folder, script="true"):
    before = [shell(f'{FILL} echo "{folder}" >> "$HARNESS_MOUNTS_FILE"')]
    return job(sandbox=True, workspace=True, before=before, argv=shell(script))


@pytest.fixture(autouse=True)
def bubblewrap(home):
    install(home, "bwrap")


async def test_a_listed_folder_is_shown_read_only(bench):
    script = """cd "$(cat where)"; { ls -A . ..; cat shown/file; touch shown/new || echo read-only
        echo "[$HARNESS_MOUNTS_FILE$HARNESS_CACHE_DIR]"; } > /workspace/seen"""

    ending = await bench.run(listing("$cache/shown", script))

    assert ending.outcome is Outcome.SUCCESS
    seen = (bench.jobs / "review/1.workspace/seen").read_text().split()
    assert seen == [".:", "shown", "..:", ".cache", "hello", "read-only", "[]"]


@pytest.mark.parametrize(
    "folder", ["$cache", "$cache/link", "$cache/shown/../..", "$HARNESS_JOB_DIR", "shown"]
)
async def test_nothing_else_can_be_listed(bench, folder):
    ending = await bench.run(listing(folder))

    assert "may name only folders inside HARNESS_CACHE_DIR" in ending.error
