"""The policies that a form offers, by label."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from rollscope.formats.items import Item, checkpoint_order
from rollscope.formats.names import item_name, run_name
from rollscope.rollouts.options import BASELINES
from rollscope.ui.library import library
from rollscope.workspace.folders import folder_names, library_folders, lies_within

Choices = dict[str, Sequence[Item | str]]


def policy_choices() -> Choices:
    """Labels of the baselines, then of each run followed by its checkpoints."""
    items = library("checkpoint")
    runs: dict[str, list[Item]] = defaultdict(list)
    for item in sorted(items, key=checkpoint_order(items)):
        runs[item.run or item.path].append(item)
    entries: list[tuple[str, Sequence[Item | str]]] = [(name, [name]) for name in BASELINES]
    for run, members in runs.items():
        if len(members) > 1:
            entries.append((f"{run_name(run)} · all {len(members)}", members))
        entries += [(item_name(item), [item]) for item in members]
    seen: Counter[str] = Counter()
    choices: Choices = {}
    for label, sources in entries:
        seen[label] += 1
        choices[label if seen[label] == 1 else f"{label} ({seen[label]})"] = sources
    return choices


def policy_and_folder_choices() -> tuple[Choices, dict[str, Path]]:
    """With an entry for each whole folder, after the baselines; and those folders, by label."""
    choices, items = policy_choices(), library("checkpoint")
    ordered = sorted(items, key=checkpoint_order(items))
    whole: Choices = {}
    folders = {}
    for name, folder in folder_names(library_folders()).items():
        if members := [item for item in ordered if lies_within(item, [folder])]:
            label = f"The folder {name}"
            whole[label], folders[label] = members, folder
    return {name: choices[name] for name in BASELINES} | whole | choices, folders
