"""What a file of bare weights and its neighbours say, and the readings that this leaves open."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.errors import FormatError
from rollscope.formats.checkpoints.bare.conventions import Heads, Odds, SavedScaler, Trainer, TrainerSettings
from rollscope.formats.checkpoints.bare.file_roles import critic_files, is_named_critic
from rollscope.formats.checkpoints.bare.guess_network import (
    QUANTILE_LEVELS,
    guess_network,
    is_critic_alone,
    numbered_distance,
)
from rollscope.formats.checkpoints.bare.own_code import OwnCode, read_own_code, without_idle
from rollscope.formats.checkpoints.bare.policy_tensors import check_acts_alone, policy_tensors, without_noise
from rollscope.formats.checkpoints.bare.saved_values import weight_file_values
from rollscope.formats.checkpoints.bare.scalers import find_action_range, find_scaler
from rollscope.formats.checkpoints.bare.settings import trainer_settings
from rollscope.formats.checkpoints.bare.trainers import TRAINERS
from rollscope.formats.checkpoints.bare.weight_marks import WeightMarks, weight_marks
from rollscope.formats.checkpoints.bare.whole_modules import module_reading, policy_module
from rollscope.formats.checkpoints.source_files import normalises_in_sources
from rollscope.formats.torch_files import read_tensors, tensor_shapes
from rollscope.formats.walk import list_names
from rollscope.policies.layers import Network, Shapes, input_shape
from rollscope.policies.reading import DISTRIBUTIONS, ActionRange, Reading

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
RECTIFIERS = ("relu", "elu", "leaky_relu", "silu", "gelu")
_PPO_PYTORCH_HEADS = {
    "tanh unscaled": Odds.EXPECTED,
    "tanh bounds": Odds.COMMON,
    **dict.fromkeys(("linear unscaled", "linear bounds", "tanh twice"), Odds.RARE),
}
# A deterministic or reparameterised actor learns through its critic, and so through no clipping.
_UNSQUASHED = dict.fromkeys(("linear unscaled", "linear bounds"), Odds.REMOTE)
_OFF_POLICY = re.compile(r"(?i)(?<![a-z])(ddpg|td3|sac)(?![a-z])|(?-i:DDPG|TD3)")
_BETA_HEADS = {"beta_mean bounds": Odds.EXPECTED}
_USUAL_ATOMS, _FEWEST_ATOMS, _MOST_ACTIONS = 51, 8, 32


Options = Mapping[Reading, Odds]
"""The values that one or two parts of a reading may take, the likeliest first."""


class CriticError(ValueError):
    """The file holds a critic, and no policy."""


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
        return weight_marks(self.network, policy_tensors(read_tensors(self.path)))

    @cached_property
    def trainer(self) -> Trainer | None:
        """By the names of its layers."""
        return next((trainer for trainer in TRAINERS if trainer.named(self.network)), None)

    @cached_property
    def code(self) -> OwnCode:
        """Code may have changed since training, so it counts only where the weights do not contradict it."""
        if self.trainer and not self.trainer.is_copied:
            return OwnCode()
        code, marks = read_own_code(self.path, self.network, self.shapes), self.marks
        if code.reading.activation == "tanh":
            return OwnCode() if marks.is_surely_rectified else code
        # On-policy training can leave a rectifier's weights as even as tanh's, so that only raises a doubt.
        return replace(code, is_plain=False) if marks.activation == "tanh" else code

    @cached_property
    def is_off_policy(self) -> bool:
        """By its name, or by a critic, in its file or beside it, that takes actions too."""
        if self.network.log_deviation or self.network.critic:
            return False
        if _OFF_POLICY.search("/".join(self.path.parts[-3:])):
            return True
        wanted = (math.prod(input_shape(self.network.to_actions, self.shapes)) + self.outputs,)
        critics = critic_files(self.path.name, list_names(self.path.parent).files)
        with suppress(FormatError):
            files = (tensor_shapes(self.path.with_name(name)) for name in (self.path.name, *critics))
            return any(shape[1:] == wanted for shapes in files for shape in shapes.values())
        return False

    @property
    def outputs(self) -> int:
        return self.shapes[self.network.actor[-1].weight][0]

    def action_counts(self, chosen: Reading) -> list[int]:
        """How many actions it may have, if each has some number of quantiles or atoms."""
        network, said = self.network, self.settings.reading.updated(chosen).outputs
        if network.head not in ("plain", "action_values") or network.output_size(self.shapes) != self.outputs:
            return []
        most = min(self.outputs // (2 if said in DISTRIBUTIONS else _FEWEST_ATOMS), _MOST_ACTIONS)
        return [count for count in range(2, most + 1) if not self.outputs % count]

    @property
    def usually_normalised(self) -> bool:
        """CleanRL's PPO for continuous actions normalises in a wrapper whose statistics it does not save."""
        return "actor_logstd" in self.shapes and self.settings.normalised is None

    @property
    def grounds(self) -> str:
        """Why the expected reading is expected, as a clause."""
        clauses = []
        if self.settings.reading.parts():
            clauses.append(f"{self.settings.source} says so")
        elif self.code.reading.parts():
            clauses.append(f"the code in {self.code.source} says so")
        elif self.marks.activation:
            clauses.append("the signs of its weights show the activation")
        if self.trainer and not (self.settings.reading.parts() or self.code.reading.parts()):
            clauses.append(f"its layers are named as {self.trainer.name} names them")
        return " and ".join(clauses)

    def is_ppo_pytorch(self, actions: Space | None) -> bool:
        """The much-copied PPO-PyTorch keeps its spread out of the file. With discrete actions, nothing
        tells its layers from anyone else's."""
        weights = [f"{role}.{place}.weight" for role in ("actor", "critic") for place in (0, 2, 4)]
        is_alike = [
            name for name in self.shapes if not name.endswith("bias")
        ] == weights and self.network.critic
        return bool(is_alike) and self.shapes[weights[0]][0] == 64 and isinstance(actions, spaces.Box)

    def open_parts(self, actions: Space | None, chosen: Reading) -> list[Options]:
        """A reading takes one option from each. What the user or a config has said leaves only one."""
        network, said = self.network, self.settings.reading.updated(chosen)
        parts: list[Options] = []
        if any(layer.activation and not layer.slope for layer in network.to_actions):
            parts.append(self._activations(actions))
        if isinstance(actions, spaces.Box):
            parts.append(self._heads(actions))
        elif isinstance(actions, spaces.Discrete) and actions.n != self.outputs:
            parts.append(self._distributions(int(actions.n)))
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
        coded = self.code.reading
        if isinstance(actions, spaces.Box) and (self.action_range or _is_unit(actions) or network.beta_layer):
            coded = replace(coded, action_scale=None, squash=None if network.beta_layer else coded.squash)
        return [_narrowed(_favouring(options, coded), said) for options in parts]

    def _divides_pixels(self) -> bool:
        return bool(self.trainer and self.trainer.divides_pixels) or is_drex_clone(self.network)

    def _distributions(self, count: int) -> Options:
        """For a network with several outputs for each of `count` actions."""
        network = self.network
        has_levels = any(map(QUANTILE_LEVELS.search, self.shapes))
        kinds = ["atoms"] if network.atoms else ["quantiles"] if has_levels else ["atoms", "quantiles"]
        odds = dict.fromkeys(kinds, Odds.COMMON)
        # A trial on images is too short to correct a guess.
        if network.atoms or (self.outputs == count * _USUAL_ATOMS and not network.sees_images(self.shapes)):
            odds[kinds[0]] = Odds.EXPECTED
        if len(kinds) > 1 or not self.trainer:
            odds |= {f"{kind}_first": Odds.RARE if kind == "atoms" else Odds.COMMON for kind in kinds}
        return {Reading(outputs=name): odds[name] for name in sorted(odds, key=odds.__getitem__)}

    def _activations(self, actions: Space | None) -> Options:
        if self.network.sees_images(self.shapes):
            return {Reading(activation="relu"): Odds.EXPECTED}
        by_marks = self.marks.activation
        by_name = self.trainer.activation(self.network, self.shapes) if self.trainer else None
        by_name = "tanh" if self.is_ppo_pytorch(actions) else by_name
        odds = {"relu": Odds.COMMON, "tanh": Odds.COMMON}
        if by_marks == "relu":
            is_sure = self.marks.is_surely_rectified or by_name == "relu"
            odds = {"relu": Odds.EXPECTED, "tanh": Odds.REMOTE if is_sure else Odds.COMMON}
        elif by_marks == "tanh":
            odds = {"tanh": Odds.EXPECTED, "relu": Odds.COMMON if by_name == "relu" else Odds.RARE}
        elif by_name is not None:
            odds = {by_name: Odds.EXPECTED} | {name: one for name, one in odds.items() if name != by_name}
        elif "critic.0.weight" in self.shapes:
            odds = {"tanh": Odds.COMMON, "relu": Odds.COMMON}
        is_just_relu = by_marks == "relu" and self.marks.has_dead_units
        others = Odds.REMOTE if is_just_relu or (by_name is not None and by_marks == by_name) else Odds.RARE
        for name in RECTIFIERS:
            odds.setdefault(name, Odds.COMMON if name == by_name else others)
        if self.trainer and (common := self.trainer.common_activation):
            rest = {name: max(one, Odds.COMMON) for name, one in odds.items() if name != common}
            odds = {common: Odds.COMMON, **rest}
        return {Reading(activation=name): one for name, one in odds.items()}

    def _heads(self, box: spaces.Box) -> Options:
        options: dict[Reading, Odds] = {}
        for head, odds in self._likely_heads(box).items():
            squash, scale = head.split()
            if scale != "saved" and (_is_unit(box) or not np.isfinite([box.low, box.high]).all()):
                scale = "unscaled"
            reading = Reading(squash=squash, action_scale=scale)
            options[reading] = min(odds, options.get(reading, odds))
        return options

    def _likely_heads(self, box: spaces.Box) -> Heads:
        if self.network.beta_layer:
            return _BETA_HEADS
        if self.action_range is not None:
            return {"tanh saved": Odds.EXPECTED, "linear saved": Odds.RARE}
        if self.trainer and (heads := self.trainer.heads(self.network)):
            return heads
        if self.is_ppo_pytorch(box):
            return _PPO_PYTORCH_HEADS
        heads = _GAUSSIAN_HEADS if self.network.log_deviation else _OTHER_HEADS
        heads = _TD3_HEADS if is_td3_reference(self.network) else heads
        return heads | _UNSQUASHED if self.is_off_policy else heads

    def _scalers(self, saved: SavedScaler) -> Options:
        first, *others = (
            Reading(scaler="scaled", obs_clip=clip, obs_epsilon=saved.epsilon) for clip in saved.clips
        )
        unused = {} if self.settings.normalised else {Reading(scaler="raw"): Odds.REMOTE}
        return {first: Odds.EXPECTED, **dict.fromkeys(others, Odds.RARE), **unused}


