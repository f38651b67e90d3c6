"""The Library's contents, shared by every page and tab."""

from pathlib import Path

import streamlit as st

from rollscope.api.catalog import library_folders, library_items
from rollscope.formats.items import Item

_FRESH_SECONDS = 20


def library(*kinds: str) -> tuple[Item, ...]:
    """The items of these kinds, or of all, in the folders that the user has added."""
    items = _scan(tuple(library_folders()))
    return tuple(item for item in items if item.kind in kinds) if kinds else items


def rescan() -> None:
    _scan.clear()


@st.cache_resource(ttl=_FRESH_SECONDS, max_entries=2, show_spinner="Scanning your folders…")
def _scan(folders: tuple[Path, ...]) -> tuple[Item, ...]:
    return tuple(library_items(folders))
