"""From episodes to a ranking, an array of (worse, better) index pairs, and on to a fitted reward."""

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
from rollscope.formats.reward_files.preferences import read_preferences
from rollscope.formats.reward_files.rex_text import DEMONSTRATIONS
from rollscope.learning.episode_sets import EpisodeSet, fingerprint
from rollscope.progress import Progress, no_progress
from rollscope.rewards.fitting.brex import fit_posterior
from rollscope.rewards.fitting.drex import noisy_rollouts
from rollscope.rewards.fitting.training_steps import gather_steps
from rollscope.rewards.fitting.trex import train_network
from rollscope.rewards.models.loading import mixing_problem, score_mask
from rollscope.rewards.models.reward import NetworkInputs, describe_shape
from rollscope.rewards.options import FitOptions, Ranking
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
            raise UsageError("D-REX rolls out a clone, so it needs the demonstrations' env. Give --env.")
        ranked, merits = noisy_rollouts(sets, env, inputs, options, rng, progress)
        gap = 0.0 if inputs.on_frames else _NOISE_GAP
        pairs = pairs_by_merit(merits, rng, gap=min(gap, np.ptp(options.noise_levels or ())))
        by_noise = {DEMONSTRATIONS: _known_returns(sets)} | {
            one.name: _known_returns([one]) for one in ranked
        }
    elif options.labels:
        pairs = pairs_by_labels(sets, existing_path(options.labels))
    else:
        pairs = pairs_by_merit(merits_of(sets, options.rank_by), rng)
    training, held_out = split_pairs(pairs, rng)

    history = _History(options, progress)
    posterior: Weights = {}
    diagnostics: dict[str, float] = {}
    with gather_steps(ranked, inputs.of, progress) as steps:
        nets = [
            train_network(steps, training, held_out, options, rng, partial(history.add, member))
            for member in range(options.members or 1)
        ]
        if options.method == "brex":
            (net,) = nets
            weights, posterior, diagnostics = fit_posterior(net.weights, steps, pairs, options, rng, progress)
            nets = [replace(net, weights=weights)]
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
    merit = merits_of(sets, options.rank_by)
    cutoff = np.sort(merit)[math.ceil(len(merit) * options.worst_share - 1e-9) - 1]
    wanted = iter(merit <= cutoff)
    kept = [replace(one, episodes=[episode for episode in one.episodes if next(wanted)]) for one in sets]
    return [one for one in kept if one.episodes]


def _known_returns(sets: Sequence[EpisodeSet]) -> list[float]:
    return [float(value) for one in sets for value in one.true_returns if np.isfinite(value)]


MIN_EPISODES = 3
_MOST_PAIRS = 2_000_000
_HELD_OUT_SHARE = 0.2
_FEWEST_TO_HOLD_OUT_EPISODES = 20


def merits_of(sets: Sequence[EpisodeSet], rank_by: Ranking) -> Array:
    """A number for each episode, higher for better."""
    columns = []
    for one in sets:
        if rank_by == "step" and one.step is None:
            raise UsageError(
                f"{one.name} has no training step to rank it by. Leave it out, or rank by return."
            )
        if rank_by == "return" and np.isnan(one.true_returns).any():
            raise UsageError(
                f"{one.name} has no true rewards to rank it by. Rank by step or labels, or use D-REX."
            )
        columns.append(one.true_returns if rank_by == "return" else np.full(len(one.episodes), one.step))
    return np.concatenate(columns).astype(np.float64)


def pairs_by_merit(merit: Array, rng: np.random.Generator, *, gap: float = 0.0) -> Array:
    """Every pair whose merits differ, by at least `gap`; a random two million where there are more.
    Tied episodes make no pair."""
    _check_enough(count := len(merit))
    most = 2 * _MOST_PAIRS
    flat = np.arange(count**2) if count**2 <= most else rng.integers(count**2, size=most)
    worse, better = np.divmod(flat, count)
    difference = merit[better] - merit[worse]
    pairs = np.column_stack([worse, better])[(difference > 0) & (difference >= gap - 1e-9)]
    if not len(pairs):
        raise UsageError(
            f"All {count} episodes are tied, at {merit[0]:g}, so there is no ranking to learn from. "
            "Add episodes of better and worse policies, or use D-REX, which ranks by injected noise."
        )
    return pairs


def pairs_by_labels(sets: Sequence[EpisodeSet], path: Path) -> Array:
    """A label names a checkpoint by its step or a source by its name, which stands for all of its
    episodes, or one episode as `name#index`."""
    named: dict[str, list[int]] = {}
    first = 0
    for episodes in sets:
        names = {episodes.name, episodes.source, Path(episodes.source).stem}
        if episodes.step is not None:
            names.add(str(episodes.step))
        for name in set(map(_plain, names)):
            for index in range(len(episodes.episodes)):
                named.setdefault(name, []).append(first + index)
                named.setdefault(f"{name}#{index}", []).append(first + index)
        first += len(episodes.episodes)
    _check_enough(first)
    preferences = [(_plain(worse), _plain(better)) for worse, better in read_preferences(path)]
    if missing := sorted({name for pair in preferences for name in pair} - named.keys()):
        offered = ", ".join(str(one.name if one.step is None else one.step) for one in sets[:12])
        raise MismatchError(
            f"{path} names {', '.join(missing[:12])}, which no source matches. The sources are {offered}. "
            "Add the missing rollouts, or delete those rows."
        )
    pairs = [(a, b) for worse, better in preferences for a in named[worse] for b in named[better] if a != b]
    if not pairs:
        raise UsageError(f"{path} compares each episode only with itself. Label pairs of different episodes.")
    return np.array(pairs)


def split_pairs(pairs: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Training and held-out pairs. With enough episodes, each held-out pair has an episode that
    training never sees; with few, whole pairs are held out instead."""
    episodes = np.unique(pairs)
    if len(episodes) >= _FEWEST_TO_HOLD_OUT_EPISODES:
        unseen = rng.choice(episodes, round(len(episodes) * _HELD_OUT_SHARE / 2), replace=False)
        held = np.isin(pairs, unseen).any(axis=1)
        if not held.all():
            return pairs[~held], pairs[held]
    distinct, group = np.unique(np.sort(pairs, axis=1), axis=0, return_inverse=True)
    if len(distinct) < 2:
        raise UsageError("There is only one preference, so none can be held out. Add more.")
    chosen = rng.permutation(len(distinct))[: max(1, round(len(distinct) * _HELD_OUT_SHARE))]
    held = np.isin(group.ravel(), chosen)
    return pairs[~held], pairs[held]


def _check_enough(count: int) -> None:
    if count < MIN_EPISODES:
        raise UsageError(f"A ranking needs at least {MIN_EPISODES} episodes, not {count}. Add more.")


def _plain(name: str) -> str:
    """`00200` and `200` are one checkpoint: a spreadsheet drops the zeros."""
    whole, mark, index = name.strip().partition("#")
    return (str(int(whole)) if whole.isdecimal() else whole) + mark + index
