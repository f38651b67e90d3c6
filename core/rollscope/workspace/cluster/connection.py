"""Reaching a Dask scheduler, and saying plainly why not."""

import sys
import warnings
from typing import Any

from rollscope.errors import ClusterError, missing_extra
from rollscope.workspace.cluster.versions import refuse_mismatch

CONNECT_SECONDS = 10


def connect(address: str) -> Any:
    """A `distributed.Client`. It listens on no port, and does not become Dask's default."""
    try:
        import distributed
    except ImportError as error:
        raise missing_extra("Running on a cluster", "cluster") from error

    with warnings.catch_warnings():
        # It is about packages that do not matter here, such as pandas. Those that do are checked.
        warnings.filterwarnings("ignore", "Mismatched versions")
        try:
            client = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False, name="rollscope"
            )
        except Exception as error:
            raise ClusterError(
                f"No Dask scheduler answers at {address} ({error.__cause__ or error}). Check that it is "
                "running and that this computer can reach that port, or run without the cluster."
            ) from error
    try:
        _check_dask(
            client,
            {"python": _minor(".".join(map(str, sys.version_info))), "distributed": distributed.__version__},
        )
    except BaseException:
        client.close()
        raise
    return client


def lost(address: str) -> ClusterError:
    return ClusterError(
        f"The connection to the Dask scheduler at {address} was lost. Finished episodes are kept: "
        "start it again, then launch this again."
    )


def _check_dask(client: Any, here: dict[str, str]) -> None:
    found = client.get_versions()
    members = {"The cluster's scheduler": found["scheduler"]}
    members |= {f"The cluster's worker {address}": about for address, about in found["workers"].items()}
    for who, about in members.items():
        packages = about["packages"]
        refuse_mismatch(who, here, packages | {"python": _minor(packages["python"])})


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])
