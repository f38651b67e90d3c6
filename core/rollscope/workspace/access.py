"""Which host names the server answers to, whether it asks for a token, and whether it is read-only."""

import ipaddress
import os
import re
import secrets
import socket
from dataclasses import dataclass, field
from typing import Self

from rollscope.errors import UsageError

TOKEN_VARIABLE = "ROLLSCOPE_TOKEN"
HOSTS_VARIABLE = "ROLLSCOPE_ALLOWED_HOSTS"
_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,}")
_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::\d{1,5})?")
READ_ONLY_VARIABLE = "ROLLSCOPE_READ_ONLY"


@dataclass(frozen=True, kw_only=True)
class AccessRules:
    address: str
    """Where the server listens."""
    token: str | None = field(repr=False)
    """None only if the server is for this machine alone."""
    names: tuple[str, ...] = ()
    """More names that it goes by, such as a proxy's."""

    @classmethod
    def on(cls, address: str) -> Self:
        """Beyond loopback, or under another name, there is always a token: the user's, or a new one."""
        names = tuple(os.environ.get(HOSTS_VARIABLE, "").lower().replace(",", " ").split())
        token = os.environ.get(TOKEN_VARIABLE) or None
        if token is not None and not _TOKEN.fullmatch(token):
            raise UsageError(
                f"{TOKEN_VARIABLE} is too short or has odd characters. Use 16 or more letters, digits and "
                "dashes, or unset it and Rollscope makes one."
            )
        if token is None and not all(map(is_loopback, (address, *names))):
            token = secrets.token_urlsafe(24)
        return cls(address=address, token=token, names=names)

    def answers_to(self, host_header: str) -> bool:
        """A page elsewhere can point a name of its own at this machine, but not a number or our names."""
        if (match := _HOST_HEADER.fullmatch(host_header.lower())) is None:
            return False
        host = match[1] or match[2]
        if is_loopback(host) or self.token is None:
            return is_loopback(host)
        machine = socket.gethostname().lower()
        short = machine.partition(".")[0]
        ours = (self.address.lower(), *self.names, machine, short, f"{short}.local")
        return _as_number(host) is not None or host in ours

    def accepts(self, offered: str) -> bool:
        return self.token is not None and secrets.compare_digest(
            offered.encode(errors="backslashreplace"), self.token.encode()
        )

    def links(self, port: int, scheme: str = "http") -> list[str]:
        """The link for this machine first, then any others to pass on."""
        number = _as_number(self.address)
        everywhere = not self.address or (number is not None and number.is_unspecified)
        hosts = ["localhost", socket.gethostname()] if everywhere else [self.address]
        query = f"/?token={self.token}" if self.token else ""
        return [f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{query}" for host in hosts]


def is_loopback(host: str) -> bool:
    number = _as_number(host)
    return host.lower() == "localhost" if number is None else number.is_loopback


def _as_number(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(number, "ipv4_mapped", None) or number


def is_read_only() -> bool:
    return os.environ.get(READ_ONLY_VARIABLE, "").lower() not in ("", "0", "false", "no")


def require_writable(action: str) -> None:
    """Guards a change, such as "launch a job". Caches of films and scans are not changes."""
    if is_read_only():
        raise UsageError(f"This dashboard is read-only, so it cannot {action}. Ask whoever started it.")
