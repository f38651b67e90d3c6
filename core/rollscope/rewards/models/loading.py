"""Opens a reward from its spec. Torch is not imported until a net on frames scores something."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rollscope import user_code
from rollscope.episode import FRAME_SHAPE, Array
from rollscope.errors import FormatError, MismatchError, UsageError
from rollscope.files import existing_path, file_sha256
from rollscope.formats.reward_files import imitation_nets, params
from rollscope.formats.reward_files.fitted import FitRecord, FittedReward, is_fitted_reward, read_fitted
from rollscope.formats.reward_files.games import MASKED_ROWS, env_in_name, game_of_env
from rollscope.formats.reward_files.rex_text import Chain, read_chain
from rollscope.rewards.models import airl_rewards
from rollscope.rewards.models.imitation_rewards import open_imitation_reward
from rollscope.rewards.models.reward import NetworkInputs, Reward, Trunks, callable_reward, head_of
from rollscope.rewards.options import RewardSpec
from rollscope.specs import digest

DROPOUT_MASKS = 100
_R_HAT_LIMIT = 1.05
_POSTERIOR_PARTS = ("samples", "log_likelihoods", "best")
_FUNCTION = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


def open_reward(spec: RewardSpec) -> Reward:
    if _FUNCTION.fullmatch(spec.source) and not os.path.lexists(spec.source):
        reward = callable_reward(user_code.resolve(spec.source), name=spec.source, transform=spec.transform)
        return replace(reward, spec=spec, content=digest([spec.source, user_code.imported_modules()]))

    path = existing_path(spec.source)
    form = imitation_nets.net_format(path) if path.is_file() else None
    if spec.built_with and form != imitation_nets.WEIGHTS:
        raise UsageError(f"{path} is not the state dict of an imitation net. Leave out --built-with.")
    if form:
        return open_imitation_reward(path, form, spec)
    chain_path = existing_path(spec.chain) if spec.chain else None
    files = params.ensemble_members(path) if path.is_dir() else [path]
    if not files:
        raise UsageError(
            f"{path} is not a reward. Give its file, or a folder of <number>/{params.MEMBER_FILE}."
        )
    fitted = read_fitted(path) if is_fitted_reward(path) else None
    members = fitted.members if fitted else tuple(params.read_params(file) for file in files)
    for file, weights in zip(files * len(members), members, strict=False):
        _check_finite(weights, file)
    inputs, env, notes = _fitted_inputs(fitted.record) if fitted else _published_inputs(path, spec)
    hashes = [file_sha256(file) for file in (*files, chain_path) if file]
    reward = Reward(
        name=path.name if path.is_dir() else path.stem,
        features=Trunks(members, inputs),
        head=head_of(members[0]),
        transform=spec.transform,
        inputs=inputs,
        env=env,
        spec=replace(spec, source=str(path), chain=str(chain_path) if chain_path else None),
        content=digest(hashes),
        record=fitted.record if fitted else None,
        notes=notes,
    )
    if fitted and fitted.record.method == airl_rewards.METHOD:
        if spec.needs_single_network:
            raise UsageError(f"{path} is an AIRL reward, which has no dropout or posterior. Open it plainly.")
        return airl_rewards.as_airl_reward(reward, fitted, path)
    if len(members) > 1:
        if spec.needs_single_network:
            raise UsageError(f"{path} is an ensemble. Dropout, chains and `map` apply to a single network.")
        heads = _side_by_side([head_of(weights) for weights in members])
        return replace(reward, head=heads.mean(axis=0), uncertainty="ensemble", sample_heads=heads)
    if chain_path:
        return _with_posterior(reward, open_chain(chain_path, burn_in=spec.burn_in), chain_path, spec)
    if fitted and fitted.posterior:
        return _with_posterior(reward, _stored_chain(fitted, path), path, spec)
    if spec.estimator == "map":
        raise UsageError(f"{path} is not a posterior, so it has no MAP reward. Give a chain with it.")
    if spec.dropout or (fitted and fitted.record.method == "dropout"):
        return replace(reward, uncertainty="dropout", sample_heads=_masked_heads(reward.head))
    return reward


def open_chain(path: Path, *, burn_in: int | None = None, thin: int | None = None) -> Chain:
    """A chain file, or the posterior inside a Bayesian REX reward that was fitted here."""
    if is_fitted_reward(path):
        fitted = read_fitted(path)
        check_mixed(str(path), fitted.record)
        return _stored_chain(fitted, path)
    return read_chain(path, burn_in=burn_in, thin=thin)


def mixing_problem(diagnostics: Mapping[str, float]) -> str | None:
    """Chains that disagree are not samples of the posterior, so their tails mean nothing."""
    if (r_hat := diagnostics.get("r_hat", 1)) <= _R_HAT_LIMIT:
        return None
    return (
        f"The chains have not mixed (R-hat {r_hat:.3g}, above {_R_HAT_LIMIT}), so this posterior "
        "gives no bounds. Fit it again with more --chain-steps."
    )


def check_mixed(name: str, record: FitRecord | None) -> None:
    if record and (problem := mixing_problem(record.diagnostics)):
        raise UsageError(f"{name}: {problem}")


def _stored_chain(fitted: FittedReward, path: Path) -> Chain:
    if not fitted.posterior:
        raise UsageError(f"{path} holds no posterior. Fit one with: rollscope fit brex")
    _check_finite(fitted.posterior, path)
    samples, likelihoods, best = (fitted.posterior[name].astype(np.float64) for name in _POSTERIOR_PARTS)
    return Chain(samples=samples, log_likelihoods=likelihoods, best=best)


def _check_finite(weights: Mapping[str, Array], path: Path) -> None:
    for name, array in weights.items():
        if not np.isfinite(array).all():
            raise FormatError(
                f"{path} has NaN or infinite weights in {name}, so its training diverged. "
                "Use an earlier save, or fit it again with a lower learning rate."
            )


def _fitted_inputs(record: FitRecord) -> tuple[NetworkInputs, str | None, tuple[str, ...]]:
    inputs = NetworkInputs(
        observation_shape=tuple(record.observation_shape),
        action_size=record.action_size,
        one_hot_actions=record.one_hot_actions,
        masked_rows=record.masked_rows,
    )
    return inputs, record.env, tuple(record.notes)


def _published_inputs(path: Path, spec: RewardSpec) -> tuple[NetworkInputs, str | None, tuple[str, ...]]:
    named = env_in_name(path)
    rows, notes = score_mask(spec.env or named)
    return NetworkInputs(observation_shape=FRAME_SHAPE, masked_rows=rows), named or spec.env, notes


def score_mask(env: str | None) -> tuple[list[list[int]], tuple[str, ...]]:
    """The rows to zero for a game, and a note where none are known."""
    if env and (rows := MASKED_ROWS.get(game_of_env(env))):
        return rows, ()
    unknown = "The game is not known, so no mask is used"
    cause = f"No score mask is known for {game_of_env(env)}" if env else unknown
    return [], (f"{cause}: the reward can read the score and the lives off the screen.",)


def _side_by_side(heads: Sequence[Array]) -> Array:
    """Each member's head, widened with zeros to read its own block of the joined features."""
    edges = np.cumsum([0, *(len(head) - 1 for head in heads)])
    joined = np.zeros((len(heads), edges[-1] + 1))
    for member, head in enumerate(heads):
        joined[member, edges[member] : edges[member + 1]] = head[:-1]
        joined[member, -1] = head[-1]
    return joined


def _masked_heads(head: Array) -> Array:
    """Fixed masks, so that each one holds for whole trajectories and scoring twice agrees."""
    masks = 2.0 * (np.random.default_rng(0).random((DROPOUT_MASKS, len(head))) < 0.5)
    masks[:, -1] = 1
    return np.asarray(masks * head)


def _with_posterior(reward: Reward, chain: Chain, chain_path: Path, spec: RewardSpec) -> Reward:
    features, weights = len(reward.head) - 1, len(chain.best)
    if weights not in (features, features + 1):
        raise MismatchError(
            f"{chain_path} has {weights} weights, but {reward.name} has {features} features. "
            "Give the network that the chain was sampled on."
        )
    heads = np.pad(np.vstack([chain.best, chain.samples]), ((0, 0), (0, features + 1 - weights)))
    return replace(
        reward,
        name=reward.name + (" MAP" if spec.estimator == "map" else ""),
        head=heads[0] if spec.estimator == "map" else heads[1:].mean(axis=0),
        uncertainty="posterior",
        sample_heads=heads[1:],
        notes=reward.notes + chain.notes,
    )
