"""Tries the readings of bare weights against each other, on seeds that no rollout reports."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import reduce

import numpy as np
from gymnasium import spaces

from rollscope.engine.policy_loaders import load_policy
from rollscope.engine.readings.critic_fit import fits_clearly_better, misfit, with_critics
from rollscope.engine.readings.verdict import Entry, Judge, Settled
from rollscope.engine.running import run_episodes
from rollscope.envs.catalog import find_registration
from rollscope.envs.factory import view_of
from rollscope.episode import Array, Episode
from rollscope.errors import EpisodeError
from rollscope.formats.checkpoints.bare.conventions import Odds
from rollscope.formats.checkpoints.bare.critics import possible_critics
from rollscope.formats.checkpoints.bare.weights import BareWeights, Options
from rollscope.formats.logs.scores import LoggedLevel
from rollscope.policies.reading import Reading, Scaler
from rollscope.specs import PolicySpec, RolloutSpec

FIRST_SEED = 2**31
"""One above the largest that a rollout can ask for."""
_ROUNDS, _ROUNDS_ON_ARRAYS, _ROUNDS_ON_IMAGES = (4, 12), (20, 200), (3,)
"""Episodes so far. Only readings whose rank is still unclear play the later rounds."""
_MOST_STEPS, _MOST_STEPS_ON_IMAGES = 2000, 500
_GOALS = {"Pendulum": -200.0, "Walker2d": 3000.0, "Humanoid": 5000.0}
"""For envs that register no reward threshold."""
_SAME_GOAL = {"continuous", "is_slippery", "hardcore"}
"""Arguments under which an env's threshold still holds."""


