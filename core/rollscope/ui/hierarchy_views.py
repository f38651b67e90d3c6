"""The parts of the Hierarchy page. What is selected lives in the URL."""

import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import streamlit as st

from rollscope.api.sweep_films import MOST_FILMS, film_name, has_3d_view, pair_track, save_film
from rollscope.api.sweep_results import Cell, Metric, Pair, Sweep
from rollscope.envs.hierarchy.full_env import Camera
from rollscope.figures.numbers import counted, number_text
from rollscope.hierarchy.tracking import Tracking
from rollscope.ui.charts import show_chart
from rollscope.ui.player import show_player
from rollscope.ui.text import errors_shown, plain, show_error, show_notes
from rollscope.workspace.job_store import JobStatus

CHART = "sweep_chart"
_SELECTION = ("job", "cell", "pair", "episode")
_METRICS: dict[str, Metric] = {"Success rate": "success_rate", "Mean return": "mean_return"}
_SHOTS = {"top": "From above", "3d": "3-D", "ideal": "Ideal low level"}
_SETTINGS = {"k": "k", "delta_max": "Range", "epsilon_low": "Tolerance", "env": "Env"}
_FILM_TYPES = {"gif": "image/gif", "mp4": "video/mp4"}


def select(name: str, value: object) -> None:
    """Choosing one thing forgets what was chosen within the last."""
    for finer in _SELECTION[_SELECTION.index(name) :]:
        st.query_params.pop(finer, None)
    if value is not None:
        st.query_params[name] = str(value)


def _selected(name: str, allowed: Sequence[int], default: int) -> int:
    return next((value for value in allowed if str(value) == st.query_params.get(name)), default)


def chosen_job(jobs: Sequence[JobStatus]) -> JobStatus:
    def label(job: JobStatus) -> str:
        when = time.strftime("%d %b %H:%M:%S", time.localtime(job.created)) if job.created > 1e6 else "demo"
        return f"{job.title} · {when}"

    current = next((job for job in jobs if job.id == st.query_params.get("job")), jobs[0])
    labels = {job.id: label(job) for job in jobs}
    st.session_state["shown_sweep"] = current.id
    st.selectbox(
        "Results on screen",
        list(labels),
        format_func=labels.__getitem__,
        key="shown_sweep",
        on_change=lambda: select("job", st.session_state["shown_sweep"]),
    )
    return current


def chosen_cell(sweep: Sweep, arriving: bool) -> int:
    """While results arrive the best cell keeps changing, so the first one is shown until they stop."""
    best = next((cell for cell in sweep.cells if cell.scored), None) if arriving else sweep.featured()
    return _selected("cell", range(len(sweep.cells)), 0 if best is None else list(sweep.cells).index(best))


def chosen_pair(cell: Cell) -> Pair | None:
    usable = [index for index, pair in enumerate(cell.pairs) if pair in cell.scored]
    return cell.pairs[_selected("pair", usable, usable[0])] if usable else None


def show_scores(sweep: Sweep, index: int) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        metric = st.segmented_control(
            "Metric",
            list(_METRICS),
            default="Success rate",
            required=True,
            key="metric",
            label_visibility="collapsed",
            bind="query-params",
        )
        st.download_button(
            "Table",
            sweep.to_csv,
            "sweep.csv",
            "text/csv",
            icon=":material/download:",
            on_click="ignore",
            key="sweep_csv",
        )
        pairs = [cell.scored[0] for cell in sweep.cells if cell.scored][:MOST_FILMS]
        if len(pairs) > 1:
            _download(f"Grid of {len(pairs)}", pairs, sweep.seed, "top", "gif")
    show_chart(sweep.plot(_METRICS[metric], index), CHART)


def show_seeds(cell: Cell, current: Pair | None) -> None:
    """The cell's pairs of runs, to choose from."""
    if cell.error:
        show_error(cell.error)
    if current is None:
        return
    labels = {
        index: plain(
            f"{pair.name}: {pair.scores.success_rate:.0%}, return {number_text(pair.scores.mean_return)}"
        )
        for index, pair in enumerate(cell.pairs)
        if pair in cell.scored
    }
    st.session_state["shown_pair"] = list(cell.pairs).index(current)
    st.radio(
        "Click the chart to see another cell. This one's seeds:",
        list(labels),
        format_func=labels.__getitem__,
        key="shown_pair",
        on_change=lambda: select("pair", st.session_state["shown_pair"]),
    )


