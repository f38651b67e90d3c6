"""Picks the policy out of a file that may also hold critics, target copies, scalers and optimisers."""

import re
from collections.abc import Mapping
from typing import TypeVar

from rollscope.policies.layers import Shapes

T = TypeVar("T")
_WRAPPED = re.compile(r"^((module|_orig_mod)\.)+")
COPY = re.compile(r"target|(^|[._])(targ|tgt|old|ema)([._]|$)|^_actor_critic\.", re.IGNORECASE)
_CRITIC = re.compile(r"critic|value|qf|q_funcs|discriminator|reward|optim", re.IGNORECASE)
_POLICY = re.compile(r"actor|policy|agent|^pi(_|$)", re.IGNORECASE)
_ON_THE_WAY = re.compile(
    r"encoder|decoder|extractor|feature|embed|backbone|trunk|torso|imitator|perturb|rnn|lstm|gru|memory|head",
    re.IGNORECASE,
)
_OBSERVATIONS = r"obs|(^|[._/])(ob|states?|inputs?)([._/]|$)"
STATISTICS = r"norm|rms|scaler|preprocessor|running|filter"
SCALER_PART = re.compile(
    rf"({_OBSERVATIONS}|{STATISTICS}).*(mean|mu|avg|var|variance|std|stddev|sigma|scale|count|n|eps|epsilon)_?$"
    r"|^_?(mean|var)$",
    re.IGNORECASE,
)
ACTION_PART = re.compile(r"(^|[._/])(action_(scale|bias|bound|limit)|max_action|act_limit)$")
_MEAN_WEIGHT = re.compile(r"(?i)(?<![^./])((weight|bias|w|b)_(mu|mean)|(mu|mean)_(weight|bias|w|b))$")
_NOISE = re.compile(
    r"(?i)(?<![^./])((weight|bias|w|b)_(sigma|std|eps(ilon)?|noise)|(sigma|std|eps(ilon)?|noise)_(weight|bias|w|b)"
    r"|eps(ilon)?_(in|out|input|output|[ijpq]))$"
)


def is_scale_name(name: str) -> bool:
    """Whether `find_scaler` and `find_action_range` answer for this tensor of a state dict."""
    return bool(SCALER_PART.search(name) or ACTION_PART.search(name))


def select_group(tensors: Mapping[str, T]) -> tuple[str, dict[str, T]]:
    """The name of the policy's state dict within the file, and its tensors."""
    chosen = min(_groups(tensors), key=_rank, default="")
    return chosen, _members(tensors, chosen)


def policy_tensors(tensors: Mapping[str, T]) -> dict[str, T]:
    """The policy's state dict, under the names that its `Network` uses."""
    return without_noise(without_copies(select_group(tensors)[1]))


def without_noise(tensors: Mapping[str, T]) -> dict[str, T]:
    """Each noisy layer as the dense layer of its mean weights, which is how it acts in evaluation."""
    return {_plain_name(name): tensor for name, tensor in tensors.items() if not _NOISE.search(name)}


def is_weight(name: str) -> bool:
    return _plain_name(name).endswith("weight")


def without_copies(tensors: Mapping[str, T]) -> dict[str, T]:
    """A state dict without the target networks inside it, unless it holds nothing else."""
    kept = {name: tensor for name, tensor in tensors.items() if not COPY.search(name)}
    return kept if any(map(is_weight, kept)) else dict(tensors)


def check_acts_alone(shapes: Shapes) -> None:
    """Raises `ValueError` if another network in the file may have a part in the actions."""
    chosen, own = select_group(shapes)
    for group in _groups(shapes):
        if group == chosen or COPY.search(group):
            continue
        is_critic = _rank(group)[1]
        # d3rlpy's discrete BCQ keeps only those of its Q network's actions that its imitator finds likely.
        if (_ON_THE_WAY.search(group) and not is_critic) or (chosen, group) == ("imitator", "q_funcs"):
            raise ValueError(f"'{chosen}' and '{group}' may both have a part in its actions")
        # A tuple starts with its actor.
        if _rank(group) == _rank(chosen) and not group.isdecimal() and _members(shapes, group) == own:
            raise ValueError(f"either '{chosen}' or '{group}' may be the policy")


def _plain_name(name: str) -> str:
    return _MEAN_WEIGHT.sub(lambda found: "weight" if "w" in found[0].lower() else "bias", name)


def _groups(tensors: Mapping[str, object]) -> list[str]:
    return list(dict.fromkeys(name.rpartition("/")[0] for name in tensors if is_weight(name)))


def _rank(group: str) -> tuple[bool, bool, bool, bool]:
    is_policy = bool(_POLICY.search(group))
    is_critic = bool(_CRITIC.search(group)) and "actor" not in group
    return bool(COPY.search(group)), is_critic, not is_policy, bool(_ON_THE_WAY.search(group))


def _members(tensors: Mapping[str, T], group: str) -> dict[str, T]:
    parts = {name: name.rpartition("/") for name in tensors}
    return {_WRAPPED.sub("", part[2]): tensors[name] for name, part in parts.items() if part[0] == group}
