"""The Library's contents, shared by every page and tab."""

import threading
import time
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import streamlit as st

from rollscope.formats.items import Item
from rollscope.workspace.folders import library_folders, library_items

# A scan stands for fifty times as long as it took, within these limits.
_FRESH_PER_SECOND_SCANNED = 50
_FRESH_SECONDS = (2, 20)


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
