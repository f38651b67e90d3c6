"""The networks of a team in training, stacked in one tensor so that they cost no more calls than one.

Where agents' spaces differ, the smaller are padded with zeros.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from rollscope.envs.teams.protocol import JointSpaces
from rollscope.policies.image_encoder import ImageEncoder, frozen_encoder
from rollscope.policies.team_actors import Actor, Weights, action_size
from rollscope.teams.options import Algorithm, CoachRegConfig, SharedConfig, TeamConfig, TeamRegConfig

Layers = dict[str, Tensor]
_ADAM_SETTINGS = ("lr", "betas", "eps", "weight_decay", "amsgrad")


class Member(NamedTuple):
    """What one network really uses of the stack's shape. Other inputs are always zero."""

    inputs: Sequence[int]
    outputs: int
    small_outputs: bool = False
    """Start near zero, so that a tanh after it is not saturated."""


class Stack:
    """G networks: fc1, ln1, ReLU, fc2, ln2, ReLU, fc3, and with `masks` a linear head `emb` on the inputs.

    With `agents`, the one network has a row of `ids` for each agent that it serves, which is added to fc1's
    outputs. That is the same as reading a one-hot of the agent.

    Attributes:
        weights: [G, P], one network in each row.
        targets: their slowly moving copies.
    """

    def __init__(
        self,
        members: Sequence[Member],
        inputs: int,
        width: int,
        rate: float,
        device: str,
        *,
        masks: int = 0,
        agents: int = 0,
    ) -> None:
        self._members = members
        outputs = max(member.outputs for member in members)
        sizes = {"fc1": (width, inputs), **({"emb": (masks, inputs)} if masks else {})}
        sizes |= {"fc2": (width, width), "fc3": (outputs, width), "ln1": (1, width), "ln2": (1, width)}
        self._shapes = {}
        for layer, shape in sizes.items():
            self._shapes[f"{layer}.weight"] = shape
            self._shapes[f"{layer}.bias"] = (1, width if layer.startswith("ln") else shape[0])
        self._stored = tuple(self._shapes)
        if agents:
            self._shapes["ids"] = (agents, width)
        self._sizes = [math.prod(shape) for shape in self._shapes.values()]
        # Drawn on the CPU, so that every device starts alike.
        self.weights = self._initial(width).to(device).requires_grad_()
        self.targets = self.weights.detach().clone()
        self.optimizer = torch.optim.Adam([self.weights], lr=rate, fused=True)

    def _initial(self, width: int) -> Tensor:
        """As `torch.nn.Linear` and `LayerNorm` begin."""
        rows = torch.zeros(len(self._members), sum(self._sizes))
        for name, block in self.layers(rows).items():
            for member, values in zip(self._members, block, strict=True):
                bound = (len(member.inputs) if name.startswith(("fc1", "emb", "ids")) else width) ** -0.5
                bound = 3e-3 if name == "fc3.weight" and member.small_outputs else bound
                if name.startswith("ln"):
                    values.fill_(name.endswith("weight"))
                else:
                    values.uniform_(-bound, bound)
        return rows

    def layers(self, rows: Tensor) -> Layers:
        """Views of [G, P] as weights [G, out, in], and as biases and gains [G, 1, out]."""
        parts = rows.split_with_sizes(self._sizes, dim=1)
        shapes = self._shapes.items()
        return {name: part.view(-1, *shape) for part, (name, shape) in zip(parts, shapes, strict=True)}

    def state_dicts(self, rows: Tensor) -> list[Layers]:
        """Each network's own, on the CPU, as a torch module with these layers would give it."""
        layers, found = self.layers(rows.detach().cpu()), []
        for index, member in enumerate(self._members):
            own = {name: layers[name][index] for name in self._stored}
            own |= {name: own[name][0] for name in own if name.startswith("ln") or name.endswith("bias")}
            own |= {name: own[name][:, member.inputs] for name in ("fc1.weight", "emb.weight") if name in own}
            own |= {name: own[name][: member.outputs] for name in ("fc3.weight", "fc3.bias")}
            found.append({name: values.clone() for name, values in own.items()})
        return found

    def agent_dicts(self, rows: Tensor, agents: int) -> list[Layers]:
        """What each agent computes with. Its id goes into fc1's bias, so it needs no further input."""
        found = self.state_dicts(rows)
        if "ids" not in self._shapes:
            return found * (agents // len(found))
        ids = self.layers(rows.detach().cpu())["ids"][0]
        return [{**found[0], "fc1.bias": found[0]["fc1.bias"] + own} for own in ids]

    def optimizer_dicts(self) -> list[dict[str, Any]]:
        """Each network's own, as an Adam over that module would give it."""
        settings = {name: self.optimizer.defaults[name] for name in _ADAM_SETTINGS}
        groups = [{**settings, "params": list(range(len(self._stored)))}]
        if not (state := self.optimizer.state.get(self.weights)):
            return [{"state": {}, "param_groups": groups} for _ in self._members]
        found, step = [], int(state["step"])
        moments = zip(self.state_dicts(state["exp_avg"]), self.state_dicts(state["exp_avg_sq"]), strict=True)
        for means, squares in moments:
            own = [
                {"step": step, "exp_avg": means[name], "exp_avg_sq": squares[name]} for name in self._stored
            ]
            found.append({"state": dict(enumerate(own)), "param_groups": groups})
        return found

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "targets": self.targets, "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights.detach().copy_(state["weights"])
        self.targets.copy_(state["targets"])
        self.optimizer.load_state_dict(state["optimizer"])


def forward(layers: Layers, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
    """[N, B, in] to [N, B, out]. A one-hot `mask` [N, B, K] is tiled over the first layer's outputs."""
    hidden = linear(layers, "fc1", inputs)
    if "ids" in layers:
        hidden = hidden + layers["ids"].transpose(0, 1)
    if mask is not None:
        hidden = hidden * mask.repeat(1, 1, hidden.shape[2] // mask.shape[2])
    hidden = _normalised_relu(layers, "ln1", hidden)
    return linear(layers, "fc3", _normalised_relu(layers, "ln2", linear(layers, "fc2", hidden)))


def linear(layers: Layers, layer: str, inputs: Tensor) -> Tensor:
    """A stack of one network serves all N."""
    weight, bias = layers[f"{layer}.weight"], layers[f"{layer}.bias"]
    if len(weight) == 1:
        return functional.linear(inputs, weight.squeeze(0), bias.flatten())
    return torch.baddbmm(bias, inputs, weight.mT)


def _normalised_relu(layers: Layers, layer: str, hidden: Tensor) -> Tensor:
    gain, bias = layers[f"{layer}.weight"], layers[f"{layer}.bias"]
    if len(gain) == 1:
        return functional.layer_norm(hidden, hidden.shape[2:], gain.flatten(), bias.flatten()).relu_()
    # Given a gain and a bias, even these, torch takes a kernel that is half again as fast.
    one, zero = hidden.new_ones(hidden.shape[2]), hidden.new_zeros(hidden.shape[2])
    return torch.addcmul(bias, functional.layer_norm(hidden, hidden.shape[2:], one, zero), gain).relu_()


class Team:
    """Its first weights come from torch's global random stream.

    Attributes:
        reads: [N, R]: the agents whose observations, and then whose actions, each critic reads.
        real: bool [N, 1, A]: the entries of an agent's action that are not padding.
        discrete: bool [N, 1, 1].
    """

    def __init__(self, algorithm: Algorithm, config: TeamConfig, joint: JointSpaces) -> None:
        self.algorithm, self.joint, self.size = algorithm, joint, len(joint.action_spaces)
        self.heads = self.size if isinstance(config, TeamRegConfig) else 1
        self.action_sizes = [action_size(space) for space in joint.action_spaces]
        self.is_discrete = [isinstance(space, spaces.Discrete) for space in joint.action_spaces]
        everyone, device = range(self.size), config.device
        learners = range(1 if algorithm.shared else self.size)

        seen = joint.observation_spaces
        encoders = {str(i): ImageEncoder(seen[i].shape) for i in learners if _is_image(seen[i])}
        self.encoders = nn.ModuleDict(encoders).to(device)
        self.encoder_optimizer = torch.optim.Adam(self.encoders.parameters(), config.lr) if encoders else None
        self.feature_sizes = [
            encoder.size if (encoder := self.encoder(i)) else math.prod(seen[i].shape) for i in everyone
        ]

        ids = self.size if isinstance(config, SharedConfig) and config.agent_ids else 0
        reads = [self._read_by(i, own_first=algorithm.shared and not ids) for i in everyone]
        self.reads = torch.tensor(reads, device=device)
        features, actions = max(self.feature_sizes), max(self.action_sizes)
        self.real = (torch.arange(actions) < torch.tensor(self.action_sizes)[:, None, None]).to(device)
        self.discrete = torch.tensor(self.is_discrete, device=device)[:, None, None]

        width, masks = config.hidden_dim, config.n_masks if isinstance(config, CoachRegConfig) else 0
        actors = [
            Member(
                inputs=list(range(self.feature_sizes[i])),
                outputs=self.action_sizes[i] if self.heads == 1 else actions * self.heads,
                small_outputs=not self.is_discrete[i],
            )
            for i in learners
        ]
        self.policy = Stack(actors, features, width, config.lr, device, masks=masks, agents=ids)
        read = len(reads[0])
        critics = [
            Member(_columns(self.feature_sizes, own) + _columns(self.action_sizes, own, read * features), 1)
            for own in reads[: len(learners)]
        ]
        rate = config.lr * config.lr_critic_coef
        self.critic = Stack(critics, read * (features + actions), width, rate, device, agents=ids)
        self.coach = None
        if masks:
            coach = Member(_columns(self.feature_sizes, list(everyone)), masks)
            self.coach = Stack([coach], self.size * features, width, config.lr, device)

    def _read_by(self, i: int, own_first: bool) -> list[int]:
        if not self.algorithm.centralised:
            return [i]
        everyone = list(range(self.size))
        return [i, *everyone[:i], *everyone[i + 1 :]] if own_first else everyone

    def learner(self, agent: int) -> int:
        """The row of the stacks that holds this agent's networks."""
        return 0 if self.algorithm.shared else agent

    def encoder(self, agent: int) -> ImageEncoder | None:
        found = getattr(self.encoders, str(self.learner(agent)), None)
        return found if isinstance(found, ImageEncoder) else None

    def actors(self) -> list[Actor]:
        """Copies on the CPU, to play with."""
        policies = self.policy.agent_dicts(self.policy.weights, self.size)
        shapes = self.joint.observation_spaces
        return [
            Actor(
                weights=_arrays(policies[i]),
                space=space,
                heads=self.heads,
                own_head=i if self.heads > 1 else 0,
                encoder=frozen_encoder(_arrays(encoder.state_dict()), shapes[i].shape)
                if (encoder := self.encoder(i))
                else None,
            )
            for i, space in enumerate(self.joint.action_spaces)
        ]

    def is_finite(self) -> bool:
        stacks = (stack.weights for stack in (self.policy, self.critic, self.coach) if stack)
        return all(bool(weights.isfinite().all()) for weights in (*stacks, *self.encoders.parameters()))

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        names = ("policy", "critic", "coach", "encoders", "encoder_optimizer")
        return {name: part for name in names if (part := getattr(self, name))}


def _is_image(space: spaces.Box) -> bool:
    return len(space.shape) == 3 and space.dtype == "uint8"


def _columns(sizes: list[int], agents: list[int], start: int = 0) -> list[int]:
    """Where these agents' values lie, when each is padded to the largest size and they are joined."""
    firsts = {agent: start + place * max(sizes) for place, agent in enumerate(agents)}
    return [first + entry for agent, first in firsts.items() for entry in range(sizes[agent])]


def _arrays(tensors: dict[str, Tensor]) -> Weights:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
