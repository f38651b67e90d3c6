"""Runs Stable-Baselines3's networks in batches, without its distribution objects or global generator."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from stable_baselines3.common.distributions import (
    Distribution,
    SquashedDiagGaussianDistribution,
    StateDependentNoiseDistribution,
    make_proba_distribution,
)
from stable_baselines3.common.policies import BaseModel, BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from rollscope.envs.spaces import Space, is_channels_last_of
from rollscope.episode import Array
from rollscope.policies import distributions
from rollscope.policies.devices import CUDA_ROWS
from rollscope.policies.distributions import Choice
from rollscope.policies.protocol import Policy, PolicyInput, PolicyOutput
from rollscope.policies.sb3_weights import LARGEST_CHEAP_CRITIC, LOG_DEVIATION_RANGE

_STOCK_MODULES = ("stable_baselines3.", "sb3_contrib.", "torch.")
# A subclass may replace these and still act through the stock code.
_BUILDING_OR_TRAINING = {
    "__init__",
    "_build",
    "_build_mlp_extractor",
    "_get_constructor_parameters",
    "evaluate_actions",
    "init_weights",
    "make_features_extractor",
}
_ACTING_PARTS = ("action_dist", "actor", "q_net", "quantile_net")
_PROBE_ROWS = 8


def as_policy(network: BasePolicy, actions: Space, settings: Mapping[str, Any]) -> Policy:
    """`settings` are the algorithm's hyperparameters; `actions` is the env's space."""
    if _is_stock(type(network)):
        return _in_batches(network, actions, settings)
    if _acts_by_stock_code(network) and _agrees_with_predict(network, settings):
        return _in_batches(network, actions, settings)
    return _OwnSubclass(network, actions, settings)


def _is_stock(kind: type) -> bool:
    return kind.__module__.startswith(_STOCK_MODULES)


def _acts_by_stock_code(part: object) -> bool:
    """Whether neither it, nor its actor or distribution, replaces a method that acting may call."""
    classes = type(part).__mro__
    stock = next(filter(_is_stock, classes), None)
    own = [vars(kind) for kind in classes[:-1] if not _is_stock(kind) and kind.__module__ != "abc"]
    replaces = any(
        hasattr(stock, name) and (callable(value) or hasattr(value, "__get__"))
        for members in (*own, vars(part))
        for name, value in members.items()
        if name not in _BUILDING_OR_TRAINING and name not in ("__dict__", "__weakref__")
    )
    if stock is None or replaces:
        return False
    if not isinstance(part, BaseModel):
        return isinstance(part, Distribution)
    inner = [getattr(part, name) for name in _ACTING_PARTS if hasattr(part, name)]
    # The `q_net` of a Q network is its plain stack of layers.
    return all(_acts_by_stock_code(one) for one in inner if type(one) is not nn.Sequential) and (
        not hasattr(part, "action_dist") or _has_usual_distribution(part)
    )


def _has_usual_distribution(part: Any) -> bool:
    """A stock distribution in another's place, such as a squashed Gaussian in PPO, acts differently too."""
    if isinstance(part.action_dist, MaskableDistribution):
        return _is_stock(type(part.action_dist))
    if part.use_sde:
        is_squashed = getattr(part.action_dist, "bijector", None) is not None
        return type(part.action_dist) is StateDependentNoiseDistribution and is_squashed == part.squash_output
    if hasattr(part, "latent_pi"):
        return type(part.action_dist) is SquashedDiagGaussianDistribution
    usual = make_proba_distribution(part.action_space)
    return type(part.action_dist) is type(usual) and not part.squash_output


def _agrees_with_predict(network: BasePolicy, settings: Mapping[str, Any]) -> bool:
    """A last check on a subclass, for whatever its `__init__` may have changed."""
    space = batch_space(network.observation_space, _PROBE_ROWS)
    space.seed(0)
    observations, starts = space.sample(), np.ones(_PROBE_ROWS, dtype=bool)
    step = PolicyInput(observations=observations, starts=starts, rngs=[], greedy=True)
    try:
        ours = _in_batches(network, network.action_space, settings).act(step).actions
        theirs = network.predict(observations, None, starts, deterministic=True)[0]
    except Exception:  # Its parts are not where the stock ones are, or it rejects made-up observations.
        return False
    return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=1e-5)


def _in_batches(network: BasePolicy, actions: Space, settings: Mapping[str, Any]) -> Policy:
    for attribute, kind in (
        ("lstm_actor", _Recurrent),
        ("mlp_extractor", _ActorCritic),
        ("actor", _OffPolicyActor),
        ("q_net", _ActionValues),
        ("quantile_net", _ActionValues),
    ):
        if hasattr(network, attribute):
            return kind(network, actions, settings)
    return _Deterministic(network, actions, settings)


