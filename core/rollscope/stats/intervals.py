"""An estimate with its interval, and intervals for a mean that stay within the scores that are possible."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rollscope.errors import UsageError
from rollscope.wording import counted, number_text

Text = Callable[[float | None], str]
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

    def signed(self, sign: int) -> "Range":
        """Of the scores times 1 or -1."""
        low, high = sorted((sign * self.low, sign * self.high))
        return Range(low, high, tuple(sign * pile for pile in self.piles))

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


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    """None, like `high`, where the sample is too small, or too uniform, to give an interval."""
    high: float | None
    n: int

    def signed(self, sign: int) -> "Estimate":
        """Of the values times 1 or -1."""
        low, high = (None if end is None else sign * end for end in (self.low, self.high)[::sign])
        return Estimate(sign * self.value, low, high, self.n)


def t_quantile(confidence: float, degrees_of_freedom: float) -> float:
    """How many standard errors a two-sided Student interval reaches to each side."""
    from scipy.special import stdtrit

    if not 0 < confidence < 1:
        raise UsageError(f"The confidence is {confidence}. Give a number between 0 and 1, such as 0.95.")
    return float(stdtrit(degrees_of_freedom, (1 + confidence) / 2))


def student_interval(values: ArrayLike, confidence: float = 0.95) -> Estimate:
    """The mean of independent values, with Student's interval. A single value gets no interval.

    >>> found = student_interval([1, 2, 3])
    >>> found.value, round(found.high, 2), found.n
    (2.0, 4.48, 3)
    """
    sample = np.asarray(values, dtype=float).ravel()
    if sample.size == 0:
        raise UsageError("There are no values to average. Run at least one episode.")
    mean = float(sample.mean())
    if sample.size == 1 or not math.isfinite(mean):
        return Estimate(mean, None, None, sample.size)
    reach = t_quantile(confidence, sample.size - 1) * float(sample.std(ddof=1)) / math.sqrt(sample.size)
    return Estimate(mean, mean - reach, mean + reach, sample.size)


def mean_interval(values: ArrayLike, confidence: float = 0.95, *, within: Range = UNBOUNDED) -> Estimate:
    """The mean of independent scores, with an interval that allows for skew and stays `within` the possible.

    It is Student's, stretched to hold what one more extreme score could do: see `Range.extremes`. Equal
    scores with no known range get no interval, since nothing says how far the next could be.

    >>> found = mean_interval([500] * 20, within=Range(1, 500))
    >>> round(found.low), found.high
    (416, 500.0)
    """
    sample = np.asarray(values, dtype=float).ravel()
    within = within.holding(sample)
    return stretched_interval(sample, confidence, within.extremes(sample) if sample.size else (0, 0), within)


def stretched_interval(
    sample: NDArray[np.float64], confidence: float, extremes: tuple[float, float], within: Range
) -> Estimate:
    """Student's interval, stretched to hold what one more value at either of the `extremes` could do."""
    student, (worst, best) = student_interval(sample, confidence), extremes
    if student.low is None or student.high is None or worst == best:
        return Estimate(student.value, None, None, student.n)
    tail = (1 - confidence) / 2
    low = min(student.low, _reweighted_mean(np.append(sample, worst), tail))
    high = max(student.high, _reweighted_mean(np.append(sample, best), 1 - tail))
    return Estimate(student.value, max(low, within.low), min(high, within.high), student.n)


def binomial_interval(hits: int, count: int, confidence: float = 0.95) -> Estimate:
    """A rate, with Clopper and Pearson's interval, which holds at least as often as it says.

    >>> found = binomial_interval(14, 20)
    >>> found.value, round(found.low, 3), round(found.high, 3)
    (0.7, 0.457, 0.881)
    """
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = float(betaincinv(hits, count - hits + 1, tail)) if hits else 0.0
    high = float(betaincinv(hits + 1, count - hits, 1 - tail)) if hits < count else 1.0
    return Estimate(hits / count, low, high, count)


def _reweighted_mean(scores: NDArray[np.float64], quantile: float) -> float:
    """A quantile of the mean under the Bayesian bootstrap, from the beta distribution with its moments.

    For scores of two values that is exact, and with the extra score it is Clopper and Pearson's limit.
    """
    from scipy.special import betaincinv

    low, span = float(scores.min()), float(np.ptp(scores))
    if not span:
        return low
    shares = (scores - low) / span
    mean = shares.mean()
    weight = mean * (1 - mean) * (len(shares) + 1) / shares.var() - 1
    return low + span * float(betaincinv(mean * weight, (1 - mean) * weight, quantile))


def interval_text(estimate: Estimate, unit: str, text: Text = number_text) -> str:
    """
    >>> interval_text(Estimate(5, 4, 6, 20), "episode"), interval_text(Estimate(5, None, None, 1), "seed")
    ('(95% interval 4 to 6, 20 episodes)', '(1 seed)')
    """
    sample = counted(estimate.n, unit)
    if estimate.low is None:
        return f"({sample})" if estimate.n == 1 or not math.isfinite(estimate.value) else f"(in all {sample})"
    if estimate.low == estimate.high:
        return f"(in all {sample})"
    return f"(95% interval {text(estimate.low)} to {text(estimate.high)}, {sample})"


def difference_text(
    difference: Estimate, sample: str, confidence: float = 0.95, text: Text = number_text
) -> str:
    """
    >>> difference_text(Estimate(5, 4, 6, 20), "20 episodes")
    '5 (95% interval 4 to 6, 20 episodes)'
    """
    value, low, high = map(text, (difference.value, difference.low, difference.high))
    if difference.low is None:
        return f"{value} ({sample})"
    if difference.low == difference.high:
        return f"{value} (in all {sample})"
    return f"{value} ({100 * confidence:g}% interval {low} to {high}, {sample})"
