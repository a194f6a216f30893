"""The shell scripts behind `workspace_commit`, and a trial's `workspace_clone`.

Those that follow the agent run where it ran, because git obeys a workspace's config, which the
agent can write.
"""

from typing import NamedTuple


class GitScript(NamedTuple):
    summary: str
    """For the log."""
    body: str

    @property
    def argv(self) -> list[str]:
        return ["/bin/sh", "-ec", _FUNCTIONS + self.body, "sh"]


# The folders are named, or git would act on a repository above a workspace that has none.
_FUNCTIONS = """
git() {
    command git --git-dir=.git --work-tree=. --no-replace-objects -c core.quotePath=false \\
        -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.sparseCheckout=false \\
        -c commit.gpgSign=false -c gc.auto=0 -c maintenance.auto=false "$@"
}
with_submodules() {
    git ls-files --stage | grep '^160000' | cut -f 2 | while IFS= read -r path; do
        if [ -e "$path/.git" ] && [ ! -L "$path" ]; then (cd "./$path"; with_submodules "$1"); fi
    done
    "$1"
}
"""

GIT_SCRIPTS = {
    "rewind": GitScript(
        "go back to the commit that the original saw",
        """
git cat-file -e "$1" 2> /dev/null || git fetch --quiet origin "$1" || {
    echo "the repository no longer has the original's commit, $1" >&2
    exit 1
}
git reset --quiet --hard "$1"
if upstream=$(git rev-parse --symbolic-full-name '@{upstream}' 2> /dev/null); then
    git update-ref "$upstream" "$1"
fi
git for-each-ref --no-merged="$1" --format='delete %(refname)' | git update-ref --no-deref --stdin
rm -rf .git/logs .git/ORIG_HEAD .git/FETCH_HEAD
git gc --quiet --prune=now
""",
    ),
    "ignore": GitScript(
        "ignore the files that were added before the agent",
        r"""
ignore() {
    added=$(git ls-files --others --exclude-standard --directory --no-empty-directory)
    mkdir -p .git/info
    [ -z "$added" ] || printf '%s\n' "$added" | sed 's/[][*?\\ ]/\\&/g; s|^|/|' >> .git/info/exclude
}
with_submodules ignore
""",
    ),
    "commit": GitScript(
        "commit what the agent left",
        """
commit() {
    if [ -n "$(git ls-files --unmerged)" ]; then
        echo "the agent left a merge with conflicts" >&2
        exit 1
    fi
    git add --all
    if [ -e .git/MERGE_HEAD ] || ! git diff --cached --quiet --ignore-submodules=none; then
        git config user.name > /dev/null || git config user.name Harness
        git config user.email > /dev/null || git config user.email harness@localhost
        git commit --quiet --message "Apply the changes of $HARNESS_NAME, run $HARNESS_RUN_ID"
    fi
}
with_submodules commit
git rev-parse --verify HEAD > "$HARNESS_COMMIT_FILE"
""",
    ),
    "clean": GitScript(
        "remove all that is not in the commit",
        # The index goes too, as it can mark a changed file as unchanged.
        """
clean() {
    rm -f .git/index
    git read-tree -u --reset HEAD
    git clean --quiet -ffdx
}
with_submodules clean
""",
    ),
}
