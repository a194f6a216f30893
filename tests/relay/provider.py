"""A provider's API on loopback, which can hold, cut or refuse an answer."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.real_agents.model import Request
from tests.real_agents.model_apis import api_for

USAGE = (100_000, 10_000)
"""Of each answer. On claude-haiku-4-5, that costs $0.15."""


class Provider(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.reply = None
        """A status and a JSON body, to give in place of a stream."""
        self.cut_after = None
        """The number of events after which a stream breaks off."""
        self.goes_on = threading.Event()
        """While this is clear, a stream waits after its first event."""
        self.goes_on.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.goes_on.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(self.path, headers, body))
        with suppress(ConnectionError):
            if self.server.reply:
                self._send_whole(*self.server.reply)
            else:
                self._stream(api_for(self.path).say(body, "Hello.", USAGE))

    def _send_whole(self, status, content):
        body = json.dumps(content).encode()
        self._send_head(status, {"Content-Type": "application/json", "Content-Length": len(body)})
        self.wfile.write(body)

    def _stream(self, events):
        self._send_head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in events[: self.server.cut_after]:
            data = f"data: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            self.server.goes_on.wait()
        if self.server.cut_after is None:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True

    def _send_head(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Retry-After": 7, "Set-Cookie": "session=1"}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
