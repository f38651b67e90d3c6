"""The switch between this computer and the cluster that the dashboard was started with."""

import streamlit as st

from rollscope.ui.access import can_launch
from rollscope.ui.text import plain
from rollscope.workspace.cluster.choice import choice

_KEY = "cluster.in_use"
_HOW = (
    "To use a Dask cluster, start the dashboard with `rollscope open --cluster ADDRESS`. An address cannot "
    "be typed here, because a scheduler can run code on this computer."
)


def cluster_switch() -> None:
    if not can_launch():
        return
    if choice.offered is None:
        st.toggle("Run on a cluster", key="cluster.none", disabled=True, help=_HOW)
        return
    # The setting belongs to the server, so another tab may have changed it.
    st.session_state[_KEY] = choice.in_use
    st.toggle(
        "Run on the cluster",
        key=_KEY,
        on_change=lambda: setattr(choice, "in_use", st.session_state[_KEY]),
        help=f"New jobs, from every tab, send their episodes to {plain(choice.offered)}. Films stay here.",
    )