class _Sb3Policy:
    def __init__(self, network: Any, actions: Space, settings: Mapping[str, Any]) -> None:
        self.network = network
        self.settings = settings
        self.needs_action_masks = any("Maskable" in kind.__name__ for kind in type(network).__mro__)
        self.batch_size = 4 if _has_convolutions(network) else 16
        self._env_actions = actions
        self._prepare = _Preparation(network.observation_space, network.normalize_images)

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        with torch.inference_mode():
            (actions, signals), state = self.choose(self._prepare(step.observations), step)
        if self.network.squash_output:
            actions = distributions.from_unit_box(actions, self.network.action_space)
        elif isinstance(self._env_actions, spaces.Box):
            actions = distributions.inside(actions, self.network.action_space)
        return PolicyOutput(
            actions=distributions.inside(actions, self._env_actions), signals=signals, state=state
        )

    def choose(self, inputs: Any, step: PolicyInput) -> tuple[Choice, Any]:
        raise NotImplementedError

    def move_convolutions(self, target: Any) -> None:
        """Run the image extractors on another device. What follows them is small, and stays."""
        for part in self.network.modules():
            extractors = [inner for inner in part.modules() if isinstance(inner, BaseFeaturesExtractor)]
            if extractors == [part] and _has_convolutions(part):
                part.to(target)
                part.register_forward_pre_hook(lambda _, inputs: (_moved(inputs[0], target),))
                part.register_forward_hook(lambda _, __, features: features.to("cpu", torch.float32))
                self.batch_size = CUDA_ROWS


def _has_convolutions(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.Conv2d) for layer in module.modules())


def _moved(inputs: Any, target: Any) -> Any:
    if isinstance(inputs, dict):
        return {key: part.to(target) for key, part in inputs.items()}
    return inputs.to(target)


class _Preparation:
    """`preprocess_obs`, with the questions about the space asked once and not at every step."""

    def __init__(self, space: Space, scale_images: bool) -> None:
        self._space = space
        self._parts = {
            key: _Preparation(part, scale_images) for key, part in getattr(space, "spaces", {}).items()
        }
        self._scale = scale_images and is_image_space(space)
        self._one_hot = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)

    def __call__(self, observations: Any) -> Any:
        if self._parts:
            return {key: prepare(observations[key]) for key, prepare in self._parts.items()}
        if self._one_hot:
            return preprocess_obs(torch.tensor(observations), self._space)
        inputs = torch.from_numpy(observations.astype(np.float32))
        if is_channels_last_of(observations.shape[1:], self._space.shape or ()):
            inputs = inputs.permute(0, 3, 1, 2)
        return inputs / 255.0 if self._scale else inputs


class _ActorCritic(_Sb3Policy):
    """PPO, A2C, TRPO and MaskablePPO."""

    def choose(self, inputs: Any, step: PolicyInput) -> tuple[Choice, Any]:
        network = self.network
        features = network.pi_features_extractor(inputs)
        critic_features = (
            features if network.share_features_extractor else network.vf_features_extractor(inputs)
        )
        actor_input, critic_input, state = self.remember(features, critic_features, step)
        latent, critic_latent = (
            network.mlp_extractor.forward_actor(actor_input),
            network.mlp_extractor.forward_critic(critic_input),
        )
        actions, signals = self._distribution(network.action_net(latent).numpy(), features, latent, step)
        signals["value"] = network.value_net(critic_latent).numpy()[:, 0]
        return (actions, signals), state

    def remember(
        self, features: Tensor, critic_features: Tensor, step: PolicyInput
    ) -> tuple[Tensor, Tensor, Any]:
        return features, critic_features, None

    def _distribution(self, outputs: Array, features: Tensor, latent: Tensor, step: PolicyInput) -> Choice:
        network, space = self.network, self.network.action_space
        if isinstance(space, spaces.Box):
            deviation = (
                _sde_deviation(network, features, latent) if network.use_sde else network.log_std.exp()
            )
            return distributions.gaussian(outputs, deviation.numpy(), step, squash=network.squash_output)
        if isinstance(space, spaces.Discrete):
            return distributions.categorical(outputs, step, step.action_masks)
        if isinstance(space, spaces.MultiDiscrete):
            return distributions.multi_categorical(outputs, space.nvec, step, step.action_masks)
        if self.needs_action_masks:  # MaskablePPO gives each switch two logits.
            return distributions.multi_categorical(
                outputs, np.full(space.shape[0], 2), step, step.action_masks
            )
        return distributions.bernoulli(outputs, step)


