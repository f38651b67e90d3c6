"""What a figure or a protocol paragraph can be made of, as the section that a pin of it would be."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from plotly.graph_objects import Figure

from rollscope.comparisons import views as comparison_views
from rollscope.comparisons.results import Diff, Race, Skills
from rollscope.errors import UsageError
from rollscope.failures import views as failure_views
from rollscope.failures.results import Branches, Failures
from rollscope.hierarchy import views as hierarchy_views
from rollscope.hierarchy.results import Sweep
from rollscope.report.board_store import BoardStore, store_clip, view_content
from rollscope.report.document import Section, read_board
from rollscope.rewards import views as reward_views
from rollscope.rewards.results import RewardAudit
from rollscope.robustness import views as stress_views
from rollscope.robustness.results import Stress
from rollscope.rollouts import views as rollout_views
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.seeds import views as seed_views
from rollscope.seeds.results import Comparison
from rollscope.teams import views as team_views
from rollscope.teams.results import CrossPlay, TeamScores
from rollscope.training import views as training_views
from rollscope.training.results import Training
from rollscope.views.inline import InlinePlayer
from rollscope.views.source import clip
from rollscope.views.view import View
from rollscope.workspace.home import open_workspace

_LEADING_VIEWS: dict[type, Callable[[Any], list[View]]] = {
    Rollouts: lambda all_: [rollout_views.verdict(group) for group in all_.by_env().values()],
    Rollout: lambda one: views_of(Rollouts((one,))),
    Comparison: lambda one: [seed_views.verdict(one)],
    RewardAudit: lambda one: [reward_views.agreement_chart(one)],
    Sweep: lambda one: [hierarchy_views.scores_chart(one)],
    TeamScores: lambda one: [team_views.scores_verdict(one, task) for task in one.tasks],
    CrossPlay: lambda one: [team_views.matrix_verdict(one)],
    Stress: lambda one: [stress_views.verdict(one)],
    Failures: lambda one: [failure_views.verdict(one)],
    Branches: lambda one: [failure_views.branch_chart(one)],
    Diff: lambda one: [comparison_views.change_verdict(one)],
    Race: lambda one: [comparison_views.race_verdict(one)],
    Skills: lambda one: [comparison_views.skills_chart(one)],
    Training: lambda one: [training_views.verdict(one)],
}


def views_of(result: object) -> list[View]:
    """Those that carry its protocol: one for each env or task."""
    for kind, views in _LEADING_VIEWS.items():
        if isinstance(result, kind):
            if found := views(result):
                return found
            raise UsageError("No episode of this result has finished, so it has no protocol.")
    kinds = ", ".join(kind.__name__ for kind in _LEADING_VIEWS)
    raise UsageError(f"A {type(result).__name__} has no protocol of its own. Give one of: {kinds}.")


def drawn_view(drawn: object) -> View:
    if isinstance(drawn, Figure):
        return View(title="Chart", figure=drawn)
    if isinstance(drawn, InlinePlayer):
        return View(title="Film", clips=[clip("this episode", lambda: drawn)])
    raise UsageError(f"A {type(drawn).__name__} is not a chart or a film. Give its plot() or its watch().")


@contextmanager
def section_of(view: View, *, film: bool = True) -> Iterator[Section]:
    """Cleared of this machine's paths. A film's first clip is waited for, and lasts until the block ends."""
    view = replace(view, clips=view.clips[:1] if view.figure is None else ())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        store, workspace = BoardStore(Path(scratch)), open_workspace()
        board = store.create(view.title)
        pin = store.add_pin(board.id, view_content(view), [*workspace.catalog.folders(), workspace.root])
        if film and view.clips:
            store_clip(board.pin_folder(pin.id), 0, view.clips[0])
        yield read_board(store.get(board.id)).sections[0]
