"""A waiting shim runs a script that does nothing, so that its real run starts sooner.

A forked Python copies each page that it touches. Left until the start, that takes a millisecond.
"""

import os
import pickle
import socket
from contextlib import closing
from datetime import UTC, datetime

from harness.execution.logfile import LogFile
from harness.execution.loop import Loop
from harness.execution.plan import Plan, RunProgram, RunRef, Step
from harness.execution.script import CommandStep, Limits, RunFilePaths, Script
from harness.execution.shim.run import ScriptRunner
from harness.execution.shim.supervisor import Supervisor
from harness.execution.terminal import Command, Terminal


def warm_up() -> None:
    """It has a loop of its own, so that no callback is left to act on the real run."""
    script = pickle.loads(pickle.dumps(_empty_script()))
    ours, theirs = socket.socketpair()
    with ours, theirs, closing(Loop()) as loop:
        log = LogFile(os.devnull, 0, lambda: datetime.now(UTC))
        supervisor = Supervisor(script, ours, loop, Terminal(loop))
        ScriptRunner(script, supervisor, loop, log).run()
        log.close("")


def _empty_script() -> Script:
    """A resident's, since that needs no files."""
    argv = ["/bin/sh", "-c", ":"]
    step = Step("", RunProgram(argv), is_main=True)
    return Script(
        Plan(RunRef("", run_id=0), "command", [step], workdir=None),
        RunFilePaths._make("" for _ in RunFilePaths._fields),
        Limits(log_bytes=0, stop_grace=0, silence=0, publish=0),
        work=[CommandStep(step, argv, Command(argv, "/", {}))],
        publish=[],
        mount_sources=None,
        error=None,
        stopped_as=None,
    )
