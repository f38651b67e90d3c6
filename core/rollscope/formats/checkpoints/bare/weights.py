"""What a file of bare weights and its neighbours say, and the readings that this leaves open."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.formats.checkpoints.bare.conventions import Heads, Odds, SavedScaler, Trainer, TrainerSettings
from rollscope.formats.checkpoints.bare.guess_network import guess_network, numbered_distance
from rollscope.formats.checkpoints.bare.policy_tensors import check_acts_alone, select_group, without_copies
from rollscope.formats.checkpoints.bare.saved_values import weight_file_values
from rollscope.formats.checkpoints.bare.scalers import find_action_range, find_scaler
from rollscope.formats.checkpoints.bare.settings import trainer_settings
from rollscope.formats.checkpoints.bare.trainers import TRAINERS
from rollscope.formats.checkpoints.bare.weight_marks import WeightMarks, weight_marks
from rollscope.formats.torch_files import read_tensors, tensor_shapes
from rollscope.policies.layers import Network, Shapes, input_shape
from rollscope.policies.reading import ActionRange, Reading

_TD3_REFERENCE = ["l1.weight", "l2.weight", "l3.weight"]
"""The much-copied actor of TD3's authors, which multiplies by the action bound."""
_TD3_HEADS = {
    "tanh bounds": Odds.EXPECTED,
    "linear unscaled": Odds.COMMON,
    "linear bounds": Odds.RARE,
    "tanh twice": Odds.RARE,
    "tanh unscaled": Odds.REMOTE,
}
_GAUSSIAN_HEADS = {
    "linear unscaled": Odds.EXPECTED,
    **dict.fromkeys(("tanh bounds", "linear bounds", "tanh unscaled"), Odds.COMMON),
    "tanh twice": Odds.RARE,
}
_OTHER_HEADS = {
    "tanh bounds": Odds.EXPECTED,
    **dict.fromkeys(("linear unscaled", "tanh unscaled"), Odds.COMMON),
    **dict.fromkeys(("linear bounds", "tanh twice"), Odds.RARE),
}
_OTHER_RECTIFIERS = ("elu", "leaky_relu", "silu", "gelu")
# Of 1,000 sign flips, none comes near the first. Networks trained under tanh stay below the second.
_SURELY_ONE_SIDED, _ONE_SIDED, _EVEN = 6.0, 4.5, 1.5
_STRUCTURED = 4.0


Options = Mapping[Reading, Odds]
"""The values that one or two parts of a reading may take, the likeliest first."""


@dataclass(frozen=True, kw_only=True)
class BareWeights:
    path: Path
    network: Network
    shapes: Shapes
    settings: TrainerSettings
    scaler: SavedScaler | None
    action_range: ActionRange | None

    @cached_property
    def marks(self) -> WeightMarks:
        return weight_marks(self.network, select_group(read_tensors(self.path))[1])

    @cached_property
    def trainer(self) -> Trainer | None:
        """By the names of its layers."""
        return next((trainer for trainer in TRAINERS if trainer.named(self.network)), None)

    @property
    def usually_normalised(self) -> bool:
        """CleanRL's PPO for continuous actions normalises in a wrapper whose statistics it does not save."""
        return "actor_logstd" in self.shapes and self.settings.normalised is None

    @property
    def is_surely_rectified(self) -> bool:
        return self.marks.one_sidedness >= _SURELY_ONE_SIDED

    @property
    def grounds(self) -> str:
        """Why the expected reading is expected, as a clause."""
        clauses = []
        if self.settings.reading.parts():
            clauses.append(f"{self.settings.source} says so")
        elif self._activation_by_marks():
            clauses.append("the signs of its weights show the activation")
        if self.trainer and not self.settings.reading.parts():
            clauses.append(f"its layers are named as {self.trainer.name} names them")
        return " and ".join(clauses)

    def open_parts(self, actions: Space | None, chosen: Reading) -> list[Options]:
        """A reading takes one option from each. What the user or a config has said leaves only one."""
        network, said = self.network, self.settings.reading.updated(chosen)
        parts: list[Options] = []
        if len(network.to_actions) > 1:
            parts.append(self._activations())
        if isinstance(actions, spaces.Box):
            parts.append(self._heads(actions))
        elif said.outputs:
            parts.append({Reading(outputs=said.outputs): Odds.EXPECTED})
        if distances := {numbered_distance(layer) for layer in network.to_actions if layer.norm}:
            first, second = ("after", "before") if 2 in distances else ("before", "after")
            other = {} if distances == {1} else {Reading(norm_order=second): Odds.COMMON}
            parts.append({Reading(norm_order=first): Odds.EXPECTED, **other})
        if network.sees_images(self.shapes):
            other = {} if self._divides_pixels() else {Reading(pixels="bytes"): Odds.RARE}
            parts.append({Reading(pixels="unit"): Odds.EXPECTED, **other})
        if self.scaler is not None:
            parts.append(self._scalers(self.scaler))
        return [_narrowed(options, said) for options in parts]

    def _divides_pixels(self) -> bool:
        return bool(self.trainer and self.trainer.divides_pixels) or is_drex_clone(self.network)

    def _activation_by_marks(self) -> str | None:
        if self.marks.one_sidedness >= _ONE_SIDED:
            return "relu"
        return "tanh" if self.marks.one_sidedness < _EVEN and self.marks.structure >= _STRUCTURED else None

    def _activations(self) -> Options:
        if self.network.sees_images(self.shapes):
            return {Reading(activation="relu"): Odds.EXPECTED}
        by_marks = self._activation_by_marks()
        by_name = self.trainer.activation(self.network, self.shapes) if self.trainer else None
        odds = {"relu": Odds.COMMON, "tanh": Odds.COMMON}
        if by_marks == "relu":
            is_sure = self.is_surely_rectified or by_name == "relu"
            odds = {"relu": Odds.EXPECTED, "tanh": Odds.REMOTE if is_sure else Odds.COMMON}
        elif by_marks == "tanh":
            odds = {"tanh": Odds.EXPECTED, "relu": Odds.COMMON if by_name == "relu" else Odds.RARE}
        elif by_name is not None:
            odds = {by_name: Odds.EXPECTED} | {name: one for name, one in odds.items() if name != by_name}
        elif "critic.0.weight" in self.shapes:
            odds = {"tanh": Odds.COMMON, "relu": Odds.COMMON}
        others = Odds.REMOTE if by_name is not None and by_marks == by_name else Odds.RARE
        for name in _OTHER_RECTIFIERS:
            odds.setdefault(name, Odds.COMMON if name == by_name else others)
        if self.trainer and (common := self.trainer.common_activation):
            rest = {name: max(one, Odds.COMMON) for name, one in odds.items() if name != common}
            odds = {common: Odds.COMMON, **rest}
        return {Reading(activation=name): one for name, one in odds.items()}

    def _heads(self, box: spaces.Box) -> Options:
        is_unit = (box.low == -1).all() and (box.high == 1).all()
        options: dict[Reading, Odds] = {}
        for head, odds in self._likely_heads().items():
            squash, scale = head.split()
            if scale != "saved" and (is_unit or not np.isfinite([box.low, box.high]).all()):
                scale = "unscaled"
            options.setdefault(Reading(squash=squash, action_scale=scale), odds)
        return options

    def _likely_heads(self) -> Heads:
        if self.action_range is not None:
            return {"tanh saved": Odds.EXPECTED, "linear saved": Odds.RARE}
        if self.trainer and (heads := self.trainer.heads(self.network)):
            return heads
        if [layer.weight for layer in self.network.to_actions] == _TD3_REFERENCE:
            return _TD3_HEADS
        return _GAUSSIAN_HEADS if self.network.log_deviation else _OTHER_HEADS

    def _scalers(self, saved: SavedScaler) -> Options:
        first, *others = (
            Reading(scaler="scaled", obs_clip=clip, obs_epsilon=saved.epsilon) for clip in saved.clips
        )
        unused = {} if self.settings.normalised else {Reading(scaler="raw"): Odds.REMOTE}
        return {first: Odds.EXPECTED, **dict.fromkeys(others, Odds.RARE), **unused}


