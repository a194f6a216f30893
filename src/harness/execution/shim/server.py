"""The fork server, and the shim that it forks for each run. That is faster than starting Python."""

import gc
import os
import pickle
import select
import signal
import socket
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from harness.execution import process_tree
from harness.execution.ending import Ending
from harness.execution.logfile import LogFile, RotatingLogFile
from harness.execution.loop import Loop
from harness.execution.script import Script
from harness.execution.shim.folder import ShimFolder, may_go_back
from harness.execution.shim.messages import Message, frame, read_first_message
from harness.execution.shim.run import ScriptRunner
from harness.execution.shim.supervisor import Supervisor
from harness.execution.shim.warm_up import warm_up
from harness.execution.terminal import Terminal
from harness.model.records import Outcome


def serve() -> None:
    """Fork a shim for each socket that arrives on stdin, until the daemon is gone."""
    requests = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no shim lingers as a zombie
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)  # runs would inherit what `nohup` or `&` ignores
    gc.freeze()  # a collection would touch, and so copy, the pages that shims share
    while (request := socket.recv_fds(requests, 1, 1))[0]:
        for descriptor in request[1]:
            # If the fork fails, the daemon sees its socket close.
            with socket.socket(fileno=descriptor) as connection, suppress(OSError):
                if os.fork() == 0:
                    os.dup2(1, 0)  # closes `requests`, as stdout is the null device
                    _shim(connection)


def _shim(connection: socket.socket) -> NoReturn:
    try:
        os.setsid()
        connection.set_inheritable(False)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        process_tree.become_subreaper()
        if not select.select([connection], [], [], 0)[0]:
            with suppress(OSError):
                warm_up()
        loop = Loop()
        terminal = Terminal(loop)
        with suppress(OSError):  # the first step meets the same error, and reports it
            terminal.open()
        if script := read_first_message(connection):
            _run(pickle.loads(script), connection, loop, terminal)
    except Exception as error:
        # Not the error's text, which might hold a payload.
        place = traceback.extract_tb(error.__traceback__)[-1]
        fault = f"{type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
        connection.send(frame(Message.FAULT, fault.encode()))
    finally:
        os._exit(0)


def _run(script: Script, connection: socket.socket, loop: Loop, terminal: Terminal) -> None:
    supervisor = Supervisor(script, connection, loop, terminal)
    daemon, plan = supervisor.daemon, script.plan
    try:
        if plan.adoptable:
            daemon.listen(ShimFolder(Path(script.paths.shim)))
        log_class = RotatingLogFile if plan.resident else LogFile
        log = log_class(
            *(script.paths.log, script.limits.log_bytes, lambda: datetime.now(UTC)),
            secrets=script.secrets,
            interactive=plan.interactive,
        )
    except OSError as error:
        ending = Ending.before_agent(
            Outcome.FAILED,
            datetime.now(UTC),
            f"cannot write its log: {error.strerror}",
            goes_back=may_go_back(plan),
        )
    else:
        daemon.send_status(shim=os.getpid())
        log.on_data = lambda data: daemon.send_output(data, log.size)
        log.on_error = daemon.send_log_error
        for note in script.notes:
            log.note(note)
        ending = ScriptRunner(script, supervisor, loop, log).run()
        log.close(ending.last_line(plan.ref.run_id))
    daemon.send_ending(ending, save=supervisor.outlasts_daemon(ending))
    supervisor.wait_for_leftovers()
    daemon.close()
