"""The certificate authorities that tools in a sandbox are told to trust."""

import binascii
import hashlib
import os
import re
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from harness.execution.sandbox.system import is_within

_BUNDLES = (
    *("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"),
)
"""For tools that ignore SSL_CERT_FILE."""
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/cert.pem")
_CERTIFICATE = re.compile(rb"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----([^-]*)-----END \1-----")


class Authorities:
    """Copies of the certificates that `env` names. A private key in the same file is left out."""

    def __init__(self, env: Mapping[str, str], place: str, writable: Sequence[Path]) -> None:
        self.files: dict[str, bytes] = {}
        """Each file to put in the folder `place`."""
        self._place = place
        self._variables: dict[str, str] = {}
        for name in filter(env.get, ("SSL_CERT_FILE", "SSL_CERT_DIR", *_BUNDLES)):
            paths = [Path(path) for path in env[name].split(os.pathsep)]
            # Otherwise it is left as it is: it may be a path that only the sandbox has.
            paths = [path for path in paths if path.is_absolute() and not is_within(path, writable)]
            if name == "SSL_CERT_DIR":
                hashed = (file for path in paths for file in path.glob("????????.[0-9]"))
                copies, value = {file.name: _certificates(file) for file in hashed}, place
            else:
                copies, value = {name: b"".join(map(_certificates, paths))}, f"{place}/{name}"
            if any(copies.values()):
                self.files |= copies
                self._variables[name] = value
        if own := self.files.get("SSL_CERT_FILE"):
            # With the system's, as these tools reach public hosts outside the sandbox.
            bundle = own + b"".join(_certificates(Path(path)) for path in _SYSTEM_BUNDLES)
            self.files |= {"all.pem": bundle, "all.jks": _java_trust_store(bundle)}
            self._variables |= {name: f"{place}/all.pem" for name in _BUNDLES if not env.get(name)}

    def added_to(self, env: Mapping[str, str]) -> dict[str, str]:
        added = {**env, **self._variables}
        if "all.jks" in self.files:  # Java obeys the last option, which is the operator's
            options = f"-Djavax.net.ssl.trustStore={self._place}/all.jks"
            added["JAVA_TOOL_OPTIONS"] = f"{options} {env.get('JAVA_TOOL_OPTIONS', '')}".strip()
        return added


def _certificates(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            return b"".join(match[0] + b"\n" for match in _CERTIFICATE.finditer(path.read_bytes()))
    return b""


def _java_trust_store(bundle: bytes) -> bytes:
    """Java reads no PEM. This is its JKS format, version 2, with the usual password."""
    entries: list[bytes] = []
    for match in _CERTIFICATE.finditer(bundle):
        with suppress(binascii.Error):
            der, alias = binascii.a2b_base64(match[2]), b"%08d" % len(entries)
            # A trusted certificate (2), its alias, a date, its type and its length.
            entries.append(struct.pack(">IH8sQH5sI", 2, 8, alias, 0, 5, b"X.509", len(der)) + der)
    store = struct.pack(">III", 0xFEEDFEED, 2, len(entries)) + b"".join(entries)
    salted = "changeit".encode("utf-16-be") + b"Mighty Aphrodite" + store
    return store + hashlib.sha1(salted, usedforsecurity=False).digest()
