"""What counts as a secret, for masking it in a log and for refusing to publish it."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

MIN_LENGTH = 8

_CREDENTIAL_WORD = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|ACCESSKEY|PRIVATEKEY)(_|$)"
    r"|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|CREDS|COOKIE|DSN|JWT|WEBHOOK)(_|$)"
    r"|_(PWD|CONNECTION_STRING|CUSTOM_HEADERS)$"
)
_SETTING_NAME = re.compile(
    r"(^|_)(MODEL|VERSION|IMAGE|COMMIT|SHA|REGION|NAME|USER|USERNAME|TYPE|MODE|METHOD|OVERRIDE)$"
    r"|^GIT_CONFIG_KEY_\d+$"
)
_URL = re.compile(
    r"[a-zA-Z][\w+.:-]*://(?:(?P<login>[^/\s]*)@)?[^/?#\s]*(?P<path>[^?#\s]*)(?P<query>\S*)"
)
_PATH = re.compile(r"(~|\.{1,2})?/.*")
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/]{24,}=*")
_PLAIN_WORD = re.compile(r"[a-z]{1,11}")
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")


@lru_cache(maxsize=1024)
def names_a_credential(name: str) -> bool:
    name = name.upper().replace("-", "_")
    return bool(_CREDENTIAL_WORD.search(name)) and not _SETTING_NAME.search(name)


def is_credential(name: str, value: str) -> bool:
    """By its name, or as a URL with a password. An agent needs its proxy, so that is not one."""
    url = _URL.fullmatch(value)
    has_password = bool(url and ":" in (url["login"] or ""))
    return names_a_credential(name) or (has_password and not name.upper().endswith("_PROXY"))


def find_secrets(variables: Iterable[tuple[str, str]]) -> dict[bytes, str]:
    """Each secret in these variables, as it is and as JSON spells it, with its variable's name."""
    return {
        spelling.encode(errors="surrogateescape"): name
        for name, value in variables
        for secret in _secrets_in(name, value.strip())
        for spelling in (secret, json.dumps(secret, ensure_ascii=False)[1:-1])
    }


def _secrets_in(name: str, value: str) -> Iterator[str]:
    # One base64 key in 64 starts with a slash.
    is_path = _PATH.fullmatch(value) and not _BASE64.fullmatch(value)
    if len(value) < MIN_LENGTH or is_path or _SETTING_NAME.search(name.upper()):
        return
    if url := _URL.fullmatch(value):
        parts = list(_secrets_in_url(url))
        if parts or ":" in (url["login"] or "") or "WEBHOOK" in name.upper():
            yield from (value, *parts)
    elif _looks_random(value) or (names_a_credential(name) and not _PLAIN_WORD.fullmatch(value)):
        yield value
        # Such as the token after "Bearer", or one line of a private key.
        yield from filter(_looks_random, re.split(r"""[\s"',;]+""", value))


def _secrets_in_url(url: re.Match[str]) -> Iterator[str]:
    user, _, password = (url["login"] or "").partition(":")
    yield from _secrets_in("PASSWORD", password)
    yield from filter(_looks_random, [user, *url["path"].split("/")])
    for field in re.split("[?&#]", url["query"]):
        name, _, value = field.partition("=")
        yield from _secrets_in(name, value)


def _looks_random(text: str) -> bool:
    return any(not run.isalpha() and not run.isdigit() for run in _LONG_RUN.findall(text))
