"""D-REX's source of rankings: a clone of the demonstrations, made worse by ever more noise."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from rollscope.engine.running import run_episodes
from rollscope.envs.factory import make_base_env, wrap_env
from rollscope.episode import Array
from rollscope.errors import MismatchError, UsageError
from rollscope.formats.reward_files.rex_text import NO_OP
from rollscope.learning.cloning import clone_behaviour
from rollscope.learning.episode_sets import EpisodeSet, channels_last
from rollscope.policies.baselines import NoopPolicy
from rollscope.progress import Progress
from rollscope.rewards.fitting.training_steps import gather_steps
from rollscope.rewards.models.reward import NetworkInputs, describe_shape
from rollscope.rewards.options import FitOptions
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec

_NO_OP_EPISODES = 4
_NO_OP_STEPS = 500
_DEFAULT_CAP = 5000
# Far from the seeds that rollouts start at, so that an audit never meets these start states.
_FIRST_SEED = 2_000_000


def noisy_rollouts(
    demonstrations: Sequence[EpisodeSet],
    env: EnvSpec,
    inputs: NetworkInputs,
    options: FitOptions,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[list[EpisodeSet], Array]:
    """Clone the demonstrations, and roll the clone out at each noise level. No reward is looked at.

    Returns a set for each level, and a merit for each episode: less noise is better, and doing nothing worst.
    """
    assert options.noise_levels and options.episodes_per_level and options.clone_updates
    if lacking := [one.name for one in demonstrations if not one.has_actions]:
        raise UsageError(f"{lacking[0]} holds no actions, so it cannot be cloned. Leave it out.")
    # Stored vectors are the bare env's, whatever wrappers their policy looked through.
    env = env if inputs.on_frames else replace(env, wrappers=())
    action_space = _checked_action_space(env, inputs)

    def prepare(observations: Array) -> Array:
        if inputs.on_frames:
            return inputs.masked(channels_last(observations))
        return observations.reshape(len(observations), -1).astype(np.float32)

    with gather_steps(demonstrations, lambda steps: prepare(steps.states), progress) as steps:
        clone = clone_behaviour(
            steps.inputs,
            steps.actions,
            action_space,
            prepare=prepare,
            updates=options.clone_updates,
            rng=rng,
            progress=progress,
        )
    cap = options.max_steps or _DEFAULT_CAP
    first = _FIRST_SEED + int(rng.integers(1_000_000))
    idle = RolloutSpec(policy=PolicySpec(kind="noop"), env=env, max_steps=min(cap, _NO_OP_STEPS))
    episodes = run_episodes(NoopPolicy(action_space), idle, range(first - _NO_OP_EPISODES, first))
    levels = [EpisodeSet(name=NO_OP, source=NO_OP, episodes=episodes, env=env)]
    for done, noise in enumerate(options.noise_levels):
        progress(done, len(options.noise_levels))
        spec = RolloutSpec(policy=PolicySpec(kind="clone"), env=env, epsilon=noise, max_steps=cap)
        seeds = first + done * options.episodes_per_level + np.arange(options.episodes_per_level)
        episodes = run_episodes(clone, spec, seeds)
        levels.append(EpisodeSet(name=f"{noise:g}", source="clone", episodes=episodes, env=env, noise=noise))
    merits = [-2.0 if level.noise is None else -level.noise for level in levels for _ in level.episodes]
    return levels, np.array(merits)


def _checked_action_space(env: EnvSpec, inputs: NetworkInputs) -> spaces.Space[object]:
    with closing(wrap_env(make_base_env(env), env)) as made:
        observed = made.observation_space
        size = observed.low.size if isinstance(observed, spaces.Box) else None
        if size != np.prod(inputs.observation_shape):
            raise MismatchError(
                f"The demonstrations have {describe_shape(inputs.observation_shape)}, but {env.id} observes "
                f"{observed}. D-REX needs the env that they were recorded in, with Box observations."
            )
        return made.action_space