@dataclass(frozen=True, kw_only=True)
class Score:
    reading: str
    returns: Sequence[float]
    """From the trial's seeds, in their order. Readings of unclear rank played more of them."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    reading: str | None
    """None if the trial leaves it open."""
    settled: Settled | None = None
    scores: tuple[Score, ...] = ()
    """The likeliest first."""
    logged: LoggedLevel | None = None
    normalised_score: float | None = None
    """Set if observations seem to have been normalised: the score with statistics estimated from play."""


def shared_means(scores: Sequence[Score]) -> dict[str, float]:
    """By reading, on the seeds that all of these played."""
    count = min(len(score.returns) for score in scores)
    return {score.reading: float(np.mean(score.returns[:count])) for score in scores}


def with_reading(policy: PolicySpec, reading: Reading) -> PolicySpec:
    return replace(policy, options={**policy.options, "reading": reading.parts()})


class Trial:
    def __init__(self, weights: BareWeights, spec: RolloutSpec, parts: Sequence[Options]) -> None:
        self._weights, self._parts = weights, parts
        on_images = weights.network.sees_images(weights.shapes)
        is_tabular = isinstance(view_of(spec.env).observations, spaces.Discrete)
        on_arrays = is_tabular or spec.code.get("simulator") == "arrays"
        self._rounds = _ROUNDS_ON_IMAGES if on_images else _ROUNDS_ON_ARRAYS if on_arrays else _ROUNDS
        self._spec = replace(
            spec, max_steps=min(spec.max_steps, _MOST_STEPS_ON_IMAGES if on_images else _MOST_STEPS)
        )
        self._is_whole = self._spec == spec and not spec.env.kwargs.keys() - _SAME_GOAL
        self._entries: dict[Reading, Entry] = {}
        self._tried: set[Reading] = set()
        self._behaviours: set[bytes] = set()
        self._seen: dict[Reading, list[Array]] = {}

    def run(self, logged: LoggedLevel | None, *, may_be_normalised: bool) -> Outcome:
        random = self._play(PolicySpec(kind="random"), range(self._rounds[0]))
        judge = Judge(random=_returns(random), goal=self._goal(), logged=logged if self._is_whole else None)
        candidates = self._candidates()
        self._enter(one for one in candidates if one[1] <= Odds.COMMON)
        if self._rounds is _ROUNDS_ON_ARRAYS:
            self._enter(one for one in candidates if one[1] <= Odds.RARE)
        # Where episodes are dear, rare values come in one part at a time, around whichever reading leads.
        centres = [candidates[0][0]]
        for centre in centres:
            limit = Odds.RARE if judge.is_trained(self._leader()) else Odds.REMOTE
            self._enter(one for one in candidates if one[1] <= limit and self._changes(one[0], centre) == 1)
            leader, before = self._leader(), self._entries.get(centre)
            if leader.reading not in centres and (before is None or judge.beats(leader, before)):
                centres.append(leader.reading)
        for total in self._rounds[1:]:
            self._extend(judge, total)

        entries, untrained = self._ranked(), self._weights.marks.untrained
        entries = [replace(one, odds=Odds.REMOTE) if self._is_refuted(one) else one for one in entries]
        code, on_images = self._weights.code, self._rounds is _ROUNDS_ON_IMAGES
        described = code.is_plain and code.reading.activation is not None and not on_images
        decision = judge.decide(
            entries, untrained=untrained, well_founded=self._is_well_founded(), described=described
        )
        # Only good play shows that a hand-written network was trained on frames like these.
        is_known = self._weights.trainer or untrained or judge.has_learned(entries[0])
        if (
            on_images
            and is_known
            and entries[0].odds == Odds.EXPECTED
            and all(one.mean <= entries[0].mean or judge.agree(one, entries[0]) for one in entries)
        ):
            decision = entries[0], "expected"
        elif decision and decision[0].odds == Odds.REMOTE:
            decision = None
        elif len(candidates) == 1:
            decision = entries[0], "only"
        scores = [Score(reading=one.reading.name, returns=one.returns.tolist()) for one in entries]
        outcome = Outcome(
            reading=decision[0].reading.name if decision else None,
            settled=decision[1] if decision else None,
            scores=tuple(scores),
            logged=judge.logged,
        )
        if not may_be_normalised or untrained or outcome.settled == "log":
            return outcome
        best = decision[0] if decision else self._leader()
        if (judge.progress(best) or 0) < 0.95 or self._weights.usually_normalised:
            probe = self._with_estimated_statistics(decision[0] if decision else entries[0], random)
            is_ahead = judge.overwhelms if described else judge.beats
            is_better = probe is not None and is_ahead(probe, best) and judge.has_learned(probe)
            if probe is not None and (
                is_better or (self._weights.usually_normalised and not judge.is_trained(best))
            ):
                return replace(outcome, reading=None, settled=None, normalised_score=probe.mean)
        return outcome

    def _candidates(self) -> list[tuple[Reading, Odds]]:
        """The likeliest first. A reading is as unlikely as its unlikeliest part."""
        products = sorted(
            itertools.product(*(options.items() for options in self._parts)),
            key=lambda picks: (max((odds for _, odds in picks), default=0), sum(odds for _, odds in picks)),
        )
        return [
            (
                reduce(Reading.updated, (part for part, _ in picks), Reading()),
                max((odds for _, odds in picks), default=Odds.EXPECTED),
            )
            for picks in products
        ]

    def _is_well_founded(self) -> bool:
        weights = self._weights
        is_known = bool(weights.trainer) or weights.is_ppo_pytorch(view_of(self._spec.env).actions)
        has_known_head = len(self._parts) == 1 or weights.is_off_policy
        return is_known or (has_known_head and weights.marks.is_surely_rectified)

    def _is_refuted(self, entry: Entry) -> bool:
        """No score shows that an actor had the env's whole force, but its critic has learned that."""
        is_open = entry.is_underpowered and entry.odds != Odds.REMOTE and len(self._entries) > 1
        if not is_open or self._spec.policy.kind != "state-dict":
            return False
        paths, ways = possible_critics(self._weights, entry.reading)
        if not ways:
            return False

        def misfit_of(reading: Reading) -> float:
            policy, seeds = with_reading(self._spec.policy, reading), range(FIRST_SEED, FIRST_SEED + 12)
            critics = (replace(ways[0], sees_outputs=is_so) for is_so in (False, True))
            specs = (replace(self._spec, policy=with_critics(policy, paths, one)) for one in critics)
            return min(misfit(spec, seeds) for spec in specs)

        return fits_clearly_better(
            misfit_of(replace(entry.reading, action_scale="bounds")), misfit_of(entry.reading)
        )

    def _is_underpowered(self, reading: Reading) -> bool:
        actions = view_of(self._spec.env).actions
        is_wide = isinstance(actions, spaces.Box) and bool((actions.high > 1).any())
        return is_wide and (reading.squash, reading.action_scale) == ("tanh", "unscaled")

    def _changes(self, reading: Reading, base: Reading) -> int:
        names = [{name for option in options for name in option.parts()} for options in self._parts]
        return sum(any(getattr(reading, name) != getattr(base, name) for name in own) for own in names)

    def _enter(self, candidates: Iterable[tuple[Reading, Odds]]) -> None:
        for reading, odds in candidates:
            if reading in self._tried:
                continue
            self._tried.add(reading)
            try:
                episodes = self._play(with_reading(self._spec.policy, reading), range(self._rounds[0]))
            except EpisodeError:
                if not self._entries:
                    raise
                continue
            # A reading that gives the very same actions as a likelier one adds nothing.
            behaviour = hashlib.sha256(b"".join(one.actions.round(5).tobytes() for one in episodes)).digest()
            if behaviour not in self._behaviours:
                self._behaviours.add(behaviour)
                self._entries[reading] = Entry(
                    reading=reading,
                    odds=odds,
                    returns=_returns(episodes),
                    is_underpowered=self._is_underpowered(reading),
                )
                self._seen[reading] = _observations(episodes)

    def _extend(self, judge: Judge, total: int) -> None:
        first, leader = self._ranked()[0], self._leader()
        unclear = [
            one
            for one in self._ranked()
            # An unlikely reading that trails cannot change the verdict.
            if (
                judge.gain(one) > 2 * judge.gain(first) and judge.has_learned(one)
                if one.odds == Odds.REMOTE
                else one.odds <= Odds.COMMON or one.is_underpowered or one.mean > first.mean
            )
            and not (judge.is_clear(one, first) and judge.is_clear(one, leader))
        ]
        if not unclear:
            return
        for reading in dict.fromkeys(one.reading for one in (first, leader, *unclear)):
            entry = self._entries[reading]
            more = self._play(with_reading(self._spec.policy, reading), range(len(entry.returns), total))
            self._entries[reading] = replace(entry, returns=np.append(entry.returns, _returns(more)))

    def _with_estimated_statistics(self, entry: Entry, random: Sequence[Episode]) -> Entry | None:
        """Observations scaled by their own running moments, as a wrapper would have during training."""
        seen = _observations(random) + self._seen[entry.reading]
        if (
            not seen
            or self._spec.env.wrappers
            or seen[0].shape[1:] != self._weights.shapes[self._weights.network.to_actions[0].weight][1:]
        ):
            return None
        reading = replace(entry.reading, scaler="scaled", obs_clip=10.0, obs_epsilon=1e-8)
        probes = []
        for _ in range(2):
            table = np.concatenate(seen).astype(float)
            scaler = Scaler(centre=table.mean(axis=0).tolist(), variance=table.var(axis=0).tolist())
            policy = replace(
                self._spec.policy, options={**self._spec.policy.options, "scaler": asdict(scaler)}
            )
            try:
                episodes = self._play(with_reading(policy, reading), range(self._rounds[0]))
            except EpisodeError:
                break
            probes.append(replace(entry, returns=_returns(episodes)))
            seen = seen[: len(random)] + _observations(episodes)
        return max(probes, key=lambda one: one.mean, default=None)

    def _ranked(self) -> list[Entry]:
        return sorted(self._entries.values(), key=lambda one: one.odds)

    def _leader(self) -> Entry:
        return max(self._entries.values(), key=lambda one: one.mean)

    def _play(self, policy: PolicySpec, places: range) -> list[Episode]:
        spec = replace(self._spec, policy=policy)
        player = load_policy(spec)
        vars(player)["batch_size"] = len(places)  # No padding is computed.
        return run_episodes(player, spec, [FIRST_SEED + place for place in places])

    def _goal(self) -> float | None:
        if not self._is_whole:
            return None
        registration = find_registration(self._spec.env.id)
        threshold = registration.reward_threshold
        return _GOALS.get(registration.name) if threshold is None else float(threshold)


def _observations(episodes: Sequence[Episode]) -> list[Array]:
    return [episode.observations for episode in episodes if episode.observations is not None]


def _returns(episodes: Sequence[Episode]) -> Array:
    return np.array([episode.true_return for episode in episodes], dtype=float)
