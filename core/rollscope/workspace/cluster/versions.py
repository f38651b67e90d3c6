"""The packages that decide an episode. A cluster's workers must have the ones that its key was made with."""

from collections.abc import Iterable, Mapping

from rollscope.envs.packages import installed_version
from rollscope.errors import ClusterError

_ALWAYS = ("rollscope", "numpy", "torch", "gymnasium", "stable-baselines3", "sb3-contrib")


def versions_for(names: Iterable[str]) -> dict[str, str]:
    """Of Rollscope's core, and of those of these names that are packages."""
    return {name: version for name in (*_ALWAYS, *names) if (version := _version(name))}


def check_versions(wanted: Mapping[str, str], worker: str) -> None:
    refuse_mismatch(f"The cluster's worker {worker}", wanted, {name: _version(name) for name in wanted})


def refuse_mismatch(who: str, here: Mapping[str, str], there: Mapping[str, str | None]) -> None:
    if different := [name for name in here if there.get(name) != here[name]]:
        theirs = ", ".join(f"{name} {there[name]}" if there.get(name) else f"no {name}" for name in different)
        ours = ", ".join(f"{name} {here[name]}" for name in different)
        raise ClusterError(
            f"{who} has {theirs}, but this computer has {ours}. Results could differ, so install the same "
            "versions on both, and restart the cluster."
        )


def _version(name: str) -> str | None:
    version = installed_version(name)
    # torch's CPU and CUDA builds differ only after the plus.
    return version and version.partition("+")[0]
