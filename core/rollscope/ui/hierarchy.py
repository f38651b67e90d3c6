"""The Hierarchy page: its sidebar forms, and its views."""

from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from rollscope.hierarchy.api import (
    body_names,
    default_maze,
    level_choices,
    start_sweep,
    start_transfer_comparison,
    task_names,
)
from rollscope.hierarchy.options import MOST_FILMS, Camera, Metric, SweepOptions
from rollscope.hierarchy.results import Cell, Pair, Sweep
from rollscope.hierarchy.views import fault, pair_film, scores_chart
from rollscope.rollouts.api import find_rollout
from rollscope.ui.access import advice, can_launch
from rollscope.ui.library import library
from rollscope.ui.options import control, episode_inputs, option_named
from rollscope.ui.pickers import radio, select_box, show_folded, switch, tied
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import (
    FILM_SUFFIXES,
    download_button,
    film_button,
    pinnable,
    show_chart,
    show_player,
    show_table,
)
from rollscope.ui.text import errors_shown, plain, show_error, show_notes
from rollscope.views.view import View
from rollscope.wording import number_text

_choices = st.cache_data(show_spinner=False, max_entries=8, ttl=20)(level_choices)
_OWN_TASK = "Each high level's own"
_CHART = "sweep_chart"
_METRICS: dict[str, Metric] = {"Success rate": "success_rate", "Mean return": "mean_return"}
_SHOTS = {"top": "From above", "3d": "3-D", "ideal": "Ideal low level"}


def compose_form() -> str | None:
    """Returns the id of the job that was launched in this run, if one was."""
    st.subheader("Compose", anchor=False)
    lows, highs = _pick_levels("low"), _pick_levels("high")
    options = episode_inputs("sweep_")
    with st.expander("More options"):
        task = st.selectbox("Task", [_OWN_TASK, *task_names()], key="sweep_task")
        task_options: dict[str, Any] = {}
        if task == "maze":
            layout = st.text_area(
                "Maze", default_maze(), key="maze", help="\\# is a wall, . is free, S the start, G the goal."
            )
            task_options |= {} if layout.split() == default_maze().split() else {"layout": layout}
        if task in ("maze", "waypoints"):
            task_options["sample_goals"] = st.toggle(
                "Sampled goals", task == "waypoints", key=f"sampled.{task}"
            )
        k = control(option_named(SweepOptions, "k"), tied("k", (lows, highs), None))
        everyone = st.toggle(
            "Pair all against all", key="pair_all", help="Otherwise runs pair by training seed."
        )
    changed = {f"Task {task}": task != _OWN_TASK, f"k = {k}": k is not None, "All against all": everyone}
    show_folded(text for text, is_changed in changed.items() if is_changed)
    if st.button("Compose", type="primary", icon=":material/account_tree:", width="stretch", key="compose"):
        with errors_shown(), st.spinner("Checking the levels…"):
            return start_sweep(
                lows,
                highs,
                task=None if task == _OWN_TASK else task,
                task_options=task_options,
                k=k,
                pairing="all" if everyone else "seed",
                diagnose=True,
                **options,
            ).id
    return None


def transfer_form() -> str | None:
    st.subheader("Compare", anchor=False)
    st.caption("Zero-shot, each repair and training from scratch, from the runs in your Library.")
    body = st.selectbox("New body", body_names(), index=1, key="transfer_body")
    task = st.selectbox("Task", task_names(), key="transfer_task")
    options = episode_inputs("sweep_")
    if st.button("Compare", type="primary", icon=":material/compare_arrows:", width="stretch", key="compare"):
        with errors_shown(), st.spinner("Checking the levels…"):
            folders = dict.fromkeys(Path(item.run) for item in library("low", "high", "flat") if item.run)
            return start_transfer_comparison(list(folders), body=body, task=task, diagnose=True, **options).id
    return None


def _pick_levels(role: str) -> list[Path]:
    choices = _choices(tuple(dict.fromkeys(item.run for item in library(role) if item.run)))
    hint = "Each high level's own" if role == "low" else "Choose one or more"
    # A wrapping box shrinks when it loses focus, which moves the button from under a click.
    labels = st.multiselect(
        f"{role.title()} levels", list(choices), key=f"{role}_levels", placeholder=hint, wrap=False
    )
    return [path for label in labels for path in choices.get(label, ())]


def chosen_cell(sweep: Sweep, arriving: bool) -> int:
    """While results arrive the best cell keeps changing, so the first one is shown until they stop."""
    first = next((place for place, cell in enumerate(sweep.cells) if cell.scored), 0)
    return among("cell", range(len(sweep.cells)), first if arriving else sweep.featured(), of="job")


def chosen_pair(cell: Cell) -> Pair | None:
    usable = [index for index, pair in enumerate(cell.pairs) if pair in cell.scored]
    return cell.pairs[among("pair", usable, usable[0], of="cell")] if usable else None


