"""Which cluster, if any, this process sends its episodes to.

A scheduler answers with pickles, so whoever names one can run code here. An address therefore comes only
from the command line or from Python: never from the browser, a URL or a stored job.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rollscope.errors import UsageError

_ADDRESS = re.compile(r"((?:tcp|tls|ucx)://)?(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})")


@dataclass
class ClusterChoice:
    offered: str | None = None
    """What `--cluster` named."""
    in_use: bool = True
    """The dashboard's switch."""


choice = ClusterChoice()


@contextmanager
def using_cluster(address: str | None) -> Iterator[None]:
    """For the length of a command, this is where jobs that name no cluster of their own run."""
    before = choice.offered, choice.in_use
    choice.offered, choice.in_use = None if address is None else _checked(address), True
    try:
        yield
    finally:
        choice.offered, choice.in_use = before


def cluster_for(given: str | None) -> str | None:
    """The address that a job runs on, or None for this computer."""
    if given is not None:
        return _checked(given)
    return choice.offered if choice.in_use else None


def _checked(address: str) -> str:
    match = _ADDRESS.fullmatch(address.strip()) if isinstance(address, str) else None
    if match is None or not 0 < int(match[3]) < 65536:
        raise UsageError(
            f"{address!r} is not a cluster's address. Give the one that the Dask scheduler prints, such as "
            "tcp://127.0.0.1:8786. In Python, a Dask cluster has it as `scheduler_address`."
        )
    return f"{match[1] or 'tcp://'}{match[2]}:{match[3]}"
