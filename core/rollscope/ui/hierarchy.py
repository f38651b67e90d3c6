"""The Hierarchy page: its sidebar forms, and its views."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from rollscope.errors import UsageError
from rollscope.hierarchy.api import (
    body_names,
    checkpoint_choices,
    default_maze,
    level_choices,
    start_sweep,
    start_transfer_comparison,
    task_names,
)
from rollscope.hierarchy.options import MOST_FILMS, Camera, Metric, OwnOptions, SweepOptions
from rollscope.hierarchy.results import Cell, Pair, Sweep
from rollscope.hierarchy.views import fault, pair_film, scores_chart
from rollscope.library.api import env_choices
from rollscope.options import declared, read_number
from rollscope.rollouts.api import find_rollout
from rollscope.ui.access import advice, can_launch, typed_env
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
_OUTCOMES = {True: ", success", False: ", failure", None: ""}
_NOT_TYPED = ("env", "ideal_low", "_network", "_statistics")
_envs = st.cache_data(show_spinner=False, ttl=600)(env_choices)


def compose_form() -> str | None:
    """Returns the id of the job that was launched in this run, if one was."""
    st.subheader("Compose", anchor=False)
    if switch("Levels", ["Trained here", "Your own"], "levels", width="stretch") == "Your own":
        return _own_form()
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


def _own_form() -> str | None:
    """No box takes a path or names code: those come from the Library, or from the command line."""
    choices = checkpoint_choices(item.path for item in library("checkpoint"))

    def pick(label: str, key: str, hint: str) -> list[str]:
        labels = st.multiselect(label, list(choices), key=key, placeholder=hint, select_all=False, wrap=False)
        return [choices[one] for one in labels if one in choices]

    lows = pick("Low levels", "own_lows", "Or a file for each skill, in order")
    highs = pick("High levels", "own_highs", "Any checkpoints")
    # Listing envs imports every simulator, so it waits until there are levels.
    envs = _envs(None)[1] if lows and highs else []
    env = st.selectbox("Env", envs, None, key="own_env", accept_new_options=True)
    k = control(option_named(SweepOptions, "k"), "own_k", placeholder="5, 10 and 25")
    options, mistake = episode_inputs("sweep_"), None
    said: dict[str, Any] = {}
    with st.expander("How they work together"):
        for one in (one for one in declared(OwnOptions) if not one.name.endswith(_NOT_TYPED)):
            key = tied(f"own_{one.name}", env, False if one.kind is bool else None if one.choices else "")
            try:
                # A list of numbers is typed with commas.
                value = control(replace(one, annotation=str, default=None) if one.kind is tuple else one, key)
            except UsageError as error:
                value, mistake = None, error  # It is shown at launch, since this section may be closed.
            said[one.name] = (
                value and list(map(read_number, value.split(","))) if one.kind is tuple else value
            )
        for role in ("low", "high"):
            is_raw = st.checkbox(
                f"Raw observations for the {role} level", key=tied(f"own_raw_{role}", env, False)
            )
            said[f"{role}_statistics"] = "none" if is_raw else None
        said["ideal_low"] = pick("Ideal low level", "own_ideal", "One that you trust")
    said = {name: value for name, value in said.items() if value}
    show_folded(name.replace("_", " ") for name in said)
    if st.button("Compose", type="primary", icon=":material/account_tree:", width="stretch", key="compose"):
        with errors_shown(), st.spinner("Checking the levels…"):
            if mistake or not (lows and highs and env):
                raise mistake or UsageError("Choose low levels, high levels and their env.")
            if ":" in said.get("goal_from", ""):
                raise UsageError(
                    "A function cannot be named from the browser. Give it to `rollscope compose`."
                )
            return start_sweep(lows, highs, env=typed_env(env), k=k, diagnose=True, **said, **options).id
    return None


def transfer_form() -> str | None:
    st.subheader("Compare", anchor=False)
    st.caption("Zero-shot, each repair and training from scratch, from the runs in your Library.")
    body = st.selectbox("New body", body_names(), index=1, key="transfer_body", persist_state="session")
    task = st.selectbox("Task", task_names(), key="transfer_task", persist_state="session")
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
        f"{role.title()} levels",
        list(choices),
        key=f"{role}_levels",
        placeholder=hint,
        wrap=False,
        persist_state="session",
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
        has_rates = sweep.metric == "success_rate"
        metric = _METRICS[switch("Metric", _METRICS, "measure")] if has_rates else sweep.metric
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
        index: plain(f"{pair.name}: {_rate(pair)}return {number_text(pair.mean_return)}")
        for index, pair in enumerate(cell.pairs)
        if pair in cell.scored
    }
    label = "Click the chart to see another cell. This one's seeds:"
    radio(label, labels, "pair", of="cell", format_func=labels.__getitem__)


def _rate(pair: Pair) -> str:
    return "" if pair.success_rate is None else f"{pair.success_rate:.0%}, "


def show_episode(sweep: Sweep, cell: int, pair: Pair) -> None:
    scores, first_seed = pair.scores, sweep.seed
    labels = {
        seed: f"Seed {seed}: {number_text(total)}{_OUTCOMES[success]}"
        for seed, total, success in zip(scores.seeds, scores.returns, scores.outcomes, strict=True)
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
            format_func=(_SHOTS | {"top": "This pair"} if pair.env else _SHOTS).__getitem__,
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
        if pair.ideal is None and pair.env is None:
            st.caption("Compose this pair here, or with `--diagnose`, to try it on an ideal low level.")
        if pair.scores.is_measured:
            _show_tracking(pair, view("tracking"))
    with arrows if pair.env else words:
        show_table(view("settings"), "settings")
    with words:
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
    if (found := pair.scores.tracking) and (found.reached is not None or not pair.env):
        ideal = "" if pair.env else " The ideal low level glides straight to each one, in the same episodes."
        far = (
            "Reaching few subgoals is no fault in itself: a high level sets them far off to hold full speed."
        )
        st.caption(far + ideal)
