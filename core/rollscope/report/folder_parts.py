"""What a folder supports, part by part. Each part evaluates what is missing, and gives the same views
as the dashboard's pin buttons."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.comparisons import views as comparison_views
from rollscope.errors import UsageError
from rollscope.failures import views as failure_views
from rollscope.files import DEMO_FOLDER
from rollscope.formats.items import Item, checkpoint_order
from rollscope.formats.names import item_name
from rollscope.formats.teams.layout import TEAM
from rollscope.hierarchy import views as hierarchy_views
from rollscope.hierarchy.api import SWEEP_JOB, TRANSFER_JOB, compose
from rollscope.progress import Progress
from rollscope.rewards import views as reward_views
from rollscope.rewards.api.audits import audit_reward
from rollscope.rewards.api.offers import episode_groups, known_rewards, learned_groups
from rollscope.rewards.auditing.audit import same_task
from rollscope.rewards.results import reward_of
from rollscope.robustness import views as stress_views
from rollscope.robustness.api import stress_tests_of
from rollscope.robustness.results import Stress
from rollscope.rollout_options import ComputeOptions, EpisodeOptions
from rollscope.rollouts import views as rollout_views
from rollscope.rollouts.options import MetricOptions
from rollscope.rollouts.results import Rollouts
from rollscope.seeds import views as seed_views
from rollscope.seeds.api import compare, load_runs, start_evaluation
from rollscope.seeds.evaluation import CHOOSING_EPISODES, Evaluation, find_evaluation
from rollscope.seeds.options import EvaluationOptions
from rollscope.teams import views as team_views
from rollscope.teams.planning import best_of_each_run
from rollscope.views.view import View
from rollscope.workspace.jobs import recent_jobs

Part = Callable[[Progress], Iterator[View]]

_LEVELS = ("low", "high", "flat")
_CANDIDATES = 4
_AUDITED_CHECKPOINTS = 10
# Films are nearly all of a report's size and time.
_CLIPS, _FEWER_CLIPS, _LONG_EPISODE = 4, 2, 600


@dataclass
class FolderParts:
    """The parts of one folder's report."""

    folder: Path
    items: Sequence[Item]
    options: EpisodeOptions
    compute: ComputeOptions
    scoring: MetricOptions = field(default_factory=MetricOptions)
    failures: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """What the folder holds but cannot support, though nothing is wrong with it."""

    def parts(self) -> list[tuple[str, Part]]:
        """Each with the name under which its failure is reported."""
        broken = [item for item in self.items if item.problem and item.kind != "log"]
        self.failures += [f"{item_name(item)}: {item.problem}" for item in broken]
        parts: list[tuple[str, Part]] = [("The seed comparison", self._seeds)]
        for env, runs in self._runs_by_env().items():
            parts.append((f"The checkpoints of {env or 'an unknown env'}", partial(self._checkpoints, runs)))
        for test in stress_tests_of(self._usable("checkpoint")):
            parts.append(("A stress test", partial(_stress, test)))
        if looked_into := failure_views.stored_for(self._usable("checkpoint")):
            parts.append(("How they fail", lambda _: failure_views.overview(looked_into, _FEWER_CLIPS)))
        parts.append(("What changed", self._changes))
        for name, item in known_rewards(self._usable("reward")).items():
            if item in self.items:
                parts.append((f"The audit of {name}", partial(self._audit, item)))
        if self._usable("high"):
            parts.append(("The hierarchy matrix", self._hierarchy))
        elif self._usable("low"):
            self.skipped.append("The low levels have no high level here to be composed with.")
        if best_of_each_run(self.items):
            parts.append(("The teams", self._teams))
        return parts

    @property
    def _how(self) -> dict[str, Any]:
        """The keyword arguments that every feature's public function takes."""
        return {**vars(self.options), "workers": self.compute.workers, "cluster": self.compute.cluster}

    def _usable(self, kind: str) -> list[Item]:
        return [item for item in self.items if item.kind == kind and not item.problem and item.format != TEAM]

    def _runs_by_env(self) -> dict[str | None, list[list[Item]]]:
        """Each run's checkpoints in training order. The env with the most comes first."""
        checkpoints = self._usable("checkpoint")
        runs: dict[tuple[str | None, str], list[Item]] = defaultdict(list)
        for item in sorted(checkpoints, key=checkpoint_order(checkpoints)):
            # Files that share a folder but have no step are not one run's stages.
            is_stage = item.run is not None and (item.step is not None or item.details.get("role"))
            runs[item.env, item.run if is_stage and item.run else item.path].append(item)
        by_env = defaultdict(list)
        for (env, _), own in runs.items():
            by_env[env].append(own)
        return dict(sorted(by_env.items(), key=lambda entry: -sum(map(len, entry[1]))))

    def _seeds(self, progress: Progress) -> Iterator[View]:
        logs = load_runs([folder := self._folder_of_agents_logs()])
        self.failures += logs.problems
        if any(run.series for run in logs.runs):
            yield from seed_views.overview(compare(folder))
        elif any(len(runs) > 1 for runs in self._runs_by_env().values()):
            fresh = compare(self.folder, metric="evaluation_runs", **self._how, progress=progress)
            yield from seed_views.overview(fresh)

    def _folder_of_agents_logs(self) -> Path:
        """Levels and teams have parts of their own, so their logs are left out where they lie apart."""
        others = {item.run for item in self.items if item.kind in _LEVELS or item.format == TEAM} - {None}
        logs = [
            Path(item.path).parent
            for item in self.items
            if item.kind == "log" and others.isdisjoint([item.path, *map(str, Path(item.path).parents)])
        ]
        shared = Path(os.path.commonpath(logs)) if others and logs else self.folder
        return shared if shared.is_relative_to(self.folder) else self.folder

    def _checkpoints(self, runs: Sequence[Sequence[Item]], progress: Progress) -> Iterator[View]:
        """Each run's best checkpoint, chosen on one set of episodes and scored on another."""
        candidates = [_spread(own, _CANDIDATES) for own in runs]
        plan = EvaluationOptions(checkpoint="best", episodes=self.options.episodes, seed=self.options.seed)
        plan = plan.scored_by(self.scoring.metric, self.scoring.lower_is_better)
        job = start_evaluation(candidates, plan, self.compute)
        job.wait(progress)
        found = [one for own in candidates if (one := find_evaluation(own, plan)) is not None]
        self.failures += [f"{one.reported.name}: {one.reported.error}" for one in found if one.reported.error]
        rollouts = Rollouts(tuple(one.reported for one in found))
        try:
            rollouts = rollouts.scored_by(self.scoring.metric, self.scoring.lower_is_better)
        except UsageError as error:
            self.skipped.append(f"The checkpoints of {rollouts[0].env} are scored by return. {error}")
        for group in rollouts.by_env().values():
            most = _FEWER_CLIPS if np.mean(group.best().lengths) > _LONG_EPISODE else _CLIPS
            yield from _with_note(rollout_views.overview(group, most), _how_chosen(found))

    def _changes(self, _progress: Progress) -> Iterator[View]:
        return _with_few_clips(list(comparison_views.overview_of_folder(self.folder)), 1)

    def _audit(self, item: Item, progress: Progress) -> Iterator[View]:
        reward = reward_of(item.path)
        groups = learned_groups(reward, episode_groups(self.items))
        learned_from = [source for group in groups for source in group.sources]
        if not (sources := learned_from or self._sources_in(reward.env)):
            self.skipped.append(
                f"{reward.label} was not audited: there is no checkpoint or demonstration of "
                f"{reward.env or 'its env'} here to score."
            )
            return
        audit = audit_reward(reward, *sources, rollout=self._how, progress=progress)
        self.failures += [f"The audit of {reward.label}: {error}" for error in audit.errors]
        yield from _with_few_clips(reward_views.overview(audit), _FEWER_CLIPS)

    def _sources_in(self, env: str | None) -> list[Any]:
        """Policies of all levels of skill, since a ranking of equals says little."""

        def fitting(kind: str) -> list[Item]:
            return [item for item in self._usable(kind) if env and item.env and same_task(item.env, env)]

        checkpoints = sorted(fitting("checkpoint"), key=lambda item: item.step or 0)
        chosen = _spread(checkpoints, _AUDITED_CHECKPOINTS) or fitting("demonstrations")
        return [*(Path(item.path) for item in chosen), *(["random"] if checkpoints else [])]

    def _hierarchy(self, progress: Progress) -> Iterator[View]:
        if self.folder in (DEMO_FOLDER, DEMO_FOLDER / "hierarchy"):
            # The demo brings these, so its report needs no MuJoCo to score the Ant.
            jobs = [job for job in recent_jobs(SWEEP_JOB, TRANSFER_JOB, limit=-1) if job.from_demo]
            sweeps = [SWEEP_JOB.read(job) for job in jobs]
        else:
            lows = [self.folder] if self._usable("low") else []
            sweeps = [compose(lows, self.folder, **self._how, progress=progress)]
        for sweep in sweeps:
            self.failures += [cell.error for cell in sweep.cells if cell.error]
            most = _FEWER_CLIPS if sweep.compares_methods else _CLIPS
            yield from _with_few_clips(hierarchy_views.overview(sweep), most)

    def _teams(self, progress: Progress) -> Iterator[View]:
        views = team_views.overview_of_folder(self.folder, **self._how, progress=progress)
        # Each task's chart plays its best team already.
        yield from _with_few_clips([one for one in views if one.figure is not None], 1)


