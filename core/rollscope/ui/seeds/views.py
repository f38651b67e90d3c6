"""The views of the Seeds page. Only the chosen one is computed, and its charts are kept between redraws."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from weakref import WeakKeyDictionary
from zipfile import ZipFile

import streamlit as st
from plotly.graph_objects import Figure

from rollscope.files import short_path
from rollscope.formats.names import printable
from rollscope.seeds import views as seed_views
from rollscope.seeds.api import correct_run
from rollscope.seeds.results import Chart, Comparison
from rollscope.ui.access import advice, can_launch
from rollscope.ui.pickers import multi_select, number_box, switch, toggle
from rollscope.ui.seeds.controls import RUNS
from rollscope.ui.selection import among, choose
from rollscope.ui.showing import (
    download_button,
    frame_of,
    grid_height,
    number_format,
    pinnable,
    show_chart,
    show_grid,
    show_player,
    show_table,
)
from rollscope.ui.text import errors_shown, plain, show_error, show_notes
from rollscope.views.tables import csv_text
from rollscope.wording import counted, listed, number_text

_TASKS_AT_FIRST = 2
_BARS_AT_FIRST = 24
_KEPT_FIGURES = 64
_EXPORTS = {
    "CSV of every run": "seed_scores.csv",
    "Markdown table": "seed_scores.md",
    "LaTeX table": "seed_scores.tex",
    "alfred's seed_scores.pkl, with its info file": "benchmark_seed_scores.pkl",
}
_figures: WeakKeyDictionary[Comparison, dict[object, Figure]] = WeakKeyDictionary()


def show_views(comparison: Comparison) -> None:
    views: dict[str, Callable[[Comparison], None]] = {
        "Curves": _curves,
        "Bars": _bars,
        "Table": _means,
        "Across tasks": _across_tasks,
        "Head to head": _head_to_head,
        "Runs": show_runs_table,
        "Hyperparameters": _hyperparameters,
    }
    if not comparison.has_history:
        del views["Curves"]
    with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
        usual = "Curves" if comparison.has_history else "Bars" if comparison.cells else "Runs"
        view = switch("View", views, "view", usual, of=RUNS)
        with st.container(horizontal=True, width="content"):
            _notes(comparison)
            _exports(comparison)
    views[view](comparison)
    # The table shows means, whichever statistic the verdict uses.
    st.caption(plain(comparison.scoring if view == "Table" else comparison.method))
    if comparison.selection:
        st.markdown(
            "**Best checkpoints.** The score that picked one flatters it, so the verdict uses the other."
        )
        show_grid(seed_views.table(comparison, "selection"), "selection")


def _chart(
    comparison: Comparison,
    chart: Chart,
    *,
    task: str | tuple[str, ...] = (),
    smoothing: float = 0.0,
    seeds: bool = False,
    height: int | None = None,
) -> None:
    kept, wanted = _figures.setdefault(comparison, {}), (chart, task, smoothing, seeds, height)
    if (figure := kept.get(wanted)) is None:
        if len(kept) > _KEPT_FIGURES:
            kept.clear()
        figure = comparison.plot(chart, task=task, smoothing=smoothing, seeds=seeds)
        kept[wanted] = figure.update_layout(height=height or figure.layout.height)
    view = seed_views.chart(comparison, chart, task=task, smoothing=smoothing, seeds=seeds, kept=figure)
    is_clickable = chart in ("curves", "scores", "bars")
    show_chart(
        view, f"seeds.{chart}.{task or ''}", clickable=is_clickable, on_click=partial(_open_run, comparison)
    )


def _curves(comparison: Comparison) -> None:
    analysis = comparison.analysis
    first = list(analysis.panel.tasks or analysis.tasks)[:_TASKS_AT_FIRST]
    with st.sidebar:
        label = f"Curves shown, of {len(analysis.tasks):,}"
        tasks = multi_select(label, analysis.tasks, "tasks", first, of="group") or first
        smoothing = number_box("Smoothing", "smoothing", 0, 50, 0, 5, box=st.slider, format="%d%%")
        seeds = toggle("Draw each seed", "each_seed")
    height = 480 if len(tasks) == 1 else 262
    for task in tasks:
        if task not in comparison.tasks_with_history:
            _chart(comparison, "bars", task=(task,), height=height)
            continue
        curves, scores = st.columns([5, 2], gap="medium")
        with curves:
            _chart(comparison, "curves", task=task, smoothing=smoothing / 100, seeds=seeds, height=height)
        with scores:
            _chart(comparison, "scores", task=task, height=height)


def _bars(comparison: Comparison) -> None:
    analysis = comparison.analysis
    first = analysis.compared_tasks[: max(2, _BARS_AT_FIRST // max(1, len(analysis.panel.names)))]
    label = f"Shown, of {len(analysis.tasks):,}"
    with st.sidebar:
        tasks = multi_select(label, analysis.tasks, "bar_tasks", first, of="group")
    _chart(comparison, "bars", task=tuple(tasks or first))
    st.caption("Each dot is a training seed. Click one to open its run.")


def _means(comparison: Comparison) -> None:
    table = seed_views.table(comparison, "means")
    with st.container(horizontal=True, vertical_alignment="center"):
        download_button("CSV", partial(csv_text, frame_of(table)), "means.csv")
        st.caption(f"Over seeds, in each task's own units. In brackets: {comparison.error_bars}.")
    show_table(table, "means")


def _across_tasks(comparison: Comparison) -> None:
    analysis = comparison.analysis
    if not analysis.aggregated_tasks:
        st.info("No task is shared and on a common scale, so there is nothing to aggregate. See the notes.")
        return
    _chart(comparison, "intervals")
    has_curves = comparison.tasks_with_history.issuperset(analysis.aggregated_tasks)
    profiles, *others = st.columns(1 + has_curves, gap="medium")
    with profiles:
        _chart(comparison, "profiles", height=320)
    for efficiency in others:
        with efficiency:
            _chart(comparison, "efficiency", height=320)
    st.caption(plain(f"Over the tasks that all of these ran: {listed(analysis.aggregated_tasks, 8)}."))


def _head_to_head(comparison: Comparison) -> None:
    tests = seed_views.table(comparison, "tests")
    if (rows := frame_of(tests)).empty:
        st.info("A test needs two algorithms on one task, with two seeds or more of each.")
        return
    wins, improvement = st.columns(2, gap="medium")
    with wins:
        _chart(comparison, "wins")
    with improvement:
        _chart(comparison, "improvement")
    show_grid(tests, "tests")
    st.caption(f"The p-values allow for all {len(rows):,} tests, by Holm's method.")


def _hyperparameters(comparison: Comparison) -> None:
    table = seed_views.table(comparison, "hyperparameters")
    if frame_of(table).empty:
        st.info("No hyperparameter differs between these runs, as far as their configs say.")
        return
    show_grid(table, "hyperparameters", tallest=520)


def _notes(comparison: Comparison) -> None:
    left_out = sum(run.left_out is not None for run in comparison.analysis.runs)
    # The first problem stands beneath the headline.
    notes = [note for note in comparison.notes if note not in comparison.problems[:1]]
    label = f"{counted(left_out, 'run')} left out" if left_out else f"Notes ({len(notes)})"
    with st.popover(label, icon=":material/info:", disabled=not notes):
        show_notes(notes)


def _exports(comparison: Comparison) -> None:
    with st.popover("Export", icon=":material/download:"):
        for label, name in _EXPORTS.items():
            st.download_button(
                plain(label),
                partial(_export, comparison, Path(name)),
                file_name=name.replace(".pkl", ".zip"),
                on_click="ignore",
                type="tertiary",
                key=f"export.{name}",
            )


def _export(comparison: Comparison, path: Path) -> bytes:
    files = comparison.export_files(path)
    if len(files) == 1:
        return files[path]
    packed = BytesIO()
    with ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(str(name), content)
    return packed.getvalue()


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
    with pinnable("runs", seed_views.table(comparison, "runs")):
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


def _open_run(comparison: Comparison, place: int, *_: object) -> None:
    if place < len(comparison.analysis.runs):
        choose(run=comparison.analysis.runs[int(place)].address)


def show_open_run(comparison: Comparison) -> None:
    runs = comparison.analysis.runs
    addresses = [run.address for run in runs]
    if wanted := among("run", addresses, "", of=RUNS, what="run"):
        place = addresses.index(wanted)
        st.dialog(plain(runs[place].title), width="large", on_dismiss=_close)(_show_run)(comparison, place)


def _close() -> None:
    choose(run=None)
    st.session_state.pop("seeds.preview", None)


def _show_run(comparison: Comparison, place: int) -> None:
    run = comparison.analysis.runs[place]
    facts, film = st.columns([2, 3], gap="medium")
    with facts:
        st.metric("Score", "left out" if run.score is None else number_text(run.score))
        st.caption(plain(f"{short_path(run.log.path)}\nRead from: {run.log.format.replace('+', ', ')}"))
        show_notes(run.notes)
        if run.log.config:
            show_grid(seed_views.settings_table(comparison, place), "settings", tallest=320)
    with film, errors_shown():
        if (played := comparison.rollout_of(place)) is None:
            _roll_out(comparison, place)
        elif played.error:
            show_error(played.error)
        else:
            show_player(seed_views.run_film(comparison, place, played), "seeds.player")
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
