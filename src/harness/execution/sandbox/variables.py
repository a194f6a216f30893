"""The variables that tell tools in a sandbox where the proxy, certificates and toolchains are."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from harness.execution.sandbox.proxy import PORT
from harness.execution.sandbox.system import is_within

_LOCALE = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TERM")
_TOOLCHAIN_FOLDERS = (
    *("JAVA_HOME", "MAVEN_HOME", "ANDROID_HOME", "RUSTUP_HOME", "GOROOT", "DOTNET_ROOT"),
    *("PYENV_ROOT", "RBENV_ROOT", "NVM_DIR", "VOLTA_HOME", "ASDF_DATA_DIR"),
)
_AUTHORITIES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"),
)
_CERTIFICATE = re.compile(r"-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[^-]*-----END \1-----")


def inherited(environ: Mapping[str, str], visible: Sequence[Path]) -> dict[str, str]:
    """What a sandbox takes from the daemon's environment."""
    folders = (name for name in _TOOLCHAIN_FOLDERS if name in environ)
    names = [*_LOCALE, *(name for name in folders if is_within(Path(environ[name]), visible))]
    search_path = f"{environ.get('PATH', '/bin')}:/usr/local/bin:/usr/bin:/bin"
    return {name: environ[name] for name in names if name in environ} | {"PATH": search_path}


def proxy_variables(env: Mapping[str, str], *, proxy_loopback: bool) -> dict[str, str]:
    proxy = f"http://127.0.0.1:{PORT}"
    direct = "" if proxy_loopback else "localhost,127.0.0.1,::1"
    usual = {"HTTPS_PROXY": proxy, "HTTP_PROXY": proxy, "NO_PROXY": direct}
    java = [
        *(f"-D{scheme}.proxyHost=127.0.0.1" for scheme in ("http", "https")),
        *(f"-D{scheme}.proxyPort={PORT}" for scheme in ("http", "https")),
        f"-Dhttp.nonProxyHosts={'' if proxy_loopback else 'localhost|127.*|[::1]'}",
        "-Daether.connector.http.useSystemProperties=true",  # for Maven
        *filter(None, [env.get("JAVA_TOOL_OPTIONS")]),
    ]
    return {
        **usual,
        **{name.lower(): value for name, value in usual.items()},
        **dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), proxy),
        "NODE_USE_ENV_PROXY": "1",
        "JAVA_TOOL_OPTIONS": " ".join(java),
    }


class Authorities:
    """Copies of the certificates that `env` names. A private key in the same file is left out."""

    def __init__(self, env: Mapping[str, str], place: str, writable: Sequence[Path]) -> None:
        self.variables: dict[str, str] = {}
        self.files: dict[str, str] = {}
        """The text of each file to put in the folder `place`."""
        for name in filter(env.get, _AUTHORITIES):
            paths = [Path(path) for path in env[name].split(os.pathsep)]
            # Otherwise it is left as it is: it may be a path that only the sandbox has.
            paths = [path for path in paths if path.is_absolute() and not is_within(path, writable)]
            if name == "SSL_CERT_DIR":
                hashed = (file for path in paths for file in path.glob("????????.[0-9]"))
                copies, value = {file.name: _certificates(file) for file in hashed}, place
            else:
                copies, value = {name: "".join(map(_certificates, paths))}, f"{place}/{name}"
            if any(copies.values()):
                self.files |= copies
                self.variables[name] = value
        # Node, and so most agents, read no other.
        if "SSL_CERT_FILE" in self.variables and not env.get("NODE_EXTRA_CA_CERTS"):
            self.variables["NODE_EXTRA_CA_CERTS"] = self.variables["SSL_CERT_FILE"]


def _certificates(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            text = path.read_text("ascii", errors="ignore")
            return "".join(f"{match[0]}\n" for match in _CERTIFICATE.finditer(text))
    return ""
