"""Turns what the user named into a reward."""

from rollscope.errors import UsageError
from rollscope.files import PathLike, absolute_path
from rollscope.options import checked_arguments
from rollscope.rewards.callables import RewardFunction, callable_reward
from rollscope.rewards.loading import open_reward
from rollscope.rewards.model import Reward
from rollscope.rewards.results.reward import OpenedReward
from rollscope.rewards.spec import Estimator, RewardSpec, Transform

RewardSource = PathLike | OpenedReward | Reward | RewardFunction


@checked_arguments
def load_reward(
    source: RewardSource,
    *,
    transform: Transform = "raw",
    dropout: bool = False,
    chain: PathLike | None = None,
    burn_in: int | None = None,
    estimator: Estimator = "mean",
    env: str | None = None,
) -> OpenedReward:
    """Open a learned reward. The result can be called on batches of (states, actions, next states).

    Args:
        source: a reward fitted here, a published `.params` net, an ensemble folder, a function of
            (s, a, s'), or `module:function` in a module that was given with `--import`.
        transform: `sigmoid` squashes each step's reward, which makes returns grow with length.
        dropout: declares a published net to be a dropout net; its file does not say.
        chain: an MCMC chain over the net's features, which makes the reward a posterior.
        estimator: the single reward that stands for a posterior, its `mean` or its `map`.
        env: the Atari game whose score is masked, where the file's name does not say.
    """
    if isinstance(source, Reward | OpenedReward):
        reward = reward_of(source)
        if transform not in (reward.transform, "raw") or (dropout, chain, estimator) != (False, None, "mean"):
            raise UsageError(
                f"{reward.label} is open already. Give these options to load_reward, with its path."
            )
        return OpenedReward(reward)
    spec = RewardSpec(
        source="" if callable(source) else _text(source),
        transform=transform,
        dropout=dropout,
        chain=None if chain is None else _text(chain),
        burn_in=burn_in,
        estimator=estimator,
        env=env,
    )
    return OpenedReward(
        callable_reward(source, transform=transform) if callable(source) else open_reward(spec)
    )


def reward_of(source: RewardSource) -> Reward:
    """What the methods work on, from anything that stands for a reward."""
    if isinstance(source, Reward):
        return source
    return (source if isinstance(source, OpenedReward) else load_reward(source))._reward


def _text(path: PathLike) -> str:
    """A `Path` is made absolute, so that a folder of one's own named demo is not the bundled one."""
    return path if isinstance(path, str) else str(absolute_path(path))
