"""The networks of a team in training. Where agents' spaces differ, the smaller are padded with zeros."""

import math
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from rollscope.envs.teams.joint import JointSpaces
from rollscope.policies.image_encoder import ImageEncoder, frozen_encoder
from rollscope.policies.team_actors import Actor, Weights, action_size
from rollscope.teams.options import Algorithm, CoachRegConfig, SharedConfig, TeamConfig, TeamRegConfig
from rollscope.teams.training.stacks import Member, Stack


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
        self.encoders = nn.ModuleDict(
            {str(i): ImageEncoder(seen[i].shape) for i in learners if _is_image(seen[i])}
        )
        self.encoders.to(device)
        self.encoder_optimizer = (
            torch.optim.Adam(self.encoders.parameters(), config.lr) if self.encoders else None
        )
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
        self.critic = Stack(
            critics, read * (features + actions), width, config.lr * config.lr_critic_coef, device, agents=ids
        )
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
    return [
        start + place * max(sizes) + entry
        for place, agent in enumerate(agents)
        for entry in range(sizes[agent])
    ]


def _arrays(tensors: dict[str, Tensor]) -> Weights:
    return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
