"""Decides which statistics a checkpoint runs with. Where its own are not to be had, it asks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rollscope.errors import FormatError
from rollscope.files import existing_path
from rollscope.formats.checkpoints.configs import literal_mapping
from rollscope.formats.checkpoints.runs import Run
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.checkpoints.statistics import Statistics, read_statistics
from rollscope.formats.checkpoints.statistics_search import Candidate, find_statistics
from rollscope.formats.checkpoints.traces import Parts
from rollscope.formats.checkpoints.wrapper_signs import changed_observations, missed_vec_normalize
from rollscope.formats.items import Item
from rollscope.formats.plan import Alternative, QuestionError, StatisticsState
from rollscope.policies.normalised import Moments
from rollscope.rollout_options import Overrides
from rollscope.specs import EnvSpec

_MOST_OFFERED = 3
# Statistics count each env's first observation too, so they run a little ahead of the step count.
_SAME_MOMENT = 0.001
_NEAR_IN_TRAINING = 1.25
"""Running moments have moved little while their count has grown by less than this factor."""
_SAME_OBSERVATION = 0.02
"""In standard deviations. A callback saves statistics one step after the last observation was scaled."""


@dataclass(frozen=True, kw_only=True)
class Normalisation:
    state: StatisticsState
    path: Path | None = None
    statistics: Statistics | None = None
    notes: tuple[str, ...] = ()
    alternatives: tuple[Alternative, ...] = ()


class DistantStatisticsError(QuestionError):
    """The run's statistics are from another time in training. The first answer runs with them."""


def choose_normalisation(
    item: Item, run: Run, agent: SavedAgent, overrides: Overrides, training_envs: Sequence[EnvSpec]
) -> Normalisation:
    """`training_envs` are those that it may have been trained on.

    Raises:
        QuestionError: if it needs statistics, or may, and none that were found are known to be its own.
    """
    return _Chooser(item, run, agent, overrides, training_envs).choose()