def read_layers(path: Path) -> tuple[Network, Shapes]:
    """From the file's index alone. Raises `ValueError`, with the reason, if they cannot be worked out."""
    everything = tensor_shapes(path)
    shapes = policy_tensors(everything)
    last = [shape for name, shape in shapes.items() if name.endswith("weight")][-1:]
    is_named = is_named_critic(path, one_output=bool(last) and last[0][:1] == (1,))
    has_actor = any(re.search(r"(?i)(^|[./])(actor|policy|pi)(?!_?critic)", name) for name in everything)
    if (is_named and not has_actor) or is_critic_alone(shapes):
        raise CriticError("it is a critic, which takes no actions")
    check_acts_alone(everything)
    known = (trainer.read_network(shapes, everything) for trainer in TRAINERS)
    if network := next(filter(None, known), None):
        return network, shapes
    try:
        return guess_network(shapes), shapes
    except ValueError:
        used = without_idle(path, shapes)
        if not 0 < len(used) < len(shapes):
            raise
    return guess_network(used), shapes


def read_bare_weights(path: Path, *, own_scaler: bool = True) -> BareWeights:
    """Without `own_scaler`, the user has said which statistics to use.

    Raises:
        ValueError: with the reason, if something on the way from observation to action cannot be applied.
    """
    network, shapes = read_layers(path)
    values = without_noise(weight_file_values(path))
    inputs = math.prod(input_shape(network.to_actions, shapes))
    settings = trainer_settings(path, values, network.to_actions[0].weight)
    if (module := policy_module(path)) and (shown := module_reading(module, network)).parts():
        settings = replace(settings, source=path.name, reading=settings.reading.updated(shown))
    scaler = (settings.scaler or find_scaler(path, values, inputs)) if own_scaler else None
    if scaler is None and settings.normalised is None and normalises_in_sources(path):
        settings = replace(settings, normalised=True)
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


