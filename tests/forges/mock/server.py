"""A forge's HTTP server: authentication, paging, faults, and real git."""

import base64
import hashlib
import json
import os
import ssl
import subprocess
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.forges.mock.routes import Refusal, Reply

TOKEN = "a-forge-token-0123456789"
PAGE = 2


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: object


@dataclass
class Fault:
    """An answer to give once, in place of the real one."""

    status: int
    headers: dict = field(default_factory=lambda: {"Retry-After": "0"})
    method: str = "GET"
    path: str = ""
    after_effect: bool = False
    message: str = "a fault"

    def matches(self, request):
        return request.method == self.method and self.path in unquote(request.path)


class MockServer:
    def __init__(self, folder):
        self.folder, self.now = folder, datetime(2030, 1, 1, tzinfo=UTC)
        self.requests, self.faults = [], []
        self.app = None
        """A MockApp, whose tokens are then the only good ones."""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.forge = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def use_tls(self, certificate, key):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")

    def answer(self, request):
        self.requests.append(request)
        fault = next((f for f in self.faults if f.matches(request)), None)
        if fault and not fault.after_effect:
            return self._use_fault(fault)
        try:
            reply = self._route(request)
        except Refusal as refusal:
            reply = refusal.status, {}, {"message": refusal.message}
        return self._use_fault(fault) if fault else reply

    def _use_fault(self, fault):
        self.faults.remove(fault)
        return fault.status, fault.headers, {"message": fault.message}

    def check_token(self, request, token):
        if self.app:
            self.app.check(request, token)
        elif token != TOKEN:
            raise Refusal(401, "Bad credentials")

    def _route(self, request):
        if not request.path.startswith("/storage/"):
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            self.check_token(request, token if scheme == "Bearer" else "")
        reply = self.routes.call(self, request)
        if isinstance(reply, Reply) and reply.key:
            status, headers, items = self._page(request, reply.body)
            return status, headers, None if items is None else {reply.key: items}
        if isinstance(reply, Reply):
            return reply.status, reply.headers, reply.body
        if isinstance(reply, list):
            return self._page(request, reply)
        return {"POST": 201, "DELETE": 204}.get(request.method, 200), {}, reply

    def _page(self, request, items):
        page = int(request.query.get("page", 1))
        shown = items[(page - 1) * PAGE : page * PAGE]
        headers = {"ETag": f'W/"{hashlib.sha256(json.dumps(shown).encode()).hexdigest()}"'}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return 304, headers, None
        if page * PAGE < len(items):
            headers["Link"] = f'<{self.url}/elsewhere?page={page + 1}>; rel="next"'
        return 200, headers, shown


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        forge, url = self.server.forge, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if ".git/" in url.path:
            status, headers, data = self._git(forge, url, body)
        else:
            query, body = dict(parse_qsl(url.query)), json.loads(body or "null")
            request = Request(self.command, url.path, query, dict(self.headers), body)
            status, headers, reply = forge.answer(request)
            is_json = not isinstance(reply, bytes | None)
            data = json.dumps(reply).encode() if is_json else reply or b""
        self.send_response_only(status)
        always = {"Date": format_datetime(forge.now, usegmt=True), "Content-Length": len(data)}
        for name, value in (always | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def _git(self, forge, url, body):
        request = Request(self.command, url.path, {}, dict(self.headers), None)
        if any(fault.matches(request) for fault in forge.faults):
            return *forge.answer(request)[:2], b""
        forge.requests.append(request)
        credential = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        try:
            forge.check_token(request, credential.decode().partition(":")[2])
        except Refusal as refusal:
            return refusal.status, {}, b""
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(forge.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "HTTP_GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True)
        head, _, data = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, data
