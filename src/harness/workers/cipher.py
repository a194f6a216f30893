"""Encrypting and authenticating a message with the key file's secret."""

import base64
import json
import os
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from typing import Any, TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import TypeAdapter

from harness.model.errors import HarnessError
from harness.version import __version__

SALT_SIZE = 16
_NONCE = bytes(12)
"""Each message has its own key, derived from a random salt, so a fixed nonce is safe."""

T = TypeVar("T")


class Incompatible(HarnessError):
    """The two sides have different keys or versions."""


class Refused(HarnessError):
    """The other side understood the call, and refused it."""


class Cipher:
    """A message can be decrypted only with the `context` that it was encrypted with.

    Keep this format, so that any two versions can tell that they differ.
    """

    def __init__(self, secret: str, peer: str) -> None:
        self._secret = secret.encode()
        self._peer = peer

    def encrypt(self, message: object, context: bytes) -> bytes:
        body = (
            {"refusal": str(message)} if isinstance(message, HarnessError) else {"message": message}
        )
        salt, plain = os.urandom(SALT_SIZE), encode({"version": __version__, **body})
        return salt + self._aes(salt).encrypt(_NONCE, plain, context)

    def decrypt(self, encrypted: bytes, kind: type[T], context: bytes) -> T:
        """Raises Incompatible or Refused."""
        try:
            plain = self._aes(encrypted[:SALT_SIZE]).decrypt(_NONCE, encrypted[SALT_SIZE:], context)
        except InvalidTag:
            raise Incompatible(
                f"{self._peer} has a different key; give both the same key file"
            ) from None
        body = json.loads(plain)
        if body["version"] != __version__:
            raise Incompatible(
                f"{self._peer} runs Harness {body['version']}, and this is {__version__}; "
                "install the same version on both"
            )
        if "refusal" in body:
            raise Refused(body["refusal"])
        message: T = _adapter(kind).validate_python(body["message"])  # type: ignore[arg-type]
        return message

    def _aes(self, salt: bytes) -> AESGCM:
        return AESGCM(HKDF(SHA256(), 32, salt, b"harness workers").derive(self._secret))


def encode(value: object) -> bytes:
    return json.dumps(value, default=_json_default, ensure_ascii=False).encode(
        errors="surrogatepass"
    )


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _json_default(value: Any) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Enum):
        return value.value
    return vars(value) if is_dataclass(value) else os.fspath(value)
