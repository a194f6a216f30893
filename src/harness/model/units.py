"""Durations, sizes, rates, addresses and times, as people write them."""

import ipaddress
import re
from datetime import UTC, datetime
from typing import NamedTuple

KIB = 2**10
MIB = 2**20
MAX_DURATION = 366 * 86400

_SECONDS = {
    name: seconds
    for seconds, names in {
        7 * 86400: "w wk wks week weeks",
        86400: "d day days",
        3600: "h hr hrs hour hours",
        60: "m min mins minute minutes",
        1: "s sec secs second seconds",
        0.001: "ms msec millisecond milliseconds",
    }.items()
    for name in names.split()
}
# A bare K or M is left out, as tools disagree on whether it counts in 1,000s or 1,024s.
_BYTES = {
    **dict.fromkeys(("", "b", "byte", "bytes"), 1),
    "kb": 10**3,
    "mb": 10**6,
    "gb": 10**9,
    "kib": KIB,
    "ki": KIB,
    "mib": MIB,
    "mi": MIB,
    "gib": 2**30,
    "gi": 2**30,
}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{1,6})?|\.[0-9]{1,6})"
_DURATION_PART = re.compile(rf"({_NUMBER}) ?([a-z]+)(?:,? and |, ?| )?")
_ISO_DURATION = re.compile(rf"p((?:{_NUMBER}[wd])*)(?:t(.+))?")


def _normalize(text: str) -> str:
    return " ".join(text.lower().split())


def parse_duration(text: str) -> float:
    """Seconds, from "1h30m", "1h 30m", "1.5 hours" or "PT1H30M"."""
    if (plain := _normalize(text)) == "0":
        return 0
    if re.fullmatch(r"(?:[1-9]|1[0-2]) ?M", text.strip()):
        raise ValueError('"M" could mean minutes or months; write "m" for minutes')
    if iso := _ISO_DURATION.fullmatch(plain):
        plain = "".join(iso.groups(""))
    parts = _DURATION_PART.findall(plain)
    if not parts or _DURATION_PART.sub("", plain) or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError('expected a duration with its unit, in quotes, such as "90s" or "1h30m"')
    seconds = sum(float(count) * _SECONDS[unit] for count, unit in parts)
    if seconds > MAX_DURATION:
        raise ValueError("a duration is at most 366d")
    return seconds


def format_duration(seconds: float) -> str:
    """The inverse of `parse_duration`, to the millisecond."""
    left, text = round(seconds * 1000), ""
    for unit in ("h", "m", "s", "ms"):
        count, left = divmod(left, round(_SECONDS[unit] * 1000))
        text += f"{count}{unit}" if count else ""
    return text or "0"


def brief_duration(seconds: float) -> str:
    """A duration at a glance: its two largest units."""
    if seconds < 1:
        return f"{max(0, round(seconds * 1000))}ms"
    minutes, secs = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (secs, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return "".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count)


def parse_size(text: str) -> int:
    """Bytes, from "512KiB", "1.5 mib", "2MB" or "4096"."""
    match = re.fullmatch(rf"({_NUMBER}) ?([a-z]*)", _normalize(text))
    if not match or match[2] not in _BYTES or ("." in match[1] and _BYTES[match[2]] == 1):
        raise ValueError('expected a size in B, KiB or MiB, such as "512KiB"')
    return round(float(match[1]) * _BYTES[match[2]])


class Rate(NamedTuple):
    tokens: int
    seconds: float


def parse_rate(text: str) -> Rate | None:
    if (plain := _normalize(text)) == "0":
        return None
    match = re.fullmatch(r"([1-9][0-9]{0,8})(?: ?/ ?| per )([a-z]+)", plain)
    if not match or _SECONDS.get(match[2]) not in (1, 60, 3600):
        raise ValueError('expected "<n>/s", "<n>/m" or "<n>/h", or "0" for no limit')
    return Rate(int(match[1]), _SECONDS[match[2]])


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9._-]*)):([0-9]{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise ValueError('expected HOST:PORT, such as "127.0.0.1:8484"')
    return Address(match[1] or match[2] or "0.0.0.0", int(match[3]))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def from_this_machine(url: str) -> str:
    """A listener's URL, with loopback in place of "every address"."""
    return url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
