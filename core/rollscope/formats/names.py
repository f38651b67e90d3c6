"""Short names for runs and checkpoints, for charts and lists."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import PurePath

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


def run_prefixes(runs: Iterable[str]) -> dict[str, str]:
    """What to put before the `run_name` of each run that has a namesake: the folders that tell them apart.

    >>> run_prefixes(["/x/fast/ppo/0", "/x/slow/ppo/0", "/x/slow/sac/0"])
    {'/x/fast/ppo/0': 'fast/', '/x/slow/ppo/0': 'slow/'}
    >>> run_prefixes(["/x/may/logs/ppo/0", "/x/june/logs/ppo/0"])
    {'/x/may/logs/ppo/0': 'may/…/', '/x/june/logs/ppo/0': 'june/…/'}
    """
    namesakes, prefixes = defaultdict(list), {}
    for run in dict.fromkeys(runs):
        namesakes[run_name(run)].append(run)
    for alike in (alike for alike in namesakes.values() if len(alike) > 1):
        above = [PurePath(run).parts[-3::-1] for run in alike]
        first = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*above, strict=False))))
        ends = range(first + 1, max(map(len, above)) + 1)
        end = next((end for end in ends if len({tuple(one[:end]) for one in above}) == len(above)), first)
        for run, folders in zip(alike, above, strict=True):
            if own := "/".join(reversed(folders[first:end])).strip("/"):
                prefixes[run] = printable(own) + ("/…/" if first else "/")
    return prefixes


def item_names(items: Sequence[Item]) -> list[str]:
    """Each one's `item_name`, with runs of one name told apart."""
    runs = [item.run or str(PurePath(item.path).parent) for item in items]
    prefixes = run_prefixes(runs)
    return [prefixes.get(run, "") + item_name(item) for run, item in zip(runs, items, strict=True)]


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
