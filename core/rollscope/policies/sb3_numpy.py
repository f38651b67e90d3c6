"""Reads Stable-Baselines3's stock MLP and CNN policies straight from their weights, so they need no torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.policies.dense import ACTIVATIONS
from rollscope.policies.mlp import BLOCK_ROWS, Head, MlpDesign, MlpPolicy
from rollscope.policies.nature_cnn import CNN_ROWS, NatureCnnPolicy
from rollscope.policies.normalised import Moments
from rollscope.policies.protocol import Policy
from rollscope.policies.sb3_weights import (
    LARGEST_CHEAP_CRITIC,
    TRAINING_ONLY,
    Weights,
    in_current_layout,
    linear_layers,
)

_FAMILIES = {
    "stable_baselines3.common.policies:ActorCriticPolicy": "ppo",
    "stable_baselines3.sac.policies:SACPolicy": "sac",
    "sb3_contrib.tqc.policies:TQCPolicy": "sac",
    "stable_baselines3.td3.policies:TD3Policy": "td3",
    "stable_baselines3.dqn.policies:DQNPolicy": "dqn",
    "sb3_contrib.qrdqn.policies:QRDQNPolicy": "dqn",
}
_CNN_FAMILIES = {
    "stable_baselines3.common.policies:ActorCriticCnnPolicy": "ppo",
    "stable_baselines3.dqn.policies:CnnPolicy": "dqn",
    "sb3_contrib.qrdqn.policies:CnnPolicy": "dqn",
}
_CNN_LAYERS = ("cnn.0", "cnn.2", "cnn.4", "linear.0")
_PARTS = ("weight", "bias")
_ACTION_SPACES = {"ppo": (spaces.Box, spaces.Discrete), "dqn": (spaces.Discrete,)}
# Any other argument may change what the network computes, and leaves it to Stable-Baselines3.
_UNDERSTOOD = {
    "activation_fn",
    "clip_mean",
    "features_extractor_kwargs",
    "log_std_init",
    "n_critics",
    "n_quantiles",
    "net_arch",
    "ortho_init",
    "share_features_extractor",
    "use_sde",
}


@dataclass(frozen=True, kw_only=True)
class Sb3Recipe:
    policy_class: str
    arguments: Mapping[str, Any]
    observations: Space
    actions: Space
    exploration_rate: float

    @property
    def family(self) -> str | None:
        return (_FAMILIES | _CNN_FAMILIES).get(self.policy_class)

    @property
    def is_cnn(self) -> bool:
        return self.policy_class in _CNN_FAMILIES

    @property
    def activation(self) -> str:
        default = "Tanh" if self.family == "ppo" else "ReLU"
        given = self.arguments.get("activation_fn", {":class:": default})
        name = given.get(":class:") if isinstance(given, dict) else None
        return str(name).removeprefix("torch.nn.modules.activation:")

    @property
    def is_stock(self) -> bool:
        """Whether `read_network` understands it."""
        shape = self.observations.shape or ()
        is_image = len(shape) == 3 and shape[0] == min(shape) and self.observations.dtype == np.uint8
        has_one_trunk = self.arguments.get("share_features_extractor", True)
        return (
            self.family is not None
            and self.arguments.keys() <= _UNDERSTOOD
            and set(self.arguments.get("features_extractor_kwargs") or ()) <= {"features_dim"}
            and self.activation in ACTIVATIONS
            and isinstance(self.observations, spaces.Box)
            and (is_image and has_one_trunk if self.is_cnn else len(shape) == 1)
            and isinstance(self.actions, _ACTION_SPACES.get(self.family, spaces.Box))
        )


def read_network(recipe: Sb3Recipe, saved: Weights, env_actions: Space, moments: Moments | None) -> Policy:
    """Raises KeyError or ValueError if the weights are not exactly those that the recipe calls for."""
    reader = _Reader(recipe, saved)
    trunk = reader.read_trunk() if recipe.is_cnn else []
    head = reader.read()
    if moments is not None:
        reader.keep("input_mean", moments.mean[None])
        reader.keep("input_deviation", moments.deviation[None])
        reader.keep("input_clip", np.full((1, 1), moments.clip))
    design = MlpDesign(
        head=head,
        activation=recipe.activation,
        depths=reader.depths,
        shapes={name: array.shape for name, array in reader.arrays.items()},
        trained_actions=recipe.actions,
        env_actions=env_actions,
        block_rows=CNN_ROWS if trunk else BLOCK_ROWS,
    )
    mlp = MlpPolicy(design, reader.arrays)
    return NatureCnnPolicy(trunk, recipe.observations.shape or (), mlp) if trunk else mlp


class _Reader:
    def __init__(self, recipe: Sb3Recipe, saved: Weights) -> None:
        self.arrays: dict[str, Array] = {}
        self.depths: dict[str, int] = {}
        self._recipe = recipe
        self._q_network = "quantile_net" if "qrdqn" in recipe.policy_class else "q_net"
        self._unread = {
            name: array.astype(np.float32, copy=False)
            for name, array in in_current_layout(saved).items()
            if not TRAINING_ONLY.match(name)
        }
        self._inputs, self._actions = spaces.flatdim(recipe.observations), spaces.flatdim(recipe.actions)

    def read_trunk(self) -> list[tuple[Array, Array]]:
        owner = "" if self._recipe.family == "ppo" else f"{self._q_network}."
        names = [f"{owner}features_extractor.{layer}" for layer in _CNN_LAYERS]
        for copy in (f"{role}_{name}.{part}" for role in ("pi", "vf") for name in names for part in _PARTS):
            self._unread.pop(copy, None)
        layers = [(self._unread.pop(f"{name}.weight"), self._unread.pop(f"{name}.bias")) for name in names]
        self._inputs = len(layers[-1][0])
        return layers

    def read(self) -> Head:
        readers = {"ppo": self._ppo, "sac": self._sac, "td3": self._td3, "dqn": self._dqn}
        head = readers[str(self._recipe.family)]()
        if self._unread:
            raise ValueError(f"there is no place for {', '.join(self._unread)}")
        return head

    def keep(self, name: str, matrix: Array) -> None:
        self.arrays[name] = np.ascontiguousarray(matrix)[None]

    def _ppo(self) -> Head:
        width = self._actor([*self._layers("mlp_extractor.policy_net"), "action_net"])
        self._chain("value", [*self._layers("mlp_extractor.value_net"), "value_net"], self._inputs, 1)
        if isinstance(self._recipe.actions, spaces.Discrete):
            return "categorical"
        if self._recipe.arguments.get("use_sde"):
            self._state_dependent_noise("log_std", width)
        else:
            self.keep("deviation", np.exp(self._take("log_std", self._actions))[None])
        return "gaussian"

    def _sac(self) -> Head:
        hidden = self._layers("actor.latent_pi")
        if self._recipe.arguments.get("use_sde"):
            limit = self._recipe.arguments.get("clip_mean", 2.0)
            width = self._actor([*hidden, "actor.mu.0" if limit > 0 else "actor.mu"])
            self._state_dependent_noise("actor.log_std", width)
            self.keep("mean_limit", np.full((1, 1), limit if limit > 0 else np.inf, np.float32))
        else:
            self._chain("log_deviation", ["actor.log_std"], self._actor([*hidden, "actor.mu"]), self._actions)
        self._critics()
        return "squashed_gaussian"

    def _td3(self) -> Head:
        self._actor(self._layers("actor.mu"))
        self._critics()
        return "tanh"

    def _dqn(self) -> Head:
        quantiles = 1 if self._q_network == "q_net" else self._recipe.arguments.get("n_quantiles", 200)
        self._actor(self._layers(f"{self._q_network}.{self._q_network}"), quantiles)
        self.keep("exploration_rate", np.full((1, 1), self._recipe.exploration_rate))
        return "action_values"

    def _actor(self, layers: Sequence[str], outputs_per_action: int = 1) -> int:
        """Returns the width of what the output layer reads."""
        width = self._chain("hidden", layers[:-1], self._inputs)
        self._chain("output", layers[-1:], width, self._actions * outputs_per_action)
        return width

    def _state_dependent_noise(self, name: str, width: int) -> None:
        self.keep("noise_variance", np.square(np.exp(self._take(name, width, self._actions))))

    def _critics(self) -> None:
        names = [name for name in self._unread if name.startswith("critic.qf")]
        if sum(self._unread[name].size for name in names) > LARGEST_CHEAP_CRITIC:
            self._unread = {name: array for name, array in self._unread.items() if name not in names}
            return
        for index in range(self._recipe.arguments.get("n_critics", 2)):
            if not (layers := self._layers(f"critic.qf{index}")):
                raise ValueError("a critic is missing")
            self._chain(f"q{index}", layers, self._inputs + self._actions)

    def _layers(self, prefix: str) -> list[str]:
        return linear_layers(self._unread, prefix)

    def _chain(self, chain: str, layers: Sequence[str], width: int, outputs: int | None = None) -> int:
        for index, layer in enumerate(layers):
            size = len(self._unread[f"{layer}.weight"])
            self.keep(f"{chain}.{index}.weight", self._take(f"{layer}.weight", size, width).T)
            self.keep(f"{chain}.{index}.bias", self._take(f"{layer}.bias", size)[None])
            width = size
        if outputs is not None and (width != outputs or not layers):
            raise ValueError(f"{chain} has the wrong size")
        self.depths[chain] = len(layers)
        return width

    def _take(self, name: str, *shape: int) -> Array:
        if (array := self._unread.pop(name)).shape != shape:
            raise ValueError(f"{name} has the wrong shape")
        return array