class _Recurrent(_ActorCritic):
    def remember(
        self, features: Tensor, critic_features: Tensor, step: PolicyInput
    ) -> tuple[Tensor, Tensor, Any]:
        network = self.network
        actor_memory, critic_memory = step.state or (None, None)
        actor_input, actor_memory = _step_lstm(network.lstm_actor, features, actor_memory, step.starts)
        if network.lstm_critic is not None:
            critic_input, critic_memory = _step_lstm(
                network.lstm_critic, critic_features, critic_memory, step.starts
            )
        else:
            critic_input = actor_input if network.shared_lstm else network.critic(critic_features)
        return actor_input, critic_input, (actor_memory, critic_memory)


def _step_lstm(lstm: nn.LSTM, features: Tensor, memory: Any, starts: Array) -> tuple[Tensor, Any]:
    if memory is not None and starts.any():
        # Not a product with zero, which would keep a NaN from the episode before.
        memory = tuple(part.masked_fill(torch.tensor(starts)[None, :, None], 0) for part in memory)
    output, memory = lstm(features[None], memory)
    return output[0], memory


def _sde_deviation(owner: Any, features: Tensor, latent: Tensor) -> Tensor:
    """gSDE's spread at this state, which is what redrawing its noise matrix at every step gives."""
    if (own_layers := getattr(owner, "sde_features_extractor", None)) is not None:
        latent = own_layers(features)
    variance: Tensor = latent.square() @ owner.action_dist.get_std(owner.log_std).square()
    return (variance + 1e-6).sqrt()


class _OffPolicyActor(_Sb3Policy):
    """SAC, TQC, CrossQ, TD3 and DDPG. The value is Q(s, a) of the action taken."""

    def __init__(self, network: Any, actions: Space, settings: Mapping[str, Any]) -> None:
        super().__init__(network, actions, settings)
        size = sum(
            parameter.numel() for critic in network.critic.q_networks for parameter in critic.parameters()
        )
        self._critics = network.critic.q_networks if size <= LARGEST_CHEAP_CRITIC else []

    def choose(self, inputs: Any, step: PolicyInput) -> tuple[Choice, Any]:
        actor, critic = self.network.actor, self.network.critic
        features = actor.features_extractor(inputs)
        if hasattr(actor, "latent_pi"):
            latent = actor.latent_pi(features)
            deviation = (
                _sde_deviation(actor, features, latent)
                if actor.use_sde
                else actor.log_std(latent).clamp(*LOG_DEVIATION_RANGE).exp()
            )
            actions, signals = distributions.gaussian(
                actor.mu(latent).numpy(), deviation.numpy(), step, squash=True
            )
        else:
            actions, signals = actor.mu(features).numpy(), {}
        if self._critics:
            if critic.features_extractor is not actor.features_extractor:
                features = critic.features_extractor(inputs)
            pair = torch.cat([features, torch.from_numpy(actions)], dim=1)
            estimates = np.stack([head(pair).numpy() for head in self._critics])
            # TQC's actor maximises the mean of its quantiles; the others' targets take the lower critic.
            signals["value"] = (
                estimates.mean(axis=(0, 2)) if estimates.shape[2] > 1 else estimates.min(axis=(0, 2))
            )
        return (actions, signals), None


class _ActionValues(_Sb3Policy):
    """DQN and QR-DQN. Sampling is ε-greedy at the rate that training had reached."""

    def choose(self, inputs: Any, step: PolicyInput) -> tuple[Choice, Any]:
        if hasattr(self.network, "q_net"):
            values = self.network.q_net.q_net(self.network.q_net.features_extractor(inputs))
        else:
            head = self.network.quantile_net
            quantiles = head.quantile_net(head.features_extractor(inputs))
            values = quantiles.view(len(quantiles), head.n_quantiles, -1).mean(dim=1)
        rate = self.settings.get("exploration_rate")
        return distributions.epsilon_greedy(
            values.numpy(), rate if isinstance(rate, float) else 0.0, step
        ), None


class _Deterministic(_Sb3Policy):
    """ARS, which explores in weight space and so has nothing to sample."""

    def choose(self, inputs: Any, step: PolicyInput) -> tuple[Choice, Any]:
        outputs = self.network.action_net(self.network.features_extractor(inputs)).numpy()
        is_discrete = isinstance(self.network.action_space, spaces.Discrete)
        return (distributions.best_index(outputs) if is_discrete else outputs, {}), None


class _OwnSubclass(_Sb3Policy):
    """A subclass that changes how actions are made. Only its own `predict` can be trusted to be right."""

    def __init__(self, network: Any, actions: Space, settings: Mapping[str, Any]) -> None:
        super().__init__(network, actions, settings)
        self.batch_size = 1

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        masks = {"action_masks": step.action_masks} if self.needs_action_masks else {}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(step.uniform(1)[0, 0] * 2**53))
            if getattr(getattr(self.network, "actor", self.network), "use_sde", False):
                self.network.reset_noise()
            actions, state = self.network.predict(
                step.observations, step.state, step.starts, step.greedy, **masks
            )
        return PolicyOutput(actions=distributions.inside(actions, self._env_actions), state=state)