class _Chooser:
    def __init__(
        self, item: Item, run: Run, agent: SavedAgent, overrides: Overrides, training_envs: Sequence[EnvSpec]
    ) -> None:
        self._item, self._run, self._agent, self._overrides = item, run, agent, overrides
        self._training_envs = training_envs
        self._configured = _configured(run)
        self._found = [found for found in find_statistics(item, run) if not _is_something_else(found)]
        if agent.holds_statistics:
            self._found.insert(0, Candidate(Path(item.path), is_own=True, is_same_run=True, step=None))
        self._others = tuple(
            Alternative(
                label=f"With the statistics in {found.path.name}",
                overrides=replace(overrides, statistics=str(found.path)),
            )
            for found in self._found[:_MOST_OFFERED]
        )
        self._raw = Alternative(label="On raw observations", overrides=replace(overrides, statistics="none"))

    def choose(self) -> Normalisation:
        if self._overrides.statistics not in (None, "none"):
            return self._as_asked(existing_path(str(self._overrides.statistics)))
        need = self._need()
        is_raw = need is None and self._is_raw()
        if self._overrides.statistics == "none":
            if need or (self._found and not is_raw):
                note = "Observations were left unnormalised, as asked."
                return Normalisation(state="missing", notes=(note,), alternatives=self._others[:1])
            return Normalisation(state="unused", alternatives=self._others[:1])
        scales_rewards = self._agent.normalised or self._run.config.get("normalize")
        if not self._found or (is_raw and not scales_rewards):
            return self._without_statistics(need, is_raw)
        return self._from_files(need, is_raw)

    def _need(self) -> str | None:
        """The evidence that it was not trained on raw observations, as a clause."""
        agent = self._agent
        if self._configured is not None:
            return "its config.yml says so" if self._configured else None
        if agent.normalised and not missed_vec_normalize(agent, self._training_envs):
            if agent.traces:
                return "its zip shows that it ran under VecNormalize"
            return "the script that writes such weights normalises them"
        return None if self._run.is_recorded else changed_observations(agent, self._training_envs)

    def _is_raw(self) -> bool:
        """With no evidence of normalisation: whether there is some against it."""
        agent, space = self._agent, self._agent.observation_space
        if (
            self._configured is False
            or agent.normalised is False
            or missed_vec_normalize(agent, self._training_envs)
        ):
            return True
        is_scalable = not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
        sees_images = space is not None and len(space.shape or ()) == 3
        return not self._found and (self._run.is_recorded or not is_scalable or sees_images)

    def _as_asked(self, path: Path) -> Normalisation:
        is_own = any(found.is_own and found.path == path for found in self._found)
        return Normalisation(
            state="matched" if is_own else "borrowed",
            path=path,
            statistics=read_statistics(path, self._agent.goal_keys),
            notes=(f"Observations were normalised with {path.name}, as asked.",),
            alternatives=(self._raw,),
        )

    def _without_statistics(self, need: str | None, is_raw: bool) -> Normalisation:
        if need:
            raise self._question(
                f"was trained on normalised or rescaled observations: {need}. Its statistics were not found, "
                "and without them its score would be wrong."
            )
        if is_raw:
            return Normalisation(state="unused", alternatives=() if self._run.config else self._others[:1])
        if self._agent.hides_normalisation:
            raise self._question(
                "does not record whether observations were normalised, and no statistics "
                "were found. If they were, its score on raw ones would be wrong."
            )
        was_checked = self._agent.traces is not None and bool(self._agent.traces.last_seen)
        return Normalisation(state="unused" if was_checked or self._run.arguments else "unknown")

    def _from_files(self, need: str | None, is_raw: bool) -> Normalisation:
        best = self._found[0]
        statistics = read_statistics(best.path, self._agent.goal_keys)
        if statistics.observations is None and (best.is_own or is_raw or self._agent.normalised or not need):
            return Normalisation(state="unused", path=best.path, statistics=statistics)
        if is_raw:
            return Normalisation(state="unused")
        chosen = Normalisation(
            state="matched", path=best.path, statistics=statistics, alternatives=(self._raw,)
        )
        if need and statistics.is_of_vec_env and self._was_scaled_in_the_env():
            raise self._question(
                f"had its observations changed by a wrapper inside its envs: {need}. {best.path.name} does "
                "not hold that wrapper's statistics."
            )
        if self._gave_last_observation(best.path):
            return chosen
        if need is None and self._agent.traces and self._agent.traces.last_raw:
            raise self._question(
                f"shows no sign of normalisation, and its last observation was not scaled by "
                f"{best.path.name}, which may be another agent's."
            )
        if best.is_own:
            return chosen
        # Final models of several seeds all stop at one step, so there the count proves nothing.
        if not best.is_same_run or (self._item.details.get("role") == "final" and best.step is None):
            raise self._question(
                f"has no statistics of its own, and {best.path.name} may be another agent's."
            )
        return self._borrowed(chosen, best, statistics.count)

    def _borrowed(self, chosen: Normalisation, best: Candidate, count: float) -> Normalisation:
        step = self._item.step or 0
        if abs(count / max(step, 1) - 1) < _SAME_MOMENT:
            return chosen
        saved_at = best.step or count
        if not step / _NEAR_IN_TRAINING <= saved_at <= step * _NEAR_IN_TRAINING:
            message = self._question(
                f"has no statistics of its own. Those in {best.path.name} are from about step "
                f"{saved_at:,.0f}, and it is from {f'step {step:,}' if step else 'an unknown step'}, so its "
                "score with them may be far off."
            )
            raise DistantStatisticsError(str(message), message.answers)
        note = (
            f"This checkpoint has no normalisation statistics of its own, so it borrowed {best.path.name}, "
            f"saved after {count:,.0f} observations."
        )
        return replace(chosen, state="borrowed", notes=(note,), alternatives=(*self._others[1:], self._raw))

    def _was_scaled_in_the_env(self) -> bool:
        """As by Gymnasium's `NormalizeObservation`, whose statistics no `VecNormalize` file holds."""
        return _has_normalising_wrapper(self._run) or (
            self._configured is None and self._agent.normalised is False
        )

    def _gave_last_observation(self, path: Path) -> bool:
        """Whether these statistics turn a raw observation, the zip's or their own, into the zip's last."""
        if self._agent.traces is None:
            return False
        statistics, traces = read_statistics(path), self._agent.traces
        moments = statistics.observations or {}
        by_key = {"": moments} if isinstance(moments, Moments) else moments

        def agrees(raw: Parts) -> bool:
            return bool(by_key) and all(
                key in raw
                and key in traces.last_seen
                and raw[key].shape == traces.last_seen[key].shape == (len(raw[key]), *part.mean.shape)
                and np.allclose(part.normalise(raw[key]), traces.last_seen[key], atol=_SAME_OBSERVATION)
                for key, part in by_key.items()
            )

        return agrees(traces.last_raw) or agrees(statistics.last_raw)

    def _question(self, cause: str) -> QuestionError:
        give = f"--statistics {self._found[0].path}" if self._found else "--statistics FILE"
        fix = "" if self._found else " If you have them, put their file beside it."
        if not self._found and self._agent.traces and not self._agent.normalised:
            fix += " A wrapper with fixed scaling goes under env_wrapper in a config.yml."
        return QuestionError(
            f"{self._item.path} {cause}{fix}\nGive statistics with {give}, or run it on raw observations "
            "with --statistics none.",
            (*self._others, self._raw),
        )


def _is_something_else(found: Candidate) -> bool:
    """A name such as `stats.pkl` may be anything. One that says `normalize` has to be readable."""
    if re.search("normali[sz]e|env_stat", found.path.name, re.IGNORECASE):
        return False
    try:
        read_statistics(found.path)
    except FormatError:
        return True
    return False


def _has_normalising_wrapper(run: Run) -> bool:
    return "NormalizeObservation" in str(run.config.get("env_wrapper"))


def _configured(run: Run) -> bool | None:
    """Whether config.yml asks for normalised observations. It may say so as text: `dict(norm_obs=True)`."""
    if _has_normalising_wrapper(run):
        return True
    setting = run.config.get("normalize")
    if isinstance(setting, str):
        words = {"true": True, "false": False, "": False}
        setting = words.get(setting.strip().lower(), literal_mapping(setting))
        if setting is None:
            raise FormatError(
                f"'normalize' in {run.config_folder}/config.yml is more than plain values, and is never "
                "evaluated. Write it as true, false, or like dict(norm_obs=True, norm_reward=False)."
            )
    if isinstance(setting, dict):
        return bool(setting.get("norm_obs", True))
    return None if setting is None else bool(setting)
