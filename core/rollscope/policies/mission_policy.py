"""Runs a BabyAI clone, on its own mission or, as a control, on a wrong one."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from rollscope.episode import Array
from rollscope.policies import distributions
from rollscope.policies.mission_network import MEMORY, MissionNet, encode_missions, words_of
from rollscope.policies.protocol import PolicyInput, PolicyOutput


class MissionPolicy:
    def __init__(
        self,
        weights: Mapping[str, Array],
        vocabulary: Sequence[str],
        view_size: int,
        decoys: Sequence[str] = (),
    ) -> None:
        """With `decoys`, each episode is told one of them that asks for something else."""
        self._net = MissionNet(len(vocabulary), view_size, len(weights["head.2.bias"])).eval()
        self._net.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        self._vocabulary, self._decoys = vocabulary, decoys

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        assert isinstance(step.observations, dict)
        with torch.inference_mode():
            if step.state is None:
                blank = self._net.read(torch.ones(len(step.starts), 1, dtype=torch.long))
                films, memory = blank, torch.zeros(len(step.starts), MEMORY)
            else:
                films, memory = (part.clone() for part in step.state)
            for row in np.flatnonzero(step.starts).tolist():
                told = self._told(step.observations["mission"][row], step.rngs[row])
                # Alone, since a longer mission in another row would change its padding and so its rounding.
                films[row] = self._net.read(torch.from_numpy(encode_missions([told], self._vocabulary)))[0]
                memory[row] = 0
            logits, memory = self._net.step(films, torch.tensor(step.observations["image"]), memory)
        actions, signals = distributions.categorical(logits.numpy(), step)
        return PolicyOutput(actions=actions, signals=signals, state=(films, memory))

    def _told(self, mission: str, rng: np.random.Generator | None) -> str:
        others = [decoy for decoy in self._decoys if _meaning(decoy) != _meaning(mission)]
        return others[rng.integers(len(others))] if others and rng is not None else mission


def _meaning(mission: str) -> list[str]:
    return [word for word in words_of(mission) if word not in ("a", "the")]
