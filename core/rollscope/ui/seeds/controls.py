"""The Seeds page's controls: which runs, what their names mean, and how they are scored and compared."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

import streamlit as st

from rollscope.errors import UsageError
from rollscope.files import existing_path, short_path
from rollscope.formats.names import printable
from rollscope.naming_options import COLUMN_ROLES, CURVE, ROW, Meaning, NamingOptions
from rollscope.rollout_options import MOST_EPISODES
from rollscope.rollouts.api import recent_rollouts
from rollscope.seeds.api import (
    RunSource,
    forget_logs,
    fresh_metrics,
    keep_naming,
    load_runs,
    with_reference_read,
)
from rollscope.seeds.options import (
    AGGREGATE_NAMES,
    DEFAULT_AGGREGATE,
    EVALUATION_RUNS,
    FIXED_KEYS,
    CompareOptions,
    EvaluationOptions,
)
from rollscope.seeds.results import RunSet
from rollscope.specs import digest
from rollscope.ui.access import can_launch
from rollscope.ui.options import option_named
from rollscope.ui.pickers import (
    multi_select,
    number_box,
    option_box,
    select_box,
    show_folded,
    switch,
    text_box,
)
from rollscope.ui.selection import named
from rollscope.ui.text import errors_shown, plain
from rollscope.workspace.folders import library_folders

RUNS = "runs_from"
_ROLLOUTS = "Rollouts made here"
_USUAL_METRIC, _FRESH_METRIC = "Logged return", "Fresh episodes"
_STATISTICS = {"iqm": "IQM", "mean": "Mean", "median": "Median"}
_INTERVALS = {
    "t": "95% interval",
    "percentile": "Percentile bootstrap",
    "stderr": "Standard error",
    "spread": "10th to 90th percentile",
}
_SWITCHES = ("include_unfinished", "pool", "whole_runs")
_SCALES = {
    "auto": "Where scales differ",
    "min-max": "Min-max",
    "none": "None",
    "baseline": "A baseline",
    "reference": "Reference scores",
}
_option = partial(option_named, CompareOptions)
_TITLE = "Names and columns"
_NAMES_ARE, _LAYOUT = "Unfamiliar names are", "Layout of each run's path"


def choose_runs() -> RunSet | None:
    """The runs of the chosen folders: at first, of the newest in the Library that has any."""
    folders = {printable(short_path(folder)): folder for folder in library_folders() if folder.exists()}
    if "seeds.first" not in st.session_state or st.session_state["seeds.first"][0] != list(folders):
        with st.spinner("Reading the logs…"):
            first = next((name for name, folder in folders.items() if _has_logs(folder)), _ROLLOUTS)
        st.session_state["seeds.first"] = (list(folders), first)
    folders |= _within(folders, named(RUNS))
    with st.sidebar:
        hint, usual = (
            "Add a folder or a table of scores on the Library page.",
            st.session_state["seeds.first"][1],
        )
        chosen = multi_select("Runs from", [*folders, _ROLLOUTS], RUNS, [usual], what="folder", help=hint)
    sources: list[RunSource] = [folders[name] for name in chosen if name in folders]
    if _ROLLOUTS in chosen:
        sources += recent_rollouts()
    if not sources:
        return None
    with st.spinner("Reading the logs…"):
        return load_runs(sources)


def _within(folders: Mapping[str, Path], names: Sequence[str]) -> dict[str, Path]:
    """Those of these names that are folders inside the Library's. A URL can reach no other."""
    found = {}
    for name in names:
        with suppress(UsageError):
            if any(map((path := existing_path(name)).is_relative_to, folders.values())):
                found[name] = path
    return found


def _has_logs(folder: Path) -> bool:
    found = load_runs([folder])
    return bool(found.runs or found.problems)


def choose_options(run_set: RunSet) -> tuple[CompareOptions, EvaluationOptions]:
    chosen: dict[str, Any] = {}
    plan = EvaluationOptions()
    with st.sidebar:
        metrics = [_USUAL_METRIC, *([_FRESH_METRIC] if run_set.paths else []), *run_set.metrics]
        metric = select_box("Metric", metrics, "metric", of=RUNS, what="metric")
        chosen["lower_is_better"] = option_box(_option("lower_is_better"), of="metric")
        chosen["metric"] = {_USUAL_METRIC: None, _FRESH_METRIC: EVALUATION_RUNS}.get(metric, metric)
        if metric == _FRESH_METRIC:
            plan = _choose_plan()
            name = select_box(
                "Score by", fresh_metrics(run_set, plan), "score_by", of="metric", what="metric"
            )
            plan = plan.scored_by(name, chosen["lower_is_better"] or None)
        else:
            names = {key: name.capitalize() for key, name in AGGREGATE_NAMES.items()}
            chosen["aggregate"] = option_box(_option("aggregate"), names=names) or DEFAULT_AGGREGATE
        chosen["statistic"] = _segments("Over seeds", _STATISTICS, "statistic")
        chosen |= _choose_scale(run_set)
        chosen |= _more_options(run_set)
    return CompareOptions(**chosen), plan


