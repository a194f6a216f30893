import gc
import logging
import os
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from harness.cli.tui import GC_THRESHOLD
from tests.support.home import Home
from tests.support.rig import Rig

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("HYPOTHESIS_EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    gc.set_threshold(GC_THRESHOLD)
    # A script's background job ignores SIGINT, and so would the processes that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every module and test again


@pytest.fixture(autouse=True)
def short_stacks(monkeypatch):
    """asyncio's debug mode notes a stack for each callback and future, and there are very many."""
    monkeypatch.setattr("asyncio.constants.DEBUG_STACK_DEPTH", 1)
    monkeypatch.setattr("sys.tracebacklimit", 1, raising=False)


@pytest.fixture
def home(monkeypatch):
    # Not tmp_path, which can be too long for a Unix socket.
    with tempfile.TemporaryDirectory(prefix="h-") as path:
        monkeypatch.setenv("HOME", os.path.realpath(path))  # for ~ in a config
        yield Home(os.path.realpath(path))


@pytest.fixture
def daemon_log(caplog):
    """`daemon_log.text` is what a daemon in this process has logged."""
    caplog.set_level(logging.INFO, logger="harness")
    return caplog


@pytest.fixture
async def rig(home, daemon_log):
    rig = Rig(home)
    yield rig
    if rig.daemon:  # or a durable run would go on writing in a home that is being removed
        rig.daemon.shutdown.everything = True
    await rig.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("FAIL_ON_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure here: {report.longrepr}"
    return report
