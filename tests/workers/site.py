"""A daemon and its workers, each worker with a home folder of its own, as on another machine."""

import asyncio
from contextlib import AsyncExitStack, suppress
from subprocess import DEVNULL

from harness.cli.worker import read_flags
from harness.workers.worker import Settings, running_worker
from tests.support.home import SECRET, Home, until
from tests.support.tables import LISTEN, job, webhook


class Machine(Home):
    def __init__(self, name, folder, address):
        super().__init__(folder / name)
        self.name = name
        self.state = self.paths.state / "workers" / name
        key_file = self.write("workers.key", SECRET)
        self.flags = {"temporal": address, "key_file": str(key_file), "pool": "builders"}
        self.worker = self.process = None
        self._stack = AsyncExitStack()

    async def work(self, **flags):
        """Be a worker, on the test's own loop."""
        checked = read_flags(self.flags | {"name": self.name} | flags)
        settings = Settings(checked, self.state, self.config.parent, self.environ)
        self.worker = await self._stack.enter_async_context(running_worker(settings))

    async def work_apart(self, **flags):
        """Be a worker in a process of its own, which can be killed."""
        flags = self.flags | {"name": self.name, "log_file": self.path / "worker.log"} | flags
        argv = (f"--{key.replace('_', '-')}={value}" for key, value in flags.items())
        self.process = await self.spawn("worker", *argv, stdout=DEVNULL, stderr=None)

    async def stop(self):
        """With no goodbye. Its runs go on."""
        await self._stack.aclose()
        if self.process:
            with suppress(ProcessLookupError):
                self.process.kill()
            await self.process.wait()

    def job_file(self, harness, name):
        return self.state / "jobs" / harness / name


class Site:
    def __init__(self, rig, temporal):
        self.rig = rig
        self.temporal = temporal
        self.table = f'[workers]\ntemporal = "{temporal.address}"\nkey_file = "workers.key"\n'
        rig.home.write("workers.key", f"\ufeff{SECRET}\r\n")
        self.a, self.b = (Machine(name, rig.home.path, temporal.address) for name in "ab")
        self.by_name = {"a": self.a, "b": self.b}

    def config(self, *more, harness=job, **keys):
        hook = webhook(max_body="25MiB")
        return (LISTEN, self.table, hook, harness(runs_on="builders", **keys), *more)

    async def start(self, *more, workers="ab", **keys):
        """The daemon, with `review` on the pool, and these workers once they have joined."""
        await self.rig.start(*self.config(*more, **keys))
        for name in workers:
            await self.by_name[name].work()
        await self.reach(**dict.fromkeys(workers, "ready"))

    async def states(self, client=None):
        return {w["name"]: w["state"] for w in await (client or self.rig).call("workers")}

    async def reach(self, client=None, **states):
        async def reached():
            now = await self.states(client)
            return all(now.get(name) == state for name, state in states.items())

        await until(reached, timeout=60)

    def hold(self):
        self.a.hold()
        self.b.hold()

    def release(self):
        self.a.release()
        self.b.release()

    async def machine_of(self, run_id, client=None):
        """Once the run's process is there."""
        runs = await (client or self.rig).call("runs", name="review")
        machine = self.by_name[next(run["worker"] for run in runs if run["run_id"] == run_id)]
        await machine.seen("review", run_id)
        return machine

    async def close(self):
        self.release()
        await self.rig.stop()
        await asyncio.gather(self.a.stop(), self.b.stop())


class Relay:
    """A link to Temporal that can be cut."""

    def __init__(self, temporal):
        self._port = temporal.port
        self._writers = set()
        self._is_cut = False

    async def open(self):
        self._server = await asyncio.start_server(self._carry, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def cut(self):
        self._is_cut = True
        for writer in self._writers:
            writer.transport.abort()

    def mend(self):
        self._is_cut = False

    async def close(self):
        self._server.close()
        self.cut()
        await until(lambda: not self._writers)

    async def _carry(self, reader, writer):
        if self._is_cut:
            writer.transport.abort()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers |= {writer, far_writer}
        await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))
        self._writers -= {writer, far_writer}


async def _pump(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.transport.abort()
