"""Short names for runs and checkpoints, for charts and lists."""

import os
import re

from rollscope.formats.items import Item

_EXPERIMENT = re.compile(r"experiment\d+")
_ROLES: dict[object, str] = {"best": "best", "best_explore": "best with noise"}


def run_name(run: str) -> str:
    """The last two folders, which usually give the algorithm and the run. In an alfred tree, where the
    folder above them does, the experiment is named only after the first.

    >>> run_name("/a/MADDPG_spread/experiment1/seed0"), run_name("/a/MADDPG_spread/experiment2/seed0")
    ('MADDPG_spread/seed0', 'MADDPG_spread/experiment2/seed0')
    """
    parts = run.rstrip(os.sep).rsplit(os.sep, 3)[-3:]
    in_tree = len(parts) == 3 and _EXPERIMENT.fullmatch(parts[1]) and parts[2].startswith("seed")
    shown = [part for part in parts if part != "experiment1"] if in_tree else parts[-2:]
    return printable("/".join(shown).lstrip("/"))


def item_name(item: Item) -> str:
    folder, file = os.path.split(item.path)
    role = item.details.get("role")
    if item.path == item.run:
        return run_name(item.path)
    if item.run is None or item.step is None or role is None:
        return f"{run_name(item.run or folder)} · {printable(file)}"
    return f"{run_name(item.run)} · {_ROLES.get(role) or step_name(item.step)}"


def step_name(step: float) -> str:
    """
    >>> [step_name(step) for step in (950, 4000, 100_352, 999_900, 2_500_000)]
    ['950', '4k', '100k', '1M', '2.5M']
    """
    rounded = float(f"{step:.3g}")
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{step:g}"


def printable(text: str) -> str:
    """A file name that is not valid UTF-8 cannot be sent to a browser or printed as it is."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