def show_episode(pair: Pair, first_seed: int) -> None:
    scores = pair.scores
    labels = {
        seed: f"Episode {seed}: {'success' if success else 'failure'}, return {number_text(total)}"
        for seed, total, success in zip(scores.seeds, scores.returns, scores.successes, strict=True)
    }
    seed = st.session_state["shown_episode"] = _selected(
        "episode", scores.seeds, first_seed if first_seed in labels else scores.seeds[0]
    )
    shots = ["top", *(["3d"] if has_3d_view(pair) else []), *(["ideal"] if pair.ideal_scores.seeds else [])]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.selectbox(
            "Episode",
            list(labels),
            format_func=labels.__getitem__,
            key="shown_episode",
            label_visibility="collapsed",
            on_change=lambda: select("episode", st.session_state["shown_episode"]),
        )
        shot = st.selectbox(
            "Camera",
            shots,
            format_func=_SHOTS.__getitem__,
            key="shot",
            label_visibility="collapsed",
            width=160,
        )
    # These films are square and have few curves under them, so they can be taller than the usual ones.
    st.html(
        "<style>.st-key-hierarchy_player { --rollscope-stage: clamp(220px, 100vh - 450px, 520px); }</style>"
    )
    camera: Camera = "3d" if shot == "3d" else "top"
    with errors_shown():
        with st.spinner("Running this episode…"):
            track = pair_track(pair, seed, camera=camera, ideal=shot == "ideal")
        show_player([track], "hierarchy_player", downloads=shot == "ideal")
        if shot != "ideal":
            with st.container(horizontal=True):
                for suffix in _FILM_TYPES:
                    _download(suffix.upper(), [pair], seed, camera, suffix)


def show_fault(pair: Pair) -> None:
    if pair.low is None:
        return
    st.subheader("Whose fault?", anchor=False)
    words, arrows = st.columns([11, 9], gap="medium")
    with words:
        if pair.verdict is not None:
            st.markdown(f"**{plain(pair.verdict)}**")
        elif pair.ideal is None:
            st.caption("Compose this pair here, or with `--diagnose`, to try it on an ideal low level.")
        if pair.tracking is not None:
            _show_tracking(pair, pair.tracking)
        rows = [
            {"Setting": _SETTINGS[entry["name"]], "Value": plain(entry["value"]), "From": entry["source"]}
            for entry in pair.settings
        ]
        st.table(rows, border="horizontal")
        show_notes(pair.notes)
    if pair.subgoal_field is not None:
        with arrows:
            show_chart(pair.plot_subgoals(), "subgoal_field", clickable=False)
            st.caption("Where the high level would send the body from each point, for the target in green.")


def _show_tracking(pair: Pair, tracking: Tracking) -> None:
    reached = "undefined" if tracking.reached is None else f"{tracking.reached:.0%}"
    figures = [
        ("Subgoals reached", reached, f"of {tracking.subgoals:,}"),
        ("Tracking error", number_text(tracking.error), f"left of {number_text(tracking.asked)}"),
        ("Falls", str(tracking.falls), f"in {counted(tracking.episodes, 'episode')}"),
    ]
    if (ideal := pair.ideal_scores.mean_return) is not None:
        figures.append(("Ideal return", number_text(ideal), f"real: {number_text(pair.scores.mean_return)}"))
    for column, (label, value, context) in zip(st.columns(4), figures, strict=False):
        column.metric(label, value, context, delta_color="off", delta_arrow="off")
    st.caption(
        "Reaching few subgoals is no fault in itself: a high level sets them far off to hold full speed. "
        "The ideal low level glides straight to each one, in the same episodes."
    )


def _download(label: str, pairs: Sequence[Pair], seed: int, camera: Camera, suffix: str) -> None:
    st.download_button(
        label,
        partial(_film_bytes, pairs, seed, camera, suffix),
        file_name=f"{film_name(pairs, seed)}.{suffix}",
        mime=_FILM_TYPES[suffix],
        icon=":material/download:",
        on_click="ignore",
        key=f"film.{len(pairs)}.{suffix}",
    )


def _film_bytes(pairs: Sequence[Pair], seed: int, camera: Camera, suffix: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        return save_film(pairs, Path(folder) / f"film.{suffix}", seed=seed, camera=camera).read_bytes()
