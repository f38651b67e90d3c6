"""The Library's contents, shared by every page and tab, and the policies that forms offer from it."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st

from rollscope.formats.items import Item, checkpoint_order
from rollscope.formats.names import item_name, run_name, run_prefixes
from rollscope.rollouts.options import BASELINES
from rollscope.workspace.folders import folder_names, library_folders, library_items, lies_within

# A scan stands for fifty times as long as it took, within these limits.
_FRESH_PER_SECOND_SCANNED = 50
_FRESH_SECONDS = (2, 20)
Choices = dict[str, Sequence[Item | str]]


@dataclass
class _Scan:
    items: tuple[Item, ...] = ()
    fresh_until: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)


def library(*kinds: str) -> tuple[Item, ...]:
    """The items of these kinds, or of all: the very same tuple of all, for as long as none changes."""
    folders = tuple(library_folders())
    scan = _latest(folders)
    with scan.lock:
        if (began := time.monotonic()) >= scan.fresh_until:
            # A spinner takes a place on the page, so a repeat, which may come in any run, has none.
            with nullcontext() if scan.fresh_until else st.spinner("Scanning your folders…"):
                items = tuple(library_items(folders))
            shortest, longest = _FRESH_SECONDS
            fresh = _FRESH_PER_SECOND_SCANNED * (time.monotonic() - began)
            scan.fresh_until = time.monotonic() + min(longest, max(shortest, fresh))
            if items != scan.items:
                scan.items = items
    return tuple(item for item in scan.items if item.kind in kinds) if kinds else scan.items


def rescan() -> None:
    _latest.clear()


@st.cache_resource(max_entries=2, show_spinner=False)
def _latest(folders: tuple[Path, ...]) -> _Scan:
    return _Scan()


def policy_choices() -> Choices:
    """Labels of the baselines, then of each run followed by its checkpoints."""
    items = library("checkpoint")
    runs: dict[str, list[Item]] = defaultdict(list)
    for item in sorted(items, key=checkpoint_order(items)):
        runs[item.run or item.path].append(item)
    entries: list[tuple[str, Sequence[Item | str]]] = [(name, [name]) for name in BASELINES]
    prefixes = run_prefixes(runs)
    for run, members in runs.items():
        prefix = prefixes.get(run, "")
        if len(members) > 1:
            entries.append((f"{prefix}{run_name(run)} · all {len(members)}", members))
        entries += [(prefix + item_name(item), [item]) for item in members]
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
