"""`sandbox_hosts`: which names and addresses a sandbox may reach."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

WEB_PORTS = (80, 443)
_NAME = r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63}){0,30}"
_HOST = re.compile(rf"(?:\[([0-9a-f:.]+)\]|((?:\*\.)?{_NAME})\.?)(?::([0-9]{{1,5}}))?")
_NAT64 = ip_network("64:ff9b::/96")


class Host(NamedTuple):
    name: str
    port: int | None

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name


def parse_host(text: str) -> Host:
    match = _HOST.fullmatch(text.lower())
    if not match or not 0 < int(match[3] or 1) < 65536:
        raise ValueError(
            'expected a host, as in "example.com", "*.example.org" or "127.0.0.1:3000"'
        )
    name = str(IPv6Address(match[1])) if match[1] else match[2]
    return Host(name, int(match[3]) if match[3] else None)


def is_listed(wanted: Host, listed: Iterable[Host]) -> bool:
    return any(
        wanted.port in ((port,) if port else WEB_PORTS)
        and (wanted.name.endswith(name[1:]) if name.startswith("*.") else wanted.name == name)
        for name, port in listed
    )


def is_address(name: str) -> bool:
    """Whether it is an IP address, in any spelling. No real name ends in a number."""
    return ":" in name or name.rpartition(".")[2][:1].isdigit()


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        address = IPv4Address(address.packed[-4:])
    return address.is_global and not address.is_multicast
