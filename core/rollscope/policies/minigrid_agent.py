"""The agent of rl-starter-files: three convolutions, and optionally a memory and a reader of the mission."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rollscope.episode import Array
from rollscope.policies import distributions
from rollscope.policies.mission_network import words_of
from rollscope.policies.protocol import PolicyInput, PolicyOutput

_WORDS, _WORD, _MISSION = 100, 32, 128


class MiniGridAgent(nn.Module):
    """Its parts have the names that the saved weights have."""

    def __init__(self, weights: Mapping[str, Array], vocabulary: Mapping[str, int]) -> None:
        super().__init__()
        self._vocabulary = vocabulary
        joined = weights["actor.0.weight"].shape[1]
        self._reads, self._remembers = "word_embedding.weight" in weights, "memory_rnn.weight_ih" in weights
        self._view = joined - _MISSION if self._reads else joined
        self.image_conv = nn.Sequential(
            *(nn.Conv2d(3, 16, 2), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 32, 2), nn.ReLU(), nn.Conv2d(32, 64, 2), nn.ReLU()),
        )
        if self._remembers:
            self.memory_rnn = nn.LSTMCell(self._view, self._view)
        if self._reads:
            self.word_embedding, self.text_rnn = nn.Embedding(_WORDS, _WORD), nn.GRU(_WORD, _MISSION)
        self.actor, self.critic = (
            nn.Sequential(nn.Linear(joined, 64), nn.Tanh(), nn.Linear(64, outputs))
            for outputs in (len(weights["actor.2.bias"]), 1)
        )
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})

    @torch.inference_mode()
    def act(self, step: PolicyInput, /) -> PolicyOutput:
        assert isinstance(step.observations, dict)
        rows, starts = len(step.starts), torch.tensor(step.starts)[:, None]
        past = step.state or [torch.zeros(rows, size) for size in (self._view, self._view, _MISSION)]
        hidden, cell, missions = (part.masked_fill(starts, 0) for part in past)
        images = torch.tensor(step.observations["image"], dtype=torch.float32).permute(0, 3, 1, 2)
        features = self.image_conv(images).flatten(1)
        if self._remembers:
            hidden, cell = self.memory_rnn(features, (hidden, cell))
            features = hidden
        if self._reads:
            for row in np.flatnonzero(step.starts).tolist():
                missions[row] = self._read(words_of(step.observations["mission"][row]))
            features = torch.cat([features, missions], dim=1)
        actions, signals = distributions.categorical(self.actor(features).numpy(), step)
        signals["value"] = self.critic(features)[:, 0].numpy()
        return PolicyOutput(actions=actions, signals=signals, state=(hidden, cell, missions))

    def _read(self, words: Sequence[str]) -> Tensor:
        """Alone, so without padding. As in its trainer, a new word takes the next free number."""
        known = dict(self._vocabulary)
        numbers = [known.setdefault(word, min(len(known) + 1, _WORDS - 1)) for word in words]
        summary: Tensor = self.text_rnn(self.word_embedding(torch.tensor(numbers or [0])))[1][0]
        return summary
