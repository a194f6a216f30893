"""How a resource's module declares its routes."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class Reply:
    """For an answer that is more than plain JSON. Its body may be bytes."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    key: str | None = None
    """Makes it a listing, whose pages are objects with their items under this key."""


def or_404(table, key):
    if key not in table:
        raise Refusal(404, "Not Found")
    return table[key]


class Routes:
    """A decorator: `@github("GET", "repos/{repo}/pulls/{number}")`.

    The handler takes the forge, the request and each `{part}` by name. `number` and `id` are
    integers. It returns the JSON to answer with, and a list is paged.
    """

    def __init__(self, prefix, repo_pattern):
        self._prefix, self._handlers = prefix, []
        self._patterns = {"repo": repo_pattern, "number": r"\d+", "id": r"\d+"}

    def __call__(self, method, path):
        """A path that starts with a slash is not under the prefix."""
        path = path if path.startswith("/") else self._prefix + path

        def group(part):
            return f"(?P<{part[1]}>{self._patterns.get(part[1], '[^/]+')})"

        def register(handler):
            self._handlers.append((method, re.sub(r"{(\w+)}", group, path), handler))
            return handler

        return register

    def call(self, forge, request):
        for method, pattern, handler in self._handlers:
            if method == request.method and (match := re.fullmatch(pattern, request.path)):
                parts = {
                    name: int(text) if name in ("number", "id") else unquote(text)
                    for name, text in match.groupdict().items()
                }
                return handler(forge, request, **parts)
        raise Refusal(404, "Not Found")


github = Routes("/api/v3/", repo_pattern="[^/]+/[^/]+")
gitlab = Routes("/api/v4/", repo_pattern="[^/]+")
