"""An MCP server that notifies now and then, for the demo's channel."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from harness.sources.channel.messages import CAPABILITY, VERSIONS

NOTIFY_EVERY = 14


@contextmanager
def channel_server(stopped: threading.Event) -> Iterator[str]:
    """Yields its URL. It notifies until `stopped` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if message.get("method") != "initialize":
                self._begin(HTTPStatus.ACCEPTED, "text/plain")
                return
            capabilities: dict[str, object] = {"experimental": {CAPABILITY: {}}}
            result = {"protocolVersion": VERSIONS[0], "capabilities": capabilities}
            self._begin(HTTPStatus.OK, "application/json")
            self.wfile.write(_rpc(id=message["id"], result=result))

        def do_GET(self) -> None:
            self._begin(HTTPStatus.OK, "text/event-stream")
            numbers = count(101)
            while not stopped.wait(NOTIFY_EVERY):
                params = {"content": f"Issue #{next(numbers)} needs a label"}
                notification = _rpc(method=f"notifications/{CAPABILITY}", params=params)
                self.wfile.write(b"data: %s\n\n" % notification)

        def handle(self) -> None:
            with suppress(ConnectionError):  # the daemon has stopped listening
                super().handle()

        def log_message(self, format: str, *args: object) -> None:
            """Print nothing, because the cockpit has the terminal."""

        def _begin(self, status: HTTPStatus, content_type: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/mcp"
        finally:
            server.shutdown()


def _rpc(**members: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", **members}).encode()
