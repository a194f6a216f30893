"""A model server that follows a script, and records what it is asked."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.real_agents.model_apis import api_for
from tests.real_agents.network import require_loopback_only


@dataclass
class Say:
    text: str


@dataclass
class Call:
    """A call of one of the agent's tools. Text as `arguments` is for a free-form tool."""

    tool: str
    arguments: dict | str


@dataclass
class Refuse:
    status: int
    message: str = "The mock model refuses."
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def api(self):
        return api_for(self.path)

    @property
    def tools(self):
        return self.api.tool_names(self.body)

    @property
    def tool_results(self):
        return self.api.tool_results(self.body)

    @property
    def text(self):
        """Every string in the request: instructions, prompt, earlier turns and tool results."""
        return "\n".join(_strings(self.body))


def codex_call(tool, arguments):
    """codex's model reaches its tools through JavaScript."""
    call = f"const result = await tools.{tool}({json.dumps(arguments)});"
    return Call("exec", f"{call} text(result.output ?? result);")


def shell(command):
    """A reply that runs `command` with whichever shell tool the agent offers."""

    def reply(request):
        if "exec" in request.tools:
            return codex_call("exec_command", {"cmd": command})
        names = (name for name in ("Bash", "bash") if name in request.tools)
        return Call(next(names, "run_shell_command"), {"command": command, "description": "Run it"})

    return reply


READ_EVENT = shell('cat "$HARNESS_EVENT_FILE"')


class Model(ThreadingHTTPServer):
    def __init__(self):
        require_loopback_only()
        super().__init__(("", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.usage = (1000, 50)
        """The input and output tokens that each reply reports."""
        self.tunnels = []
        """Each host and port that it was asked for as `HTTPS_PROXY`. All are refused."""
        self.script()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def script(self, *replies, then=None):
        """Give these replies in turn, and `then` ever after. A function is passed the request."""
        self._replies, self._then = deque(replies), then or Say("Done.")
        self.requests = []

    @property
    def tool_results(self):
        """What the agent's tools have returned, in order."""
        return self.requests[-1].tool_results

    def reply_to(self, request):
        if not request.tools:  # a side call, such as for a session's title
            return Say("OK")
        self.requests.append(request)
        reply = self._replies.popleft() if self._replies else self._then
        return reply(request) if callable(reply) else reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self._refuse(Refuse(426))  # which makes codex give up on WebSockets at once

    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        self._refuse(Refuse(403))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request, usage = Request(self.path, headers, body), self.server.usage
        if request.api is None:
            self._refuse(Refuse(404))
            return
        match self.server.reply_to(request):
            case Say(text):
                self._stream(request.api.say(body, text, usage))
            case Call(tool, arguments):
                self._stream(request.api.call(body, tool, arguments, usage))
            case refusal:
                self._refuse(refusal)

    def _stream(self, events):
        lines = []
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            lines.append(f"{name}data: {json.dumps(event)}\n\n")
        self._send(200, {"Content-Type": "text/event-stream"}, "".join(lines))

    def _refuse(self, refusal):
        body = json.dumps({"type": "error", "error": {"type": "error", "message": refusal.message}})
        self._send(refusal.status, {"Content-Type": "application/json", **refusal.headers}, body)

    def _send(self, status, headers, text):
        body = text.encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body), "Connection": "close"}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
