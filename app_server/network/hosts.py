"""Where a command wants to connect, and what the user's lists say of it."""

import ipaddress
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

Reach = Literal["public", "private", "barred"]
Listed = Literal["allow", "deny"] | None

_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Cloud machines hand out their credentials at these, and at link-local addresses.
_METADATA = frozenset(map(ipaddress.ip_address, ("fd00:ec2::254", "100.100.100.200")))


class Target(NamedTuple):
    host: str
    port: int
    protocol: Literal["http", "https"]
    found_as: str = ""  # The name that led to this address.

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def subject(self) -> str:
        """What an approval covers. On a private network, each port may be another service."""
        return self.host if reach_of(self.host) == "public" else self.authority


def normal_host(host: str) -> str:
    """One spelling for each host, so that a rule cannot be dodged. Raises `ValueError`."""
    host = host.lower().removesuffix(".")
    if ":" in host and "%" not in host:
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or address)
    if not _NAME.fullmatch(host):
        raise ValueError("it is not a host name")
    with suppress(OSError):  # Such as `127.1` or `0x7f000001`, which resolvers take as addresses.
        return socket.inet_ntoa(socket.inet_aton(host))
    return host


def reach_of(host: str) -> Reach:
    """A name counts as public until it is resolved."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return "private" if f".{host}".endswith(".localhost") else "public"
    if isinstance(address, ipaddress.IPv6Address):
        embedded = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = embedded or address.ipv4_mapped or address.sixtofour or address
    if address.is_link_local or address.is_multicast or address.is_unspecified:
        return "barred"
    if address in _METADATA:
        return "barred"
    return "public" if address.is_global else "private"


def listing(entries: Iterable[tuple[str, str]], target: Target) -> Listed:
    """Each entry is a pattern and "allow" or "deny". A denial wins."""
    decisions = {
        decision
        for pattern, decision in entries
        if _matches(pattern.lower().removesuffix("."), target)
        # No wildcard opens the user's own machine or network.
        and not (decision == "allow" and "*" in pattern and reach_of(target.host) != "public")
    }
    return "deny" if "deny" in decisions else "allow" if decisions else None


def _matches(pattern: str, target: Target) -> bool:
    """`*.x` is what lies under `x`, and `**.x` is `x` too."""
    stars, _, domain = pattern.partition(".")
    if stars in ("*", "**") and domain:
        return target.host.endswith(f".{domain}") or (stars == "**" and target.host == domain)
    return pattern in ("*", target.host, f"[{target.host}]", target.authority)
