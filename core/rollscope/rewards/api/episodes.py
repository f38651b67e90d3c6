"""Turns what the user named into episodes to learn from, or to score a reward on."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rollscope.episode import Episode
from rollscope.errors import CancelledError, RollscopeError, UsageError
from rollscope.files import PathLike
from rollscope.formats.demonstrations.reading import may_hold_demonstrations, open_demonstrations
from rollscope.formats.demonstrations.recording import Demonstrations
from rollscope.formats.items import Item
from rollscope.formats.names import printable
from rollscope.learning.episode_sets import EpisodeSet
from rollscope.progress import Progress
from rollscope.rollouts.api import find_rollout, is_rollout_id, start_rollout
from rollscope.rollouts.options import BASELINES
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.specs import EnvSpec, Json
from rollscope.workspace.bundles import adopt_demo
from rollscope.workspace.folders import scan, source_path
from rollscope.workspace.home import open_workspace

_NOT_A_SOURCE = (
    "{} holds neither demonstrations nor checkpoints. Give a rollout's id, a checkpoint or its "
    "folder, or a set of demonstrations in a format that docs/demos.md lists."
)
EpisodeSource = PathLike | Rollout | Rollouts
"""A rollout or its id, a demonstration file, or a policy to roll out: a checkpoint, a folder, `noop`."""


@dataclass(frozen=True, kw_only=True)
class Gathered:
    sets: Sequence[EpisodeSet]
    errors: Sequence[str]
    """One for each source that could not be used."""

    def keeping(self, check: Callable[[EpisodeSet], None]) -> "Gathered":
        """Without the sets that `check` refuses. Having none left is an error."""
        kept, errors = [], list(self.errors)
        for one in self.sets:
            try:
                check(one)
                kept.append(one)
            except RollscopeError as error:
                errors.append(str(error))
        if not kept:
            reasons = "\n".join(list(dict.fromkeys(errors))[:5])
            raise UsageError(reasons or "No source was given. Name a rollout or a file.")
        return Gathered(sets=kept, errors=errors)


def gather_episodes(
    sources: Sequence[EpisodeSource],
    *,
    steps: tuple[int, int] | None = None,
    rollout: Mapping[str, Any] | None = None,
    default_env: str | None = None,
    progress: Progress | None = None,
) -> Gathered:
    """The sources' episodes, each once. Policies among them are rolled out with the `rollout` options.

    Args:
        steps: keep only checkpoints whose training step lies in this range, both ends included.
        default_env: where `noop` and `random` play if nothing else says.
    """
    sets: list[EpisodeSet] = []
    errors: list[str] = []
    rollouts: list[Rollout] = []
    policies: list[Any] = []
    for source in sources:
        try:
            if isinstance(source, Rollout | Rollouts):
                rollouts += [source] if isinstance(source, Rollout) else source
            elif source in BASELINES:
                policies.append(source)
            elif isinstance(source, str) and is_rollout_id(source):
                rollouts.append(_stored_rollout(source))
            elif checkpoints := _checkpoints(path := source_path(source)):
                policies += [item for item in checkpoints if _in_range(item.step, steps)] if steps else [path]
            elif may_hold_demonstrations(path):
                sets += demonstration_sets(path)
            else:
                problems = (item.problem for item in scan(path) if item.problem)
                raise UsageError(next(problems, _NOT_A_SOURCE.format(path)))
        except RollscopeError as error:
            errors.append(str(error))
    if policies:
        options = dict(rollout or {})
        if all(policy in BASELINES for policy in policies):
            options |= _env_for_baselines(options, rollouts, sets, default_env)
        try:
            rollouts += start_rollout(*policies, **options).wait(progress)
        except CancelledError:
            raise
        except RollscopeError as error:
            errors.append(str(error))
    for found in {one.id: one for one in rollouts if _in_range(one.record.step, steps)}.values():
        if found.record.spec and found.record.spec.env.variations:
            errors.append(f"{found.name} is from a stress test, in a changed env. Give a plain rollout.")
        elif found.summaries:
            sets.append(rollout_set(found))
        if found.error or not found.summaries:
            errors.append(f"{found.name}: {found.error or 'No episode has finished. Roll it out again.'}")
    if steps and not sets:
        errors.append(f"No checkpoint has a step from {steps[0]} to {steps[1]}. Widen the range.")
    unique = {(one.source, one.name): one for one in sets}
    return Gathered(sets=list(unique.values()), errors=errors).keeping(lambda _: None)


def _env_for_baselines(
    options: Json, rollouts: Sequence[Rollout], sets: Sequence[EpisodeSet], default_env: str | None
) -> Json:
    """Beside other sources they play in the very env that those did, unless they are told another."""
    specs = [one.record.spec.env for one in rollouts if one.record.spec]
    specs += [one.env for one in sets if one.env and one.env.kwargs]
    env = options.get("env") or (specs[0].id if specs else default_env)
    recorded = next((spec.kwargs for spec in specs if spec.id == env), {})
    return {"env": env, "env_kwargs": {**recorded, **(options.get("env_kwargs") or {})}}


def rollout_set(rollout: Rollout) -> EpisodeSet:
    record = rollout.record
    assert record.spec is not None
    noise = 1.0 if record.spec.policy.kind == "random" else record.spec.epsilon
    return EpisodeSet(
        name=set_name(rollout),
        source=record.id,
        episodes=rollout.episodes(),
        env=record.spec.env,
        run=record.run,
        step=record.step,
        noise=noise,
        notes=tuple(rollout.notes),
        spec=record.spec,
    )


def set_name(rollout: Rollout) -> str:
    spec = rollout.record.spec
    return rollout.name + (f", ε = {spec.epsilon:g}" if spec and spec.epsilon else "")


def demonstration_sets(path: Path) -> Iterable[EpisodeSet]:
    whole = open_demonstrations(path)
    if whole.kind == "none":
        raise UsageError(f"{path} holds lengths and returns, but no observations for a reward to read.")
    is_ladder = any(episode.noise for episode in whole.episodes)
    env = _env_of(whole)
    for found in whole.by_noise():
        noise = found.episodes[0].noise
        yield EpisodeSet(
            name=printable(path.name) + (f", ε = {noise:g}" if is_ladder and noise is not None else ""),
            source=str(path),
            episodes=[_flattened(one) for one in found.episodes] if found.kind == "grids" else found.episodes,
            env=env,
            noise=noise,
            has_actions=found.has_actions,
            notes=(*found.problems, *found.notes, *_caveats(found)),
        )


def _env_of(found: Demonstrations) -> EnvSpec | None:
    if found.env and found.kind == "frames":
        return EnvSpec(id=found.env)  # The game says which rows to mask.
    if not (found.env and found.env_kwargs):
        return None
    # The arguments must outlive an env that is named by its id alone.
    try:
        return open_workspace().runner.quick.submit(_recorded_env, found.env, found.env_kwargs).result()
    except CancelledError:
        raise
    except RollscopeError:
        return None  # No such env is here. A reward can still be fitted or audited.


def _recorded_env(env_id: str, kwargs: Json) -> EnvSpec:
    from rollscope.envs.resolve import recorded_env

    return recorded_env(env_id, kwargs)[0]


def _flattened(episode: Episode) -> Episode:
    views = np.asarray(episode.observations)
    return replace(episode, observations=views.reshape(len(views), -1))


def _caveats(found: Demonstrations) -> Iterable[str]:
    if found.kind == "grids":
        yield "A reward reads a BabyAI view as one vector of codes, and does not see the mission."
    if found.rewards == "clipped":
        yield "This file's rewards are clipped to their sign, so its true returns are not game scores."
    if found.pairs:
        yield "The pair set's episodes were used; its stored pairs were not."


def _stored_rollout(rollout_id: str) -> Rollout:
    try:
        return find_rollout(rollout_id)
    except UsageError:
        adopt_demo(open_workspace())
        return find_rollout(rollout_id)


def _checkpoints(path: Path) -> list[Item]:
    found = [item for item in scan(path) if item.kind == "checkpoint"]
    return [item for item in found if not (path.is_file() and item.problem)]


def _in_range(step: int | None, steps: tuple[int, int] | None) -> bool:
    return steps is None or step is None or steps[0] <= step <= steps[1]
