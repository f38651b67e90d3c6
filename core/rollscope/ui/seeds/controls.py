"""The Seeds page's controls: which runs, what their names mean, and how they are scored and compared."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import streamlit as st

from rollscope.errors import UsageError
from rollscope.files import existing_path, short_path
from rollscope.formats.names import printable
from rollscope.naming_options import COLUMN_ROLES, ROW, Meaning, NamingOptions
from rollscope.rollout_options import MOST_EPISODES
from rollscope.rollouts.api import recent_rollouts
from rollscope.seeds.api import RunSource, forget_logs, keep_naming, load_runs, with_reference_read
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
from rollscope.ui.options import control, option_named
from rollscope.ui.selection import say_if_gone, show_folded, tied
from rollscope.ui.text import errors_shown, plain
from rollscope.workspace.folders import library_folders

_RUNS_FROM, _WANTED = "runs_from", "seeds.wanted"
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
_TITLE = "Names and columns"
_NAMES_ARE, _LAYOUT = "Unfamiliar names are", "Layout of each run's path"


def preselect(folder: Path) -> None:
    """Have the page open on these runs, from another page. The folder must lie within the Library's."""
    st.session_state[_WANTED] = folder


def choose_runs() -> RunSet | None:
    """The runs of the chosen folders: at first, of the newest in the Library that has any."""
    folders = {printable(short_path(folder)): folder for folder in library_folders() if folder.exists()}
    if "seeds.first" not in st.session_state or st.session_state["seeds.first"][0] != list(folders):
        with st.spinner("Reading the logs…"):
            first = next((name for name, folder in folders.items() if _has_logs(folder)), _ROLLOUTS)
        st.session_state["seeds.first"] = (list(folders), first)
    if (wanted := st.session_state.pop(_WANTED, None)) is not None:
        st.session_state[_RUNS_FROM] = [printable(short_path(wanted))]
    folders |= _within(folders, [*st.session_state.get(_RUNS_FROM, ()), *st.query_params.get_all(_RUNS_FROM)])
    say_if_gone(_RUNS_FROM, [*folders, _ROLLOUTS], "folder")
    chosen = st.sidebar.multiselect(
        "Runs from",
        [*folders, _ROLLOUTS],
        default=st.session_state["seeds.first"][1],
        key=_RUNS_FROM,
        bind="query-params",
        help="Add a folder or a table of scores on the Library page.",
    )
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


def chosen_runs() -> list[str]:
    """What the page's other choices are made for."""
    return sorted(st.session_state[_RUNS_FROM])


def choose_options(run_set: RunSet) -> tuple[CompareOptions, EvaluationOptions]:
    chosen: dict[str, Any] = {}
    plan, runs = EvaluationOptions(), chosen_runs()
    with st.sidebar:
        metrics = [_USUAL_METRIC, *([_FRESH_METRIC] if run_set.paths else []), *run_set.metrics]
        key = tied("metric", runs, _USUAL_METRIC)
        say_if_gone(key, metrics, "metric")
        metric = st.selectbox("Metric", metrics, key=key, bind="query-params")
        key = tied("lower_is_better", (runs, metric), False)
        chosen["lower_is_better"] = _control("lower_is_better", key)
        chosen["metric"] = {_USUAL_METRIC: None, _FRESH_METRIC: EVALUATION_RUNS}.get(metric, metric)
        if metric == _FRESH_METRIC:
            plan = _choose_plan()
        else:
            names = {key: name.capitalize() for key, name in AGGREGATE_NAMES.items()}
            chosen["aggregate"] = _control("aggregate", "aggregate", names) or DEFAULT_AGGREGATE
        chosen["statistic"] = _segments("Over seeds", _STATISTICS, "statistic")
        chosen |= _choose_scale(run_set)
        chosen |= _more_options(run_set)
    return CompareOptions(**chosen), plan


def _more_options(run_set: RunSet) -> dict[str, Any]:
    runs = chosen_runs()
    with st.expander("More options"):
        keys = [*FIXED_KEYS, *(key for key in run_set.config_keys if key not in FIXED_KEYS)]
        bar = st.selectbox("Bars", keys, key=tied("bar", runs, keys[0]), bind="query-params")
        groups = sorted((key for key in keys if key != bar), key=lambda key: key != "task")
        group = st.selectbox("Groups", groups, key=tied("group", (runs, bar), groups[0]), bind="query-params")
        interval = _control("interval", "interval", _INTERVALS)
        switches = {name: _control(name, tied(name, runs, False)) for name in _SWITCHES}
        if can_launch():
            meaning = "Read every log again. Changed files are noticed without this."
            st.button("Recompute", "recompute", meaning, forget_logs, icon=":material/refresh:")
    changed = {
        f"Bars by {bar}": bar != keys[0],
        f"Groups by {group}": group != groups[0],
        _INTERVALS[interval]: interval != next(iter(_INTERVALS)),
        **{option_named(CompareOptions, name).title: is_on for name, is_on in switches.items()},
    }
    show_folded(text for text, is_changed in changed.items() if is_changed)
    return {"bar": bar, "group": group, "interval": interval, **switches}


def _choose_plan() -> EvaluationOptions:
    checkpoint = _segments("Checkpoint", {"final": "Final", "best": "Best"}, "checkpoint")
    episodes = st.number_input(
        "Episodes", 1, MOST_EPISODES, 100, step=10, key="fresh_episodes", bind="query-params"
    )
    return EvaluationOptions(checkpoint=checkpoint, episodes=episodes)


def _choose_scale(run_set: RunSet) -> dict[str, Any]:
    runs = chosen_runs()
    # A reference table is named by its path.
    scales = [key for key in _SCALES if key != "reference" or can_launch()]
    key = tied("normalise", runs, "auto")
    normalise = st.selectbox(
        "Normalise across tasks", scales, 0, _SCALES.__getitem__, key, bind="query-params"
    )
    if normalise == "baseline":
        names = run_set.algorithms
        key = tied("baseline", runs, next(iter(names), None))
        say_if_gone(key, names, "baseline")
        baseline = st.selectbox("Baseline", list(names), 0, names.__getitem__, key, bind="query-params")
        return {"normalise": normalise, "baseline": baseline}
    if normalise == "reference":
        key = tied("reference", runs, "")
        path = st.text_input("Table of task, low, high", key=key, bind="query-params", placeholder="Path")
        with errors_shown():
            if path:
                return {"reference": with_reference_read(CompareOptions(reference=path)).reference}
        st.caption("Until there is a table, scores are not normalised.")
        return {"normalise": "none"}
    return {"normalise": normalise}


def _control(name: str, key: str, names: Mapping[str, str] | None = None) -> Any:
    return control(option_named(CompareOptions, name), key, names=names, bind="query-params")


def _segments(label: str, names: Mapping[str, str], key: str) -> Any:
    return st.segmented_control(
        label,
        list(names),
        default=next(iter(names)),
        required=True,
        format_func=names.__getitem__,
        key=key,
        bind="query-params",
    )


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
                help=f"For a table. The name `{ROW}` numbers its rows.",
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