def is_td3_reference(network: Network) -> bool:
    """The much-copied actor of TD3's authors, which multiplies by the action bound."""
    return [layer.weight for layer in network.to_actions] == ["l1.weight", "l2.weight", "l3.weight"]


def is_drex_clone(network: Network) -> bool:
    names = ["conv1.weight", "conv2.weight", "conv3.weight", "fc1.weight", "output.weight"]
    return [layer.weight for layer in network.to_actions] == names and network.to_actions[0].stride > 1


def likeliest(parts: list[Options]) -> Reading:
    reading = Reading()
    for options in parts:
        reading = reading.updated(next(iter(options)))
    return reading


def _is_unit(box: spaces.Box) -> bool:
    return bool((box.low == -1).all() and (box.high == 1).all())


def _favouring(options: Options, coded: Reading) -> Options:
    """Whatever differs from the code is remote. It stays, so that a trial can show the code to be stale."""
    fitting = {option: odds for option, odds in options.items() if option in _narrowed({option: odds}, coded)}
    favoured = _narrowed(fitting or options, coded)
    return {**favoured, **{option: Odds.REMOTE for option in options if option not in favoured}}


def _narrowed(options: Options, said: Reading) -> Options:
    own = {part for option in options for part in option.parts()}
    fixed = Reading(**{part: value for part, value in said.parts().items() if part in own})
    narrowed: dict[Reading, Odds] = {}
    for option, odds in options.items():
        # The raw option has no clip or epsilon, so it cannot stand in for a scaled one.
        if (option.scaler, fixed.scaler) != ("raw", "scaled"):
            narrowed.setdefault(option.updated(fixed), odds)
    return narrowed if len(narrowed) > 1 else dict.fromkeys(narrowed, Odds.EXPECTED)
