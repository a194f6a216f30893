"""An executor with no daemon around it, and ways to look at its processes."""

from contextlib import closing

import psutil

from harness.clock import Clock
from harness.execution.local import LocalExecutor
from harness.execution.output import start_log
from harness.execution.plan import RunRef
from harness.execution.planner import RunFacts, plan_run
from harness.model.records import Outcome
from harness.store.database import open_database
from harness.store.folder import JobFolder
from harness.store.notes import Notes
from harness.store.transactions import Database
from tests.support.home import until
from tests.support.programs import require
from tests.support.tables import webhook

REF = RunRef("review", 1)
WAIT_FOR_GO = "until test -e go; do sleep 0.01; done"


def shell(script):
    return ["sh", "-c", script]


def install(home, *programs):
    for program in programs:
        (home.path / "bin" / program).symlink_to(require(program))


async def pid_in(home, name):
    file = home.path / name
    return int(await until(lambda: file.exists() and file.read_text().strip()))


async def shim_of(handle):
    return psutil.Process(await until(lambda: handle.pid)).parent()


class Bench:
    def __init__(self, home):
        self.home = home
        self.jobs = home.paths.state / "jobs"
        home.paths.state.mkdir(parents=True)
        self._database = open_database(home.paths.state / "state.db", Clock().now())
        self.clock = Clock()
        self._executors, self._handles = [], []
        self.restart()

    def restart(self):
        notes = Notes(Database(self._database))
        self.executor = LocalExecutor(self.jobs, self.home.environ, self.clock, notes)
        self._executors.append(self.executor)

    def plan(self, table, run_id=1, **facts):
        loaded = self.home.load(webhook(), table).harnesses["review"]
        facts = {"config_folder": self.home.config.parent} | facts
        return plan_run(loaded, RunFacts(RunRef("review", run_id), "manual", **facts))

    def start(self, table, run_id=1, ready=None, **facts):
        return self.start_plan(self.plan(table, run_id, **facts), ready)

    def start_plan(self, plan, ready=None):
        folder = JobFolder(self.jobs, "review")
        folder.create()
        start_log(folder.log(plan.ref.run_id), "started", self.clock)
        self._handles.append(handle := self.executor.start(plan, ready))
        return handle

    async def run(self, table, run_id=1, **facts):
        return await self.start(table, run_id, **facts).wait()

    async def leave(self, handle):
        """As a daemon does that stops, and is followed by another."""
        handle.detach()
        await self.executor.close()
        self.restart()

    def reattach(self):
        if handle := self.executor.reattach(REF):
            self._handles.append(handle)
        return handle

    def lines(self, run_id=1):
        """The log between its first line and its last, with no times."""
        log = (self.jobs / f"review/{run_id}.log").read_text().splitlines()[1:-1]
        return [line.partition("] ")[2] if line.startswith("[harness ") else line for line in log]

    def printed(self, run_id=1):
        """What its processes wrote."""
        log = (self.jobs / f"review/{run_id}.log").read_text().splitlines()
        return [line for line in log if not line.startswith("[harness ")]

    async def close(self):
        with closing(self._database):
            for handle in self._handles:
                handle.stop(Outcome.CANCELLED)
            for executor in self._executors:
                await executor.close()
