"""Behaviour cloning, on vectors and on Atari frames."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor
from torch.nn import functional

from rollscope.episode import Array
from rollscope.errors import MismatchError, UsageError
from rollscope.learning.clone_net import CloneNet
from rollscope.learning.early_stopping import Keeping, train_keeping_best
from rollscope.learning.saved_state import Fields
from rollscope.policies.protocol import PolicyInput, PolicyOutput
from rollscope.progress import Progress, no_progress

_VALIDATION_SHARE = 0.2
_MOST_VALIDATION_STEPS = 2048


@dataclass(frozen=True, kw_only=True)
class Clone:
    """A policy. Continuous actions are always its mean; discrete ones are sampled unless greedy."""

    net: CloneNet
    action_space: spaces.Box | spaces.Discrete[np.int64]
    prepare: Callable[[Array], Array]
    """Turns the env's observations into what the net was trained on."""
    validation_loss: float
    batch_size: int = 8

    def act(self, step: PolicyInput, /) -> PolicyOutput:
        with torch.inference_mode():
            outputs = self.net(torch.tensor(self.prepare(np.asarray(step.observations)))).numpy()
        space = self.action_space
        if isinstance(space, spaces.Box):
            return PolicyOutput(actions=np.clip(outputs.reshape(-1, *space.shape), space.low, space.high))
        if not step.greedy:
            outputs = outputs - np.log(-np.log(np.maximum(step.uniform(int(space.n)), 1e-300)))
        return PolicyOutput(actions=outputs.argmax(axis=1) + space.start)


def clone_behaviour(
    observations: Array,
    actions: Array,
    action_space: Space[object],
    *,
    prepare: Callable[[Array], Array],
    updates: int,
    rng: np.random.Generator,
    width: int = 128,
    split: tuple[Array, Array] | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    device: str = "cpu",
    keeping: Keeping[CloneNet] | None = None,
    progress: Progress = no_progress,
) -> Clone:
    """Fit actions to the prepared observations that came before them.

    The weights that do best on the validation steps are returned. `split` gives the rows to train on and
    those to validate on, shuffled; by default a random fifth validates.
    """
    if not isinstance(action_space, spaces.Box | spaces.Discrete):
        raise UsageError(f"Cloning needs discrete or continuous actions, not {action_space}.")
    if len(actions) < 10:
        raise UsageError(f"The demonstrations have {len(actions)} steps, too few to clone. Add more.")
    targets, outputs = action_targets(actions, action_space)
    error = functional.mse_loss if isinstance(action_space, spaces.Box) else functional.cross_entropy
    on_frames = observations.ndim > 2
    torch.manual_seed(int(rng.integers(2**31)))
    net = CloneNet(observations, outputs, width, centre=True).to(device)
    optimiser = torch.optim.Adam(net.parameters(), learning_rate or (1e-4 if on_frames else 1e-3))
    if split is None:
        validation, training = np.split(
            rng.permutation(len(actions)), [round(len(actions) * _VALIDATION_SHARE)]
        )
    else:
        training, validation = split
    validation = validation[:_MOST_VALIDATION_STEPS]

    def loss_on(rows: Array) -> Tensor:
        loss: Tensor = error(net(torch.from_numpy(observations[rows])), targets[rows])
        return loss

    def learn() -> float:
        optimiser.zero_grad()
        loss = loss_on(rng.choice(training, batch_size or (32 if on_frames else 128)))
        loss.backward()
        optimiser.step()
        return loss.item()

    def validate() -> float:
        parts = np.array_split(validation, len(validation) // 256 + 1)
        return sum(loss_on(rows).item() * len(rows) for rows in parts) / len(validation)

    keeping = keeping or Keeping()
    keeping.saved.keep(optimiser=optimiser, rng=Fields(rng.bit_generator, "state"))
    best, best_loss = train_keeping_best(net, learn, validate, updates, progress, keeping)
    return Clone(net=best, action_space=action_space, prepare=prepare, validation_loss=best_loss)


def action_targets(actions: Array, space: spaces.Box | spaces.Discrete[np.int64]) -> tuple[Tensor, int]:
    """Indices from 0, or flat actions inside the box; and how many outputs they take."""
    columns = actions.reshape(len(actions), -1)
    if isinstance(space, spaces.Box):
        if columns.shape[1] == space.low.size:
            # Stored actions may be a Gaussian's samples, from before the env clipped them.
            clipped = np.clip(columns, space.low.ravel(), space.high.ravel())
            return torch.tensor(clipped, dtype=torch.float32), space.low.size
    elif columns.shape[1] == 1 and np.isin(columns, space.start + np.arange(space.n)).all():
        return torch.tensor(columns[:, 0] - space.start).long(), int(space.n)
    raise MismatchError(
        f"The demonstrations have actions of shape {list(actions.shape[1:])}, which do not fit {space}. "
        "Name the env that they were recorded in."
    )
