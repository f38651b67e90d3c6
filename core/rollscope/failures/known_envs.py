"""What Gymnasium's envs document about their observations and their endings, in a person's words."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from rollscope.episode import Array, Episode

Outcome = Literal["failure", "goal", "neither"]


class Ending(NamedTuple):
    """Episodes with equal endings make a group."""

    words: str
    """What they do. `{s}` and `{es}` stand where the verb changes for a single episode."""
    outcome: Outcome
    timed: bool = False
    """It is worth saying when."""
    late: bool = False
    """The later of two groups that differ only in when."""

    @property
    def failed(self) -> bool:
        return self.outcome == "failure"

    def said_of(self, count: int) -> str:
        return self.words.replace("{s}", "s" * (count == 1)).replace("{es}", "es" * (count == 1))


@dataclass(frozen=True)
class KnownEnv:
    ending: Callable[[Episode, Array], Ending]
    """Given the episode and its last observation."""
    names: Sequence[str] = ()
    """Of all the numbers in an observation. Those with an empty name are left out of rules."""
    angles: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Those that it gives as a cosine and a sine, with the places of the two."""


def _fails(words: str) -> Ending:
    return Ending(words, "failure", timed=True)


def _stalls(words: str) -> Ending:
    return Ending(words, "failure")


def _late_rewards(episode: Episode, steps: int) -> Array:
    assert episode.rewards is not None
    return episode.rewards[-steps:]


def _cart_pole(episode: Episode, last: Array) -> Ending:
    if not episode.terminated:
        return Ending("keep{s} the pole up to the end", "neither")
    return _fails("run{s} off the track" if abs(last[0]) >= 2.4 else "drop{s} the pole")


