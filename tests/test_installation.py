"""Each place where Harness starts itself, after `pip install --user`."""

import asyncio
import json
import plistlib
import shlex
import sys
import sysconfig
from pathlib import Path
from subprocess import PIPE

import pytest

from harness import installation
from harness.version import __version__
from tests.support.home import until
from tests.support.tables import job, table


@pytest.fixture
def user(home):
    """Runs a command as a user whose site folder holds Harness and all that it needs."""
    scheme = sysconfig.get_preferred_scheme("user")
    site = Path(sysconfig.get_path("purelib", scheme, {"userbase": str(home.path / ".local")}))
    site.mkdir(parents=True)
    home.environ["PYTHONUSERBASE"] = str(home.path / ".local")
    (site / "harness").symlink_to(Path(installation.ROOT, "harness"))
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if package.suffix != ".pth" and package.name != "harness":
            (site / package.name).symlink_to(package)

    async def run(*argv, **env):
        process = await asyncio.create_subprocess_exec(
            *argv, env=home.environ | env, cwd=home.path, stdout=PIPE
        )
        output, _ = await process.communicate()
        assert process.returncode == 0, output
        return output.decode()

    return run


# Outside a virtual environment, which would ignore the user's site folder.
HARNESS = (sys._base_executable, "-m", "harness")


async def test_a_detached_daemon_starts_a_poll_and_a_step_whatever_their_home(home, user):
    home.write("elsewhere.env", "HOME=/nowhere\nPYTHONUSERBASE=/nowhere\n")
    argv = ["harness", "forge", "poll", "--repo", "acme/shop"]
    home.configure(
        table("poll", "feed", argv=argv, env_file="elsewhere.env"),
        job(triggers=["poll.feed"], before=[["harness", "--version"]], env_file="elsewhere.env"),
    )
    await user(*HARNESS, "daemon", "--detach")
    try:
        errors = home.paths.state / "sources/poll.feed.stderr"
        await until(errors.exists)
        assert "FORGE" in errors.read_text()  # it got as far as asking which forge to poll
        await user(*HARNESS, "trigger", "review")
        await until(lambda: __version__ in home.log("review", 1))
    finally:
        await user(*HARNESS, "daemon", "stop", "--all")


async def test_a_service_starts_whatever_its_home(user):
    content = json.loads(await user(*HARNESS, "service", "--json"))["content"]
    if sys.platform == "darwin":
        argv = plistlib.loads(content.encode())["ProgramArguments"]
    else:
        argv = shlex.split(content.partition("ExecStart=")[2].splitlines()[0])
    usage = await user(*argv, "--help", HOME="/nowhere", PYTHONUSERBASE="/nowhere")
    assert "Usage: harness daemon" in usage
