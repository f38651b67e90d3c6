"""Single runs on the Seeds page: the table that corrects their names, and the dialog that plays one."""

from functools import partial

import streamlit as st

from rollscope.files import short_path
from rollscope.formats.names import printable
from rollscope.seeds import views as seed_views
from rollscope.seeds.api import correct_run
from rollscope.seeds.results import Comparison
from rollscope.ui.access import advice, can_launch
from rollscope.ui.pins import pinnable
from rollscope.ui.player import show_player
from rollscope.ui.tables import grid_height, number_format, show_grid
from rollscope.ui.text import errors_shown, plain, show_error, show_notes
from rollscope.wording import number_text

_OPEN = "run"


def show_runs_table(comparison: Comparison) -> None:
    # By path, so that a row stays where it is when its name is corrected.
    runs = comparison.analysis.runs_by_path
    rows = [
        {
            "Run": run.address,
            "algorithm": printable(run.log.algorithm or ""),
            "task": printable(run.log.task or ""),
            "seed": "" if run.log.seed is None else str(run.log.seed),
            "Score": run.score,
            "Guessed": ", ".join(sorted(run.log.guessed)),
            "Notes": printable(" ".join(run.notes)),
        }
        for run in runs
    ]
    key = f"seeds.runs.{st.session_state.get('seeds.edits', 0)}"
    with pinnable("runs", partial(seed_views.table, comparison, "runs")):
        st.data_editor(
            rows,
            key=key,
            on_change=keep_edits,
            args=(key, [run.log.id for run in runs]),
            disabled=["Run", "Score", "Guessed", "Notes"] if can_launch() else True,
            column_config={
                **{name: name.title() for name in ("algorithm", "task", "seed")},
                "Score": st.column_config.NumberColumn(
                    format=number_format(run.score for run in runs), width=80
                ),
                "Run": st.column_config.TextColumn(width=330),
                "Notes": st.column_config.TextColumn(width="large"),
            },
            placeholder="",
            height=grid_height(len(rows), 480),
        )
    if can_launch():
        st.caption(
            "Double-click an algorithm, task or seed to correct it, or empty it to undo. Edits are kept."
        )


def keep_edits(key: str, run_ids: list[str]) -> None:
    with errors_shown():
        for row, names in st.session_state[key]["edited_rows"].items():
            correct_run(run_ids[int(row)], **names)
    st.session_state["seeds.edits"] = st.session_state.get("seeds.edits", 0) + 1


def open_run(comparison: Comparison, place: int) -> None:
    if place < len(comparison.analysis.runs):
        st.query_params[_OPEN] = comparison.analysis.runs[place].address


def show_open_run(comparison: Comparison) -> None:
    wanted = st.query_params.get(_OPEN)
    for place, run in enumerate(comparison.analysis.runs if wanted else ()):
        if run.address == wanted:
            dialog = st.dialog(plain(run.title), width="large", on_dismiss=_close)
            dialog(_show_run)(comparison, place)
            break


def _close() -> None:
    st.query_params.pop(_OPEN, None)
    st.session_state.pop("seeds.preview", None)


def _show_run(comparison: Comparison, place: int) -> None:
    run = comparison.analysis.runs[place]
    facts, film = st.columns([2, 3], gap="medium")
    with facts:
        st.metric("Score", "left out" if run.score is None else number_text(run.score))
        st.caption(plain(f"{short_path(run.log.path)}\nRead from: {run.log.format.replace('+', ', ')}"))
        show_notes(run.notes)
        if run.log.config:
            settings = comparison.to_frame("settings", run=place)
            show_grid(
                settings, "settings", partial(seed_views.settings_table, comparison, place), tallest=320
            )
    with film, errors_shown():
        if (played := comparison.rollout_of(place)) is None:
            _roll_out(comparison, place)
        elif played.error:
            show_error(played.error)
        else:
            show_player(
                comparison.watch(place).tracks,
                "seeds.player",
                partial(seed_views.run_film, comparison, place),
            )
            show_notes([f"The median of {len(played.returns)} fresh episodes.", *played.notes])


def _roll_out(comparison: Comparison, place: int) -> None:
    """The page's job panel redraws the dialog when the episodes are ready."""
    if not comparison.has_checkpoint(place):
        st.info("This run has no checkpoint to play.")
        return
    if not can_launch():
        st.info(f"This run has not been rolled out. {advice()}")
        return
    address = comparison.analysis.runs[place].address
    started_for, job = st.session_state.get("seeds.preview", (None, None))
    if started_for != address:
        st.session_state["seeds.preview"] = (address, comparison.start_preview(place))
        st.rerun()
    if (status := job.status()).state in ("running", "done"):
        st.info("Rolling out its final checkpoint…", icon="spinner")
    else:
        show_error(status.error or "The rollout was stopped. Close this, and click the seed again.")