def _pendulum(episode: Episode, _last: Array) -> Ending:
    assert episode.observations is not None
    cosine, _, speed = episode.observations[-(episode.length // 5 + 1) :].T
    if cosine.min() > np.cos(np.radians(40)):
        return Ending("balance{s} upright", "goal")
    if (speed > 0).all() or (speed < 0).all():
        return _stalls("keep{s} spinning")
    return _stalls("swing{s} up too late or fall{s} again" if cosine.max() > 0.9 else "never swing{s} up")


def _reaching(goal: str, episode: Episode, _last: Array) -> Ending:
    if episode.terminated:
        return Ending(f"reach{{es}} {goal}", "goal", timed=True)
    return _stalls(f"never reach{{es}} {goal}")


def _lander(episode: Episode, last: Array) -> Ending:
    if not episode.terminated:
        assert episode.observations is not None
        late = episode.length // 5 + 1
        seen = episode.observations[-late:]
        # The env can lose a leg's contact while it stands, but no hover keeps its height so well.
        if not seen[:, 6:8].any() and np.ptp(seen[:, 1]) > 1e-3:
            return _stalls("hover{s} until time runs out")
        actions = episode.actions[-late:]
        fires = actions != 0 if actions.ndim == 1 else (actions[:, 0] > 0) | (abs(actions[:, -1]) > 0.5)
        how = "keep{s} firing until time runs out" if fires.any() else "never come{s} to rest"
        return _stalls(f"touch{{es}} down but {how}")
    if _late_rewards(episode, 1)[0] > 0:
        return Ending("land{s} on the pad" if abs(last[0]) <= 0.2 else "land{s} off the pad", "goal")
    return _fails("leave{s} the screen" if abs(last[0]) >= 1 else "crash{es}")


def _bipedal(episode: Episode, last: Array) -> Ending:
    if not episode.terminated:
        # Walking the whole course pays about 300, in about 1,000 steps.
        stretches = np.array_split(_late_rewards(episode, episode.length), max(1, episode.length // 200))
        is_moving = all(stretch.mean() > 0.02 for stretch in stretches)
        return _stalls("walk{s} too slowly to finish" if is_moving else "get{s} stuck and run{s} out of time")
    if _late_rewards(episode, 1)[0] > -100:
        return Ending("finish{es} the course", "goal")
    return _fails("fall{s} backwards" if last[0] > 0 else "fall{s} forwards")


def _hopper(episode: Episode, last: Array) -> Ending:
    # How far the head is ahead of the ankle, from the lean and the length of the torso, thigh and leg.
    ahead = np.sin(np.cumsum(last[1:4] * [1, -1, -1])) @ [0.4, 0.45, 0.5]
    return _standing(_fall(ahead, 0.1), episode, last)


def _walker(episode: Episode, last: Array) -> Ending:
    return _standing(_fall(last[1], 0.9), episode, last)


def _fall(lean: float, upright: float) -> str:
    return "fall{s} forwards" if lean > upright else "fall{s} backwards" if lean < -upright else "collapse{s}"


def _standing(fall: str, episode: Episode, _last: Array) -> Ending:
    return _fails(fall) if episode.terminated else Ending("stay{s} up to the end", "neither")


def _cheetah(_episode: Episode, last: Array) -> Ending:
    if np.cos(last[1]) < -0.5:
        return _stalls("end{s} up on the back")
    return Ending("stay{s} upright to the end", "neither")


def _lake(episode: Episode, last: Array) -> Ending:
    if episode.terminated and not _late_rewards(episode, 1)[0] > 0:
        return _fails("fall{s} into a hole")
    return _reaching("the goal", episode, last)


def _planar_names(*joints: str) -> list[str]:
    angles = [f"{part} angle" for part in ("torso", *joints)]
    speeds = [f"{part} angular velocity" for part in ("torso", *joints)]
    return ["height", *angles, "forward velocity", "vertical velocity", *speeds]


_LEG = ("thigh", "leg", "foot")
_MOVING = ("horizontal velocity", "vertical velocity")
_BIPEDAL_LEG = ("hip angle", "hip speed", "knee angle", "knee speed", "contact")
_CAR = KnownEnv(partial(_reaching, "the flag"), ("position", "velocity"))
# A reset pushes the lander and takes one step, so its position and angle only repeat its velocity.
_LANDER = KnownEnv(_lander, ("", "", *_MOVING, "", "", "", ""))
_BIPEDAL = KnownEnv(
    _bipedal,
    (
        *("hull angle", "hull angular velocity", *_MOVING),
        *(f"leg {leg} {part}" for leg in (1, 2) for part in _BIPEDAL_LEG),
        *(f"lidar {ray}" for ray in range(10)),
    ),
)
_POLE = KnownEnv(partial(_standing, "drop{s} the pole"))
_KNOWN = {
    "CartPole": KnownEnv(
        _cart_pole, ("cart position", "cart velocity", "pole angle", "pole angular velocity")
    ),
    "Pendulum": KnownEnv(_pendulum, ("", "", "angular velocity"), {"angle from upright": (0, 1)}),
    "Acrobot": KnownEnv(
        partial(_reaching, "the line"),
        ("", "", "", "", "first joint's velocity", "second joint's velocity"),
        {"first joint's angle": (0, 1), "second joint's angle": (2, 3)},
    ),
    "MountainCar": _CAR,
    "MountainCarContinuous": _CAR,
    "LunarLander": _LANDER,
    "LunarLanderContinuous": _LANDER,
    "BipedalWalker": _BIPEDAL,
    "BipedalWalkerHardcore": _BIPEDAL,
    "Hopper": KnownEnv(_hopper, _planar_names(*_LEG)),
    "Walker2d": KnownEnv(
        _walker, _planar_names(*(f"{side} {part}" for side in ("right", "left") for part in _LEG))
    ),
    "HalfCheetah": KnownEnv(
        _cheetah,
        _planar_names(*(f"{end} {part}" for end in ("back", "front") for part in ("thigh", "shin", "foot"))),
    ),
    "Ant": KnownEnv(partial(_standing, "jump{s} too high or sink{s} too low")),
    "Humanoid": KnownEnv(partial(_standing, "fall{s}")),
    "InvertedPendulum": replace(
        _POLE, names=("cart position", "pole angle", "cart velocity", "pole angular velocity")
    ),
    "InvertedDoublePendulum": _POLE,
    "FrozenLake": KnownEnv(_lake),
    "FrozenLake8x8": KnownEnv(_lake),
    "Taxi": KnownEnv(partial(_reaching, "the drop-off")),
    "CliffWalking": KnownEnv(partial(_reaching, "the goal")),
}
# These change what an ending or a reward means.
_CHANGING = re.compile(
    "terminate_when|healthy_.*range|.*threshold|reward_schedule|xml_file|additional_wrappers"
)


def known_env(env_id: str, arguments: Iterable[str], example: Episode) -> KnownEnv | None:
    """None for any other env, and for one whose arguments have changed its observation or its endings."""
    known = _KNOWN.get(env_id.rpartition("-v")[0])
    if known is None or example.observations is None or any(map(_CHANGING.match, arguments)):
        return None
    return known if len(known.names) in (0, example.observations.shape[1]) else None
