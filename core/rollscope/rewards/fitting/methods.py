"""From episodes to a fitted reward, by any of the methods. This runs in a worker."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from rollscope.envs.factory import make_base_env
from rollscope.episode import Array
from rollscope.errors import MismatchError, UsageError
from rollscope.files import existing_path
from rollscope.formats.reward_files.fitted import FitRecord, FittedReward, Weights
from rollscope.formats.reward_files.noise_tables import DEMONSTRATIONS
from rollscope.learning.episode_sets import EpisodeSet, fingerprint
from rollscope.progress import Progress, no_progress
from rollscope.rewards.fitting import ranking
from rollscope.rewards.fitting.brex import fit_posterior
from rollscope.rewards.fitting.drex import noisy_rollouts
from rollscope.rewards.fitting.training_steps import gather_steps
from rollscope.rewards.fitting.trex import train_network
from rollscope.rewards.models.loading import mixing_problem, score_mask
from rollscope.rewards.models.reward import NetworkInputs, describe_shape
from rollscope.rewards.options import FitOptions
from rollscope.specs import EnvSpec

_NOISE_GAP = 0.3


def fit_episodes(
    sets: Sequence[EpisodeSet],
    options: FitOptions,
    env: EnvSpec | None = None,
    progress: Progress = no_progress,
) -> FittedReward:
    """`env` is needed only where the episodes come from files: for D-REX, and for the score mask."""
    env = next((one.env for one in sets if one.env), env)
    inputs, notes = _inputs(sets, options, env)
    options = options.completed(on_frames=inputs.on_frames)
    rng = np.random.default_rng(options.seed)
    sources = {Path(one.source).name: one.name for one in sets}
    if options.worst_share < 1:
        sets = _worst_of(sets, options)
    ranked, by_noise = sets, {}
    if options.method == "drex":
        if env is None:
            raise UsageError(
                "D-REX rolls out a clone, so it needs the env of the demonstrations. Give --env."
            )
        ranked, merits = noisy_rollouts(sets, env, inputs, options, rng, progress)
        gap = 0.0 if inputs.on_frames else _NOISE_GAP
        pairs = ranking.pairs_by_merit(merits, rng, gap=min(gap, np.ptp(options.noise_levels or ())))
        by_noise = {
            DEMONSTRATIONS: _known_returns(sets),
            **{level.name: _known_returns([level]) for level in ranked},
        }
    elif options.labels:
        pairs = ranking.pairs_by_labels(sets, existing_path(options.labels))
    else:
        pairs = ranking.pairs_by_merit(ranking.merits(sets, options.rank_by), rng)
    training, held_out = ranking.split_pairs(pairs, rng)

    history = _History(options, progress)
    posterior: Weights = {}
    diagnostics: dict[str, float] = {}
    with gather_steps(ranked, inputs.of, progress) as steps:
        nets = [
            train_network(steps, training, held_out, options, rng, partial(history.add, member))
            for member in range(options.members or 1)
        ]
        if options.method == "brex":
            weights, posterior, diagnostics = fit_posterior(
                nets[0].weights, steps, pairs, options, rng, progress
            )
            nets = [replace(nets[0], weights=weights)]
    record = FitRecord(
        method=options.method,
        env=env.id if env else None,
        observation_shape=list(inputs.observation_shape),
        action_size=inputs.action_size,
        one_hot_actions=inputs.one_hot_actions,
        masked_rows=[list(rows) for rows in inputs.masked_rows],
        options=asdict(replace(options, labels=options.labels and Path(options.labels).name)),
        sources=sources,
        demonstrations=[fingerprint(episode) for one in sets for episode in one.episodes],
        origins=[origin for one in sets for episode in one.episodes if (origin := one.origin(episode))],
        best_demonstration=max(_known_returns(sets), default=None),
        history=dict(history.curves),
        held_out_accuracy=float(np.mean([net.held_out_accuracy for net in nets])),
        returns_by_noise=by_noise,
        diagnostics=diagnostics,
        notes=[*notes, *filter(None, [mixing_problem(diagnostics)])],
    )
    return FittedReward(record=record, members=tuple(net.weights for net in nets), posterior=posterior)


class _History:
    """Passes progress on, with the members of an ensemble one after another, and keeps the metrics."""

    def __init__(self, options: FitOptions, progress: Progress) -> None:
        self._updates, self._members = options.updates or 1, options.members or 1
        self._progress = progress
        self.curves: dict[str, list[float]] = defaultdict(list)

    def add(self, member: int, update: int, metrics: dict[str, float]) -> None:
        done = member * self._updates + update
        if metrics:
            for name, value in {"update": done, **metrics}.items():
                self.curves[name].append(round(value, 5))
        self._progress(done, self._members * self._updates, **metrics)


def _inputs(
    sets: Sequence[EpisodeSet], options: FitOptions, env: EnvSpec | None
) -> tuple[NetworkInputs, tuple[str, ...]]:
    if not sets or not all(one.episodes for one in sets):
        raise UsageError("A source holds no finished episode. Roll it out first.")
    inputs = NetworkInputs(observation_shape=sets[0].observation_shape)
    for one in sets:
        if one.observation_shape != inputs.observation_shape or (one.env and env and one.env.id != env.id):
            first, other = (
                f"{s.name} has {describe_shape(s.observation_shape)}{f' of {s.env.id}' if s.env else ''}"
                for s in (sets[0], one)
            )
            raise MismatchError(f"{first}, but {other}. Fit a reward on one env at a time.")
    if inputs.on_frames:
        if options.with_actions:
            raise UsageError("A reward on frames reads no actions. Leave out --with-actions.")
        rows, notes = score_mask(env.id if env else None)
        return replace(inputs, masked_rows=rows), notes
    if options.with_actions:
        actions = np.concatenate([episode.actions for one in sets for episode in one.episodes])
        one_hot = actions.dtype.kind in "iu" and actions[0].size == 1
        size = _action_count(actions, env) if one_hot else actions[0].size
        inputs = replace(inputs, action_size=size, one_hot_actions=one_hot)
    return inputs, ()


def _action_count(actions: Array, env: EnvSpec | None) -> int:
    """The demonstrations may never take the last action."""
    seen = int(actions.max()) + 1
    if env is None:
        return seen
    with closing(make_base_env(env)) as made:
        return max(seen, int(getattr(made.action_space, "n", 0)))


def _worst_of(sets: Sequence[EpisodeSet], options: FitOptions) -> list[EpisodeSet]:
    merit = ranking.merits(sets, options.rank_by)
    cutoff = np.sort(merit)[math.ceil(len(merit) * options.worst_share - 1e-9) - 1]
    wanted = iter(merit <= cutoff)
    kept = [replace(one, episodes=[episode for episode in one.episodes if next(wanted)]) for one in sets]
    return [one for one in kept if one.episodes]


def _known_returns(sets: Sequence[EpisodeSet]) -> list[float]:
    return [float(value) for one in sets for value in one.true_returns if np.isfinite(value)]
