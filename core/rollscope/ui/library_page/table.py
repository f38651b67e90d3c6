"""The Library's table, and the details of what is selected in it."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import streamlit as st

from rollscope.formats.items import Item
from rollscope.formats.names import item_name
from rollscope.library.api import checkpoint_facts
from rollscope.library.results import RETURN_MEANING, Show, item_table, shown_columns
from rollscope.specs import digest
from rollscope.ui.pins import MakeView, pinnable
from rollscope.ui.style import growing_frame
from rollscope.ui.tables import number_format
from rollscope.ui.text import errors_shown, plain
from rollscope.views.tables import heading
from rollscope.workspace.folders import lies_within

_ROWS_SHOWN = 12
VIEWS: dict[str, Show] = {"Runs": "runs", "Checkpoints": "checkpoints", "Other files": "other"}


def table_within(items: tuple[Item, ...], folders: Sequence[Path]) -> pd.DataFrame:
    """Indexed by place in `items`. It is kept, since it takes longer to build than the rest of the page."""
    known = st.session_state.get("library.table")
    if known is None or known[0] is not items or known[1] != folders:
        places = [place for place, item in enumerate(items) if lies_within(item, folders)]
        table = item_table([items[place] for place in places]).rename(index=places.__getitem__)
        known = st.session_state["library.table"] = (items, folders, table)
    kept: pd.DataFrame = known[2]
    return kept


def selectable_table(rows: pd.DataFrame, show: Show, view: MakeView) -> pd.DataFrame:
    """Draws the table and returns its selected rows."""
    table, long = shown_columns(rows, show), len(rows) > _ROWS_SHOWN
    columns = {
        "step": st.column_config.NumberColumn("Last step" if show == "runs" else "Step", format="localized"),
        "mean_return": st.column_config.NumberColumn(
            "Return", format=number_format(rows["mean_return"]), help=RETURN_MEANING
        ),
        "problem": st.column_config.TextColumn("Problem", width="medium"),
    }
    with pinnable("library", view):
        state = (growing_frame("library", 460) if long else st.container()).dataframe(
            table,
            hide_index=True,
            height="stretch" if long else "content",
            placeholder="–",
            on_select="rerun",
            # A selection is by row number, so it must not outlive the rows that it was made in.
            key=f"library.{digest(table['path'].tolist())}",
            column_config={str(name): heading(name) for name in table} | columns,
        )
    return rows.iloc[state["selection"]["rows"]]


def show_details(items: Sequence[Item]) -> None:
    """The problems of what is selected, and the make-up of its last checkpoint."""
    for problem in list(dict.fromkeys(item.problem for item in items if item.problem))[:3]:
        st.warning(plain(problem), icon=":material/warning:")
    checkpoints = [item for item in items if item.kind in ("checkpoint", "low", "high", "flat")]
    if not checkpoints:
        return
    item = max(checkpoints, key=lambda candidate: candidate.step or 0)
    st.markdown(f"**{plain(item_name(item))}**")
    with errors_shown():
        facts = checkpoint_facts(item)
        sections = list(dict.fromkeys(fact.section for fact in facts))
        for section, tab in zip(sections, st.tabs(sections) if sections else (), strict=True):
            rows = [
                {
                    "Name": fact.name,
                    "Value": fact.value,
                    "Source": f"Guess: {fact.source}" if fact.guessed else fact.source,
                }
                for fact in facts
                if fact.section == section
            ]
            tab.table(
                [{name: plain(text) for name, text in row.items()} for row in rows], border="horizontal"
            )
