"""`[channel.<name>]`, with its credentials resolved."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, PlainValidator, SecretStr, ValidationInfo, field_validator

from harness.config.fields import FilePath, HeaderName, load_context
from harness.config.keys import key
from harness.config.program_table import ProgramTable
from harness.config.raw_table import KeyProblems, keys_in
from harness.config.source_table import SourceTable
from harness.model.records import Json
from harness.model.units import is_loopback

_SESSION_HEADERS = (
    *("accept", "accept-encoding", "content-length", "content-type", "transfer-encoding"),
    *("last-event-id", "mcp-protocol-version", "mcp-session-id"),
)


def _header_value(value: object, info: ValidationInfo) -> SecretStr:
    if not isinstance(value, str):
        raise ValueError("expected a string, in quotes")
    expanded = load_context(info).expand(value, info.data.get("env_file")).strip()
    if not re.fullmatch(r"[\t -~]*", expanded):
        raise ValueError("a header value can hold only printable ASCII")
    return SecretStr(expanded)


HeaderValue = Annotated[SecretStr, PlainValidator(_header_value, json_schema_input_type=str)]


def channel_errors(table: Json) -> KeyProblems:
    if "argv" in table:
        for name in keys_in(table, "url", "headers"):
            yield name, "cannot be combined with argv, which starts a server of its own"
    elif "url" not in table:
        yield "url", "is required, or else argv for a server that speaks on stdin and stdout"


class StdioChannelTable(ProgramTable):
    """A source that is an MCP server, which the daemon starts, on stdin and stdout."""


class ChannelTable(SourceTable):
    """A source that is an MCP server, reached over HTTP."""

    url: str = Field(repr=False)
    """The server's Streamable HTTP endpoint. It is `https`, or `http` on loopback, and holds no
    user or password."""
    env_file: FilePath | None = None
    """The env file that defines the names in `headers`."""
    headers: dict[HeaderName, HeaderValue] = key({}, example={"Authorization": "Bearer ${TOKEN}"})
    """Headers for every request. A value may hold `${NAME}`."""

    @field_validator("url")
    @classmethod
    def _is_safe_for_credentials(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not url.isprintable() or " " in url:
            raise ValueError('expected a URL such as "https://host.example/mcp"')
        if "@" in parts.netloc:
            raise ValueError("must not hold a user or password; put credentials in headers")
        if "${" in url:
            raise ValueError("${NAME} is not expanded here; put credentials in headers")
        if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
            raise ValueError(
                "must be https unless the host is loopback: http sends headers in clear"
            )
        return url

    @field_validator("headers")
    @classmethod
    def _has_no_session_header(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for name in headers:
            if name.lower() in _SESSION_HEADERS:
                raise ValueError(f"{name} is set by the session itself; remove it")
        return headers

    @property
    def endpoint(self) -> tuple[object, ...]:
        """The URL in a normal form, to find two channels with the same server."""
        parts = urlsplit(self.url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        return parts.scheme, parts.hostname, port, parts.path.removesuffix("/"), parts.query

    @property
    def public_url(self) -> str:
        return urlsplit(self.url)._replace(query="", fragment="").geturl()
