"""Single runs on the Seeds page: the table that corrects their names, and the dialog that plays one."""

import streamlit as st

from rollscope.api.seeds.comparison import Comparison
from rollscope.api.seeds.evaluation import EvaluationPlan, checkpoints_of, find_evaluation, start_evaluation
from rollscope.api.seeds.run_sets import correct_run
from rollscope.api.watching import episode_track
from rollscope.figures.numbers import number_text
from rollscope.files import short_path
from rollscope.formats.logs.names import spoken
from rollscope.formats.names import printable
from rollscope.formats.scan import natural_order
from rollscope.stats.comparison.scoring import ScoredRun
from rollscope.ui.player import show_player
from rollscope.ui.text import errors_shown, plain, show_error, show_notes
from rollscope.workspace.home import open_workspace

_OPEN = "run"
_PREVIEW = EvaluationPlan(episodes=5)


def show_runs_table(comparison: Comparison) -> None:
    # By path, so that a row stays where it is when its name is corrected.
    runs = sorted(comparison.analysis.runs, key=lambda run: natural_order(run.log.id))
    rows = [
        {
            "Run": printable(short_path(run.log.id)),
            "algorithm": printable(run.log.algorithm or ""),
            "task": printable(run.log.task or ""),
            "seed": "" if run.log.seed is None else str(run.log.seed),
            "Score": run.score,
            "Guessed": ", ".join(sorted(run.log.guessed)),
            "Notes": printable(" ".join(_remarks(run))),
        }
        for run in runs
    ]
    key = f"seeds.runs.{st.session_state.get('seeds.edits', 0)}"
    st.data_editor(
        rows,
        key=key,
        on_change=keep_edits,
        args=(key, [run.log.id for run in runs]),
        disabled=["Run", "Score", "Guessed", "Notes"],
        column_config={
            **{name: name.title() for name in ("algorithm", "task", "seed")},
            "Score": st.column_config.NumberColumn(format="%.4g", width=70),
            "Run": st.column_config.TextColumn(width=260),
            "Notes": st.column_config.TextColumn(width="large"),
        },
        placeholder="",
        height=min(480, 38 + 35 * len(rows)),
    )
    st.caption(
        "Double-click an algorithm, task or seed to correct it, or empty it to undo. Corrections are kept."
    )


def keep_edits(key: str, run_ids: list[str]) -> None:
    with errors_shown():
        for row, names in st.session_state[key]["edited_rows"].items():
            correct_run(run_ids[int(row)], **names)
    st.session_state["seeds.edits"] = st.session_state.get("seeds.edits", 0) + 1


def _remarks(run: ScoredRun) -> list[str]:
    corrected = f"You corrected its {' and '.join(sorted(run.log.corrected))}." if run.log.corrected else ""
    return list(filter(None, [run.left_out and f"Left out ({run.left_out}).", corrected, *run.log.notes]))


def open_run(comparison: Comparison, place: int) -> None:
    if place < len(comparison.analysis.runs):
        st.query_params[_OPEN] = _address(comparison.analysis.runs[place])


def show_open_run(comparison: Comparison) -> None:
    wanted = st.query_params.get(_OPEN)
    run = wanted and next((run for run in comparison.analysis.runs if _address(run) == wanted), None)
    if run:
        seed = "" if run.log.seed is None else f", seed {run.log.seed}"
        title = plain(f"{spoken(run.name)} on {run.arena}{seed}")
        st.dialog(title, width="large", on_dismiss=_close)(_show_run)(comparison, run)


def _address(run: ScoredRun) -> str:
    return printable(short_path(run.log.id))


def _close() -> None:
    st.query_params.pop(_OPEN, None)
    st.session_state.pop("seeds.preview", None)


def _show_run(comparison: Comparison, run: ScoredRun) -> None:
    facts, film = st.columns([2, 3], gap="medium")
    with facts:
        st.metric("Score", "left out" if run.score is None else number_text(run.score))
        st.caption(plain(f"{short_path(run.log.path)}\nRead from: {run.log.format.replace('+', ', ')}"))
        show_notes(_remarks(run))
        if run.log.config:
            settings = [{"Setting": key, "Value": str(value)} for key, value in run.log.config.items()]
            st.dataframe(settings, height=min(320, 38 + 35 * len(settings)))
    with film, errors_shown():
        _play(comparison, run)


def _play(comparison: Comparison, run: ScoredRun) -> None:
    """The page's job panel redraws the dialog when the episodes are ready."""
    checkpoints = checkpoints_of(run.log)
    if not checkpoints:
        st.info("This run has no checkpoint to play.")
        return
    found = comparison.evaluations.get(run.log.id) or find_evaluation(checkpoints, _PREVIEW)
    if found is None:
        if st.session_state.get("seeds.preview", (None,))[0] != run.log.id:
            st.session_state["seeds.preview"] = (run.log.id, start_evaluation([checkpoints], _PREVIEW))
            st.rerun()
        job = open_workspace().jobs.get(st.session_state["seeds.preview"][1])
        if job.state in ("running", "done"):
            st.info("Rolling out its final checkpoint…", icon="spinner")
        else:
            show_error(job.error or "The rollout was stopped. Close this, and click the seed again.")
    elif found.reported.error:
        show_error(found.reported.error)
    else:
        rollout = found.reported
        show_player([episode_track(rollout, rollout.seed_of("median"))], "seeds.player")
        show_notes([f"The median of {len(rollout.returns)} fresh episodes.", *rollout.notes])