def show_scores(sweep: Sweep, index: int) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        metric = _METRICS[switch("Metric", _METRICS, "measure")]
        download_button("Table", sweep.csv_text, "sweep.csv", key="sweep_csv")
        cells = [place for place, cell in enumerate(sweep.cells) if cell.scored and cell.scored[0].can_film]
        if len(cells := cells[:MOST_FILMS]) > 1:
            film_button(
                f"Grid of {len(cells)}",
                lambda path: sweep.save_film(path, *cells, episode=sweep.seed),
                f"{sweep.cells[cells[0]].scored[0].film_name(sweep.seed, len(cells) - 1)}.gif",
                key=f"film.{len(cells)}.gif",
            )
    show_chart(scores_chart(sweep, metric, index), _CHART, on_click=lambda cell, *_: choose(cell=cell))


def show_seeds(cell: Cell, current: Pair | None) -> None:
    """The cell's pairs of runs, to choose from."""
    if cell.error:
        show_error(cell.error)
    if current is None:
        return
    labels = {
        index: plain(f"{pair.name}: {pair.success_rate:.0%}, return {number_text(pair.mean_return)}")
        for index, pair in enumerate(cell.pairs)
        if pair in cell.scored
    }
    label = "Click the chart to see another cell. This one's seeds:"
    radio(label, labels, "pair", of="cell", format_func=labels.__getitem__)


def show_episode(sweep: Sweep, cell: int, pair: Pair) -> None:
    scores, first_seed = pair.scores, sweep.seed
    labels = {
        seed: f"Seed {seed}: {number_text(total)}, {'success' if success else 'failure'}"
        for seed, total, success in zip(scores.seeds, scores.returns, scores.successes, strict=True)
    }
    shots = ["top", *(["3d"] if pair.has_3d_view else []), *(["ideal"] if pair.ideal_scores.seeds else [])]
    with st.container(horizontal=True, vertical_alignment="center"):
        usual = first_seed if first_seed in labels else scores.seeds[0]
        seed = select_box(
            "Episode",
            labels,
            "episode",
            usual,
            of="pair",
            format_func=labels.__getitem__,
            label_visibility="collapsed",
        )
        shot = select_box(
            "Camera",
            shots,
            "shot",
            of="job",
            format_func=_SHOTS.__getitem__,
            label_visibility="collapsed",
            width=150,
        )
    # These films are square and have few curves under them, so they can be taller than the usual ones.
    st.html(
        "<style>.st-key-hierarchy_player { --rollscope-stage: clamp(220px, 100vh - 450px, 520px); }</style>"
    )
    camera: Camera = "3d" if shot == "3d" else "top"
    ideal = shot == "ideal"
    if not can_launch() and seed not in find_rollout(str(pair.ideal if ideal else pair.rollout)).seeds:
        st.info(f"This episode's score was kept, but not its steps. {advice()}")
        return
    with errors_shown():
        film = pair_film(sweep, cell, pair, seed, camera, ideal=ideal)
        show_player(film, "hierarchy_player", downloads=ideal, waiting="Running this episode…")
        if not ideal:
            with st.container(horizontal=True):
                for suffix in FILM_SUFFIXES:
                    save = partial(pair.save_film, episode=seed, camera=camera)
                    film_button(
                        suffix.upper(), save, f"{pair.film_name(seed)}.{suffix}", key=f"film.1.{suffix}"
                    )


def show_fault(sweep: Sweep, cell: int, pair: Pair) -> None:
    if pair.low is None:
        return
    view = partial(fault, sweep, cell, pair)
    st.subheader("Whose fault?", anchor=False)
    words, arrows = st.columns([11, 9], gap="medium")
    with words:
        if pair.ideal is None:
            st.caption("Compose this pair here, or with `--diagnose`, to try it on an ideal low level.")
        if pair.scores.tracking is not None:
            _show_tracking(pair, view("tracking"))
        show_table(view("settings"), "settings")
        show_notes(pair.notes)
    if pair.ideal_scores.field is not None:
        with arrows:
            show_chart(view("subgoals"), "subgoal_field", clickable=False)
            st.caption("Where the high level would send the body from each point, for the target in green.")


def _show_tracking(pair: Pair, view: View) -> None:
    with pinnable("tracking", view):
        st.markdown(f"**{plain(view.headline)}**")
        for column, row in zip(st.columns(4), pair.tracking_rows(), strict=False):
            column.metric(row["measure"], row["value"], row["context"], delta_color="off", delta_arrow="off")
    st.caption(
        "Reaching few subgoals is no fault in itself: a high level sets them far off to hold full speed. "
        "The ideal low level glides straight to each one, in the same episodes."
    )