def _stress(test: Stress, _progress: Progress) -> Iterator[View]:
    """A sweep takes long, so a report shows those that have been run and starts none."""
    yield from stress_views.overview(test, _FEWER_CLIPS)


def _spread(items: Sequence[Item], most: int) -> list[Item]:
    """Evenly spaced, ending with the last, and the run's own `best_model` besides."""
    stages = [item for item in items if item.details.get("role") != "best"]
    places = dict.fromkeys(np.ceil(np.arange(1, most + 1) * len(stages) / most).astype(int) - 1)
    best = [item for item in items if item not in stages][:1]
    return [*(stages[place] for place in places if stages), *best]


def _how_chosen(found: Sequence[Evaluation]) -> str:
    most = max(one.candidates for one in found)
    if most == 1:
        return ""
    return (
        f"Each run's checkpoint is the best of up to {most} spread over its training, chosen on "
        f"{CHOOSING_EPISODES} other episodes so that luck does not raise its score."
    )


def _with_note(views: Sequence[View], note: str) -> Iterator[View]:
    for view in views:
        notes = [*filter(None, [note]), *view.provenance.notes]
        yield replace(view, provenance=replace(view.provenance, notes=notes))


def _with_few_clips(views: Sequence[View], most: int) -> Iterator[View]:
    return (replace(view, clips=view.clips[:most]) for view in views)