def _more_options(run_set: RunSet) -> dict[str, Any]:
    with st.expander("More options"):
        keys = [*FIXED_KEYS, *(key for key in run_set.config_keys if key not in FIXED_KEYS)]
        bar = select_box("Bars", keys, "bar", of=RUNS)
        groups = sorted((key for key in keys if key != bar), key=lambda key: key != "task")
        group = select_box("Groups", groups, "group", of="bar")
        interval = option_box(_option("interval"), names=_INTERVALS)
        switches = {name: option_box(_option(name), of=RUNS) for name in _SWITCHES}
        if can_launch():
            meaning = "Read every log again. Changed files are noticed without this."
            st.button("Recompute", "recompute", meaning, forget_logs, icon=":material/refresh:")
    changed = {
        f"Bars by {bar}": bar != keys[0],
        f"Groups by {group}": group != groups[0],
        _INTERVALS[interval]: interval != next(iter(_INTERVALS)),
        **{_option(name).title: is_on for name, is_on in switches.items()},
    }
    show_folded(text for text, is_changed in changed.items() if is_changed)
    return {"bar": bar, "group": group, "interval": interval, **switches}


def _choose_plan() -> EvaluationOptions:
    checkpoint = _segments("Checkpoint", {"final": "Final", "best": "Best"}, "checkpoint")
    episodes = number_box("Episodes", "fresh_episodes", 1, MOST_EPISODES, 100, 10)
    return EvaluationOptions(checkpoint=checkpoint, episodes=episodes)


def _choose_scale(run_set: RunSet) -> dict[str, Any]:
    # A reference table is named by its path.
    scales = [key for key in _SCALES if key != "reference" or can_launch()]
    normalise = select_box(
        "Normalise across tasks", scales, "normalise", of=RUNS, format_func=_SCALES.__getitem__
    )
    if normalise == "baseline" and (names := run_set.algorithms):
        baseline = select_box(
            "Baseline", names, "baseline", of="normalise", what="baseline", format_func=names.__getitem__
        )
        return {"normalise": normalise, "baseline": baseline}
    if normalise == "reference":
        path = text_box("Table of task, low, high", "reference", of="normalise", placeholder="Path")
        with errors_shown():
            if path:
                return {"reference": with_reference_read(CompareOptions(reference=path)).reference}
        st.caption("Until there is a table, scores are not normalised.")
        return {"normalise": "none"}
    return {"normalise": normalise}


def _segments(label: str, names: Mapping[str, str], name: str) -> Any:
    return switch(label, names, name, format_func=names.__getitem__, label_visibility="visible")


def in_page_words(question: object) -> str:
    """With the form's fields in place of the command line's flags."""
    text = re.sub(r"--column (\w+)=", lambda role: f"“{role[1].capitalize()} column”: ", str(question))
    return text.replace("--names-are", f"“{_NAMES_ARE}”").replace("--layout", f"“{_LAYOUT}”:")


def _show_splits(run_set: RunSet) -> None:
    for split in run_set.splits:
        pieces = [(plain(printable(text)), role) for text, role in split.pieces]
        path = "".join(f"**{text}**" if role else text for text, role in pieces)
        names = [f"{role}: {text}" for text, role in pieces if role]
        names += [f"{role}: {plain(printable(name))} (from elsewhere)" for role, name in split.others.items()]
        st.markdown("  \n".join([path, *(f":small[{name}]" for name in names)]))


def show_naming(run_set: RunSet, *, asking: bool) -> None:
    """Open beneath the question while there is one, and otherwise folded away in the sidebar."""
    if not (run_set.paths and can_launch()):
        return
    kept = run_set.naming
    own = f"seeds.answers.{digest([list(map(str, run_set.paths)), repr(kept)])}"
    title = _TITLE if kept == NamingOptions() else f"{_TITLE} (set)"
    box = st.expander(_TITLE, expanded=True) if asking else st.sidebar.expander(title)
    with box, st.form(own, border=False):
        _show_splits(run_set)
        guessed = None if kept.layout else next((each.layout for each in run_set.splits if each.layout), None)
        meanings: tuple[Any, ...] = (None, *get_args(Meaning))
        names_are = st.radio(
            _NAMES_ARE,
            meanings,
            meanings.index(kept.names_are),
            format_func=lambda meaning: (meaning or "not known").capitalize(),
            horizontal=asking,
            help="The names of folders, files or columns of scores.",
        )
        layout = st.text_input(
            _LAYOUT,
            kept.layout or guessed or "",
            placeholder="{task}/{algorithm}_seed{seed}_*",
            help="Edit it to correct every run at once, or empty it to undo. A star stands for any text.",
        )
        places = st.columns(len(COLUMN_ROLES)) if asking else [st.container()] * len(COLUMN_ROLES)
        columns = {
            role: place.text_input(
                f"{role.capitalize()} column",
                kept.columns.get(role, ""),
                help=f"For a table. The name `{ROW}` numbers its rows, and `{CURVE}` its curves.",
            ).strip()
            for role, place in zip(COLUMN_ROLES, places, strict=True)
        }
        if st.form_submit_button("Apply", type="primary" if asking else "secondary"):
            with errors_shown():
                told = {role: name for role, name in columns.items() if name}
                # The guess is only shown: as a layout it would also overrule the configs.
                layout = "" if layout == guessed else layout
                naming = NamingOptions(names_are=names_are, layout=layout.strip() or None, columns=told)
                keep_naming(run_set.paths, naming)
                st.rerun()
