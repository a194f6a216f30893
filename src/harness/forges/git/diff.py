"""What one commit adds to another."""

from harness.forges.git.command import Git


def added_content(git: Git, start: str, head: str, limit: int) -> bytes | None:
    """Every new object: messages, file names, and files that a later commit removed.

    Returns None if they hold over `limit` bytes.
    """
    objects = git.run("rev-list", "--objects", "--no-object-names", head, f"^{start}")
    sizes = git.run("cat-file", "--batch-check=%(objectsize)", stdin=objects)
    if sum(map(int, sizes.split())) > limit:
        return None
    return git.run("cat-file", "--batch", stdin=objects)
