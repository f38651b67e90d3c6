"""Loads a Stable-Baselines3 zip that holds a stock MLP or CNN, without torch."""

import zipfile
from pathlib import Path

from rollscope.envs.spaces import Space
from rollscope.formats import limits
from rollscope.formats.checkpoints import sb3, sb3_zip
from rollscope.formats.checkpoints.statistics import read_statistics
from rollscope.policies.normalised import Moments
from rollscope.policies.protocol import Policy
from rollscope.policies.sb3_numpy import Sb3Recipe, read_network
from rollscope.specs import PolicySpec


def runs_in_numpy(spec: PolicySpec) -> bool:
    """From its metadata alone."""
    if spec.kind != "sb3" or spec.options.get("stack", 1) > 1:
        return False
    path = Path(spec.files["weights"].path)
    with limits.open_zip(path) as archive:
        recipe = _recipe(archive, path)
    return recipe.is_stock and not (recipe.is_cnn and "statistics" in spec.files)


def load_in_numpy(spec: PolicySpec, env_actions: Space) -> Policy | None:
    """None if its weights do not match its metadata. The general loader then runs it, or says why not."""
    path = spec.files["weights"].verified_path()
    with limits.open_zip(path) as archive:
        recipe, weights = _recipe(archive, path), sb3.read_weights(archive, path)
    moments = None
    if "statistics" in spec.files:
        statistics = spec.files["statistics"].verified_path()
        moments = read_statistics(statistics, spec.options.get("goal_keys", ())).observations
    if not isinstance(moments, Moments | None):
        return None
    try:
        return read_network(recipe, weights, env_actions, moments)
    except (KeyError, ValueError, TypeError):
        return None


def _recipe(archive: zipfile.ZipFile, path: Path) -> Sb3Recipe:
    data = sb3_zip.read_data(archive, path)
    policy_class, arguments = sb3.policy_recipe(data, path)
    rate = data.get("exploration_rate")
    return Sb3Recipe(
        policy_class=policy_class,
        arguments=arguments,
        observations=sb3.saved_space(data, "observation_space", path),
        actions=sb3.saved_space(data, "action_space", path),
        exploration_rate=rate if isinstance(rate, float) else 0.0,
    )
