"""`[workers]`: how the daemon reaches Temporal. `harness worker` takes the same keys as flags."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from harness.config.fields import FilePath, Name, Text, checked_by
from harness.config.files import read_text
from harness.config.keys import Table
from harness.config.raw_table import KeyProblems, keys_in
from harness.model.records import Json
from harness.model.units import parse_address

MIN_SECRET = 32
NO_SDK = (
    "workers need Temporal's SDK, which is an optional extra; install it from a copy of this "
    "project with: pipx install --force '.[workers]' (or, in a virtual environment, "
    "pip install '.[workers]')"
)
_TLS_KEYS = ("api_key_file", "tls_ca_file", "tls_cert_file", "tls_key_file")
FILE_KEYS = ("key_file", *_TLS_KEYS)


def read_secret(path: Path) -> str:
    if len(secret := read_text(path).strip()) < MIN_SECRET:
        raise ValueError(
            f"{path} must hold a secret of at least {MIN_SECRET} characters; "
            "`openssl rand -hex 32` makes one"
        )
    return secret


def read_api_key(path: Path) -> str:
    if not re.fullmatch(r"[!-~]+", key := read_text(path).strip()):
        raise ValueError(f"{path} must hold one API key, and nothing else")
    return key


def read_pem(path: Path) -> bytes:
    if "-----BEGIN " not in (text := read_text(path)):
        raise ValueError(f"{path} is not a PEM file")
    return text.encode()


_PemFile = Annotated[FilePath, checked_by(read_pem)]


class WorkersTable(Table):
    """How runs reach other machines."""

    temporal: str
    """The Temporal server's `HOST:PORT`."""
    key_file: Annotated[FilePath, checked_by(read_secret)]
    """A file with a secret of at least 32 characters, which every worker has too."""
    namespace: Text = "default"
    """The Temporal namespace."""
    tls: bool = False
    """Connect with TLS. An API key or any of the TLS files turns it on too."""
    api_key_file: Annotated[FilePath, checked_by(read_api_key)] | None = None
    """A file with an API key for the server."""
    tls_ca_file: _PemFile | None = None
    """The certificate of a private authority."""
    tls_cert_file: _PemFile | None = None
    """A client certificate."""
    tls_key_file: _PemFile | None = None
    """The client certificate's key."""

    @field_validator("temporal")
    @classmethod
    def _is_an_address(cls, text: str) -> str:
        with suppress(ValueError):
            parse_address(text)
            if not text.startswith(":"):  # only a listener may leave out the host
                return text
        raise ValueError('expected HOST:PORT, such as "127.0.0.1:7233"')

    @property
    def files(self) -> list[Path]:
        return [path for key in FILE_KEYS if (path := getattr(self, key))]

    @property
    def uses_tls(self) -> bool:
        """An API key never goes out in the clear."""
        return bool(self.tls or self.api_key_file or self.tls_ca_file or self.tls_cert_file)


class WorkerFlags(WorkersTable):
    name: Name
    pool: Name
    slots: Annotated[int, Field(ge=1, le=1000)] = 1


def workers_errors(table: Json) -> KeyProblems:
    if not find_spec("temporalio"):
        yield "", NO_SDK
    if len(keys_in(table, "tls_cert_file", "tls_key_file")) == 1:
        missing = "tls_key_file" if "tls_cert_file" in table else "tls_cert_file"
        yield missing, "a client certificate and its key go together"
    if table.get("tls") is False and (keys := keys_in(table, *_TLS_KEYS)):
        yield "tls", f"cannot be false with {keys[0]}, which needs TLS"