def read_layers(path: Path) -> tuple[Network, Shapes]:
    """From the file's index alone. Raises `ValueError`, with the reason, if they cannot be worked out."""
    everything = tensor_shapes(path)
    check_acts_alone(everything)
    shapes = without_copies(select_group(everything)[1])
    known = (trainer.read_network(shapes, everything) for trainer in TRAINERS)
    network = next(filter(None, known), None) or guess_network(shapes)
    words = set(re.findall(r"[a-z]+", path.stem.lower()))
    is_named_critic = words & {"critic", "crtic"} or (
        words & {"value", "vf"} and network.output_size(shapes) == 1
    )
    if is_named_critic and not words & {"actor", "policy"} and not network.critic:
        raise ValueError("by its name it is a critic, which takes no actions")
    return network, shapes


def read_bare_weights(path: Path, *, own_scaler: bool = True) -> BareWeights:
    """Without `own_scaler`, the user has said which statistics to use.

    Raises:
        ValueError: with the reason, if something on the way from observation to action cannot be applied.
    """
    network, shapes = read_layers(path)
    values = weight_file_values(path)
    inputs = math.prod(input_shape(network.to_actions, shapes))
    settings = trainer_settings(path, values, network.to_actions[0].weight)
    scaler = (settings.scaler or find_scaler(path, values, inputs)) if own_scaler else None
    if scaler is not None and (len(scaler.scaler.centre) != inputs or network.sees_images(shapes)):
        raise ValueError(f"the observation scaler in {scaler.source} does not fit its {inputs} inputs")
    return BareWeights(
        path=path,
        network=network,
        shapes=shapes,
        settings=settings,
        scaler=scaler,
        action_range=settings.action_range or find_action_range(values, network.output_size(shapes)),
    )


def is_drex_clone(network: Network) -> bool:
    names = ["conv1.weight", "conv2.weight", "conv3.weight", "fc1.weight", "output.weight"]
    return [layer.weight for layer in network.to_actions] == names and network.to_actions[0].stride > 1


def likeliest(parts: list[Options]) -> Reading:
    reading = Reading()
    for options in parts:
        reading = reading.updated(next(iter(options)))
    return reading


def _narrowed(options: Options, said: Reading) -> Options:
    own = {part for option in options for part in option.parts()}
    fixed = Reading(**{part: value for part, value in said.parts().items() if part in own})
    narrowed: dict[Reading, Odds] = {}
    for option, odds in options.items():
        narrowed.setdefault(option.updated(fixed), odds)
    return narrowed if len(narrowed) > 1 else dict.fromkeys(narrowed, Odds.EXPECTED)
