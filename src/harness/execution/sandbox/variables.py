"""The variables that tell tools in a sandbox where the proxy and toolchains are."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.execution.sandbox.proxy import PORT
from harness.execution.sandbox.system import is_within

_LOCALE = ("LANG", "LC_ALL", "LC_CTYPE", "TZ", "TERM")
_TOOLCHAIN_FOLDERS = (
    *("JAVA_HOME", "MAVEN_HOME", "ANDROID_HOME", "RUSTUP_HOME", "GOROOT", "DOTNET_ROOT"),
    *("PYENV_ROOT", "RBENV_ROOT", "NVM_DIR", "VOLTA_HOME", "ASDF_DATA_DIR"),
)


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
