"""The scores that are possible at all, where an env's definition settles that."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

_NEAR = 0.05
_WORST_PENDULUM_STEP = math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2
_TIME_LIMITS = {
    "CartPole-v0": 200,
    "CartPole-v1": 500,
    "Pendulum-v0": 200,
    "Pendulum-v1": 200,
    "MountainCar-v0": 200,
    "Acrobot-v1": 500,
    **{f"InvertedPendulum-v{version}": 1000 for version in (2, 4, 5)},
}
_CONTROL_SUITE = re.compile(
    r"(dmc[_-]|dm_control/).*"
    r"|(acrobot|(ball.in.)?cup|cartpole|cheetah|dog|finger|fish|hopper|humanoid|pendulum|quadruped|reacher"
    r"|walker)[_ -](balance|catch|easy|hard|hop|run|spin|stand|swim|swingup|trot|turn|walk)[a-z_ -]*"
)
# Any other argument might change what is paid, as CartPole's `sutton_barto_reward` does.
_PAY_NEUTRAL = frozenset(
    {"max_episode_steps", "render_mode", "g", "goal_velocity", "is_slippery", "map_name", "desc"}
    | {"frameskip", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode"}
)


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf
    piles: tuple[float, ...] = ()
    """The ends at which scores pile up, such as a time limit, or plain success and failure."""

    @property
    def width(self) -> float:
        return self.high - self.low

    def holding(self, scores: ArrayLike) -> "Range":
        """Itself, unless a score lies outside it: then something has changed the reward."""
        values = np.asarray(scores, dtype=float)
        return UNBOUNDED if (values < self.low).any() or (values > self.high).any() else self

    def rescaled(self, zero: float, unit: float) -> "Range":
        low, high, *piles = ((end - zero) / unit for end in (self.low, self.high, *self.piles))
        return Range(low, high, tuple(piles))

    def extremes(self, scores: ArrayLike) -> tuple[float, float]:
        """How bad and how good one more score might be.

        As a rule, like the worst and the best so far. But scores that are all equal, or that reach a pile,
        say nothing of how far the next one could fall, so there it is the range's own ends.
        """
        values = np.asarray(scores, dtype=float)
        worst, best = float(values.min()), float(values.max())
        if math.isinf(self.width):
            return worst, best
        piled = any(np.abs(values - pile).min() <= _NEAR * self.width for pile in self.piles)
        return (self.low, self.high) if piled or worst == best else (worst, best)


UNBOUNDED = Range()
RATE = Range(0.0, 1.0, piles=(0.0, 1.0))


def return_range(env_id: str, arguments: Collection[str] = (), steps: int | None = None) -> Range:
    """For episodes of at most `steps` steps, by default the env's own limit.

    >>> return_range("CartPole-v1").high, return_range("CartPole-v1", steps=50).high
    (500.0, 50.0)
    """
    if _CONTROL_SUITE.fullmatch(env_id) and not arguments:
        return Range(0.0, 1000.0)
    versioned = re.fullmatch(r"(?:ALE/)?(.+?)(?:NoFrameskip|Deterministic)?-v\d+", env_id)
    if versioned is None or not _PAY_NEUTRAL.issuperset(arguments):
        return UNBOUNDED
    name, limit = versioned[1], float(steps or _TIME_LIMITS.get(env_id, math.inf))
    if name.startswith(("MiniGrid-", "BabyAI-")):
        return Range(-1.0, 1.0, piles=(-1.0, 1.0)) if "Dynamic-Obstacles" in name else RATE
    known = {
        "CartPole": Range(1.0, limit, piles=(limit,)),
        "InvertedPendulum": Range(0.0, limit, piles=(limit,)),
        "Pendulum": Range(-_WORST_PENDULUM_STEP * limit, 0.0),
        "MountainCar": Range(-limit, -1.0, piles=(-limit,)),
        "Acrobot": Range(-limit, 0.0, piles=(-limit,)),
        "MountainCarContinuous": Range(high=100.0),
        "FrozenLake": RATE,
        "FrozenLake8x8": RATE,
        "Blackjack": Range(-1.0, 1.0, piles=(-1.0, 1.0)),
        "Taxi": Range(high=20.0),
        "CliffWalking": Range(high=-1.0),
        "Reacher": Range(high=0.0),
        "Pusher": Range(high=0.0),
        "Pong": Range(-21.0, 21.0, piles=(-21.0, 21.0)),
        "Boxing": Range(-100.0, 100.0),
        **dict.fromkeys(
            ("BeamRider", "Breakout", "Enduro", "Freeway", "MsPacman", "Qbert", "Seaquest", "SpaceInvaders"),
            Range(low=0.0),
        ),
    }
    return known.get(name, UNBOUNDED)
