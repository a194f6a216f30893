"""Commits with chosen files, on a mock forge."""

from typing import NamedTuple


class Gitlink(NamedTuple):
    commit: str


def commit_files(forge, branch, files, repo="team/app"):
    script = f"commit refs/heads/{branch}\ncommitter t <t@example.com> 0 +0000\ndata 0\n"
    script += f"from refs/heads/{branch}^0\n"
    for path, content in files.items():
        if isinstance(content, Gitlink):
            script += f"M 160000 {content.commit} {path}\n"
        else:
            script += f"M 644 inline {path}\ndata {len(content.encode())}\n{content}\n"
    forge.git("fast-import", repo=repo, stdin=script)
    return forge.git("rev-parse", branch, repo=repo)
