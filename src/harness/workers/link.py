"""Calls through Temporal, each a standalone activity. The only module that imports its SDK."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from functools import cache
from typing import Any

from temporalio import activity, exceptions
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import ActivityFailureError, Client
from temporalio.common import RetryPolicy
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import GrpcCompression, RPCError, TLSConfig
from temporalio.worker import Worker

from harness import log
from harness.config.workers_table import WorkersTable, read_api_key, read_pem, read_secret
from harness.model.errors import HarnessError
from harness.model.text import one_line
from harness.model.workers import LinkProblem
from harness.version import __version__
from harness.workers.cipher import SALT_SIZE, Cipher, Incompatible, Refused
from harness.workers.messages import REPLIES, Call, Reply

PICKUP_SECONDS = 10.0
ANSWER_SECONDS = 20.0
RETRY_SECONDS = 1.0
PROBE_SECONDS = 5.0
SHUTDOWN_SECONDS = 3.0
MAX_CALLS_AT_ONCE = 2000

Handlers = Mapping[type, Callable[[Any], Awaitable[object]]]

logging.getLogger("temporalio").addHandler(logging.NullHandler())


class NoAnswer(HarnessError):
    """The other side may have acted on it, or not."""


class Undelivered(NoAnswer):
    """No process picked the call up."""


class Link:
    def __init__(self, table: WorkersTable, name: str, peer: str) -> None:
        """Reads the table's files, and raises ValueError if it cannot."""
        pems = (table.tls_ca_file, table.tls_cert_file, table.tls_key_file)
        authority, certificate, key = (read_pem(path) if path else None for path in pems)
        secret = read_secret(table.key_file)
        self._tls = table.uses_tls and TLSConfig(authority, None, certificate, key)
        self._api_key = read_api_key(table.api_key_file) if table.api_key_file else None
        self.settings = (table, secret, self._tls, self._api_key)
        self._table = table
        self._name = name
        self._peer = peer
        self._cipher = Cipher(secret, peer)
        self._client: Client | None = None

    async def call(self, queue: str, request: Call[Reply]) -> Reply:
        """One attempt. Raises NoAnswer, Incompatible or Refused."""
        kind = type(request)
        encrypted = self._cipher.encrypt(request, _context(queue, kind))
        try:
            async with asyncio.timeout(PICKUP_SECONDS + ANSWER_SECONDS):
                answer = await (await self._connect()).execute_activity(
                    kind.__name__,
                    encrypted,
                    id=f"{self._name}/{secrets.token_hex(8)}",
                    task_queue=queue,
                    schedule_to_start_timeout=timedelta(seconds=PICKUP_SECONDS),
                    start_to_close_timeout=timedelta(seconds=ANSWER_SECONDS),
                    retry_policy=RetryPolicy(maximum_attempts=1),
                    result_type=bytes,
                )
        except ActivityFailureError as failure:
            why = getattr(failure.cause, "type", None)
            error = Undelivered if why is exceptions.TimeoutType.SCHEDULE_TO_START else NoAnswer
            raise error(f"{self._peer} does not answer") from None
        except Exception as error:  # the SDK has no base class for what it raises
            raise NoAnswer(self._explain(error)) from None
        # The request's salt is the reply's context, so an old reply cannot be replayed.
        reply: Reply = self._cipher.decrypt(answer, REPLIES[kind], encrypted[:SALT_SIZE])
        return reply

    async def serve(
        self, queue: str, handlers: Handlers, on_incompatible: Callable[[str, str], None]
    ) -> None:
        """Answer calls until cancelled. `on_incompatible` gets the caller's name and the reason."""
        activities = [self._activity(queue, *pair, on_incompatible) for pair in handlers.items()]
        last_problem = None
        while True:
            try:
                await _run(
                    Worker(
                        await self._connect(),
                        task_queue=queue,
                        activities=activities,
                        max_concurrent_activities=MAX_CALLS_AT_ONCE,
                        build_id=__version__,  # by default the SDK reads every module for one
                    )
                )
            except Exception as error:
                problem = self._explain(error)
                if problem != last_problem:
                    log.error("cannot use Temporal yet", error=problem)
                last_problem = problem
            await asyncio.sleep(RETRY_SECONDS)

    async def probe(self) -> LinkProblem | None:
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                service = (await self._connect()).workflow_service
                described = await service.describe_namespace(
                    DescribeNamespaceRequest(namespace=self._table.namespace)
                )
        except Exception as error:
            return LinkProblem("temporal_unreachable", self._explain(error))
        if described.namespace_info.capabilities.standalone_activities:
            return None
        where = f"Temporal at {self._table.temporal}, in the namespace {self._table.namespace},"
        return LinkProblem(
            "standalone_activities_off", f"{where} has standalone activities turned off"
        )

    def _activity(
        self,
        queue: str,
        kind: type,
        handle: Callable[[Any], Awaitable[object]],
        on_incompatible: Callable[[str, str], None],
    ) -> Callable[[bytes], Awaitable[bytes]]:
        # It raises nothing, since Temporal would store an exception's text as it is.
        @activity.defn(name=kind.__name__)
        async def answer(encrypted: bytes) -> bytes:
            try:
                reply = await handle(self._cipher.decrypt(encrypted, kind, _context(queue, kind)))
            except Incompatible as error:
                caller = activity.info().activity_id.partition("/")[0]
                on_incompatible(caller, str(error))
                reply = error
            except HarnessError as error:
                reply = error
            except Exception as error:
                log.fault("cannot answer a call", error, call=kind.__name__)
                reason = error.strerror if isinstance(error, OSError) else "see its log"
                reply = Refused(f"{self._name} failed: {reason}")
            return self._cipher.encrypt(reply, encrypted[:SALT_SIZE])

        return answer

    async def _connect(self) -> Client:
        self._client = self._client or await Client.connect(
            self._table.temporal,
            namespace=self._table.namespace,
            api_key=self._api_key,
            tls=self._tls,
            identity=self._name,
            runtime=_runtime(),
            grpc_compression=GrpcCompression.NONE,  # ciphertext does not compress
        )
        return self._client

    def _explain(self, error: Exception) -> str:
        text = error.message if isinstance(error, RPCError) else str(error)
        return f"Temporal at {self._table.temporal}: {one_line(text, 300) or 'no answer'}"


async def _run(worker: Worker) -> None:
    """Run until cancelled, without the SDK's shutdown, which would wait for Temporal."""
    running = asyncio.create_task(worker.run())
    try:
        await asyncio.shield(running)
    except asyncio.CancelledError:
        for _ in range(2):
            running.cancel()
            await asyncio.wait([running], timeout=SHUTDOWN_SECONDS)
        raise


def _context(queue: str, kind: type) -> bytes:
    return f"{queue} {kind.__name__}".encode()


@cache
def _runtime() -> Runtime:
    """A runtime that writes no log, and does not describe this machine to the server."""
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)
