"""Behaviour cloning on vectors and on Atari frames: the network, and a fit that keeps its best weights."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Generic, TypeVar

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.nn import functional

from rollscope.episode import Array
from rollscope.errors import MismatchError, UsageError
from rollscope.learning.protocol import DivergedError
from rollscope.learning.saved_state import Fields, SavedRun, TorchRandomness
from rollscope.policies.layers import Layer
from rollscope.policies.protocol import PolicyInput, PolicyOutput
from rollscope.progress import Progress, no_progress

_BACKGROUND_FRAMES = 1024
_CONTRAST = 8
Net = TypeVar("Net", bound=nn.Module)
_CHECKS = 20
_VALIDATION_SHARE = 0.2
_MOST_VALIDATION_STEPS = 2048


class CloneNet(nn.Module):
    """The Nature CNN on uint8 [B, 84, 84, 4]; two hidden layers on standardised vectors."""

    mean: Tensor
    scale: Tensor
    background: Tensor | None

    def __init__(self, observations: Array, outputs: int, width: int, *, centre: bool = False) -> None:
        """With `centre`, the mean frame is subtracted, so that a ball of two pixels stands out."""
        super().__init__()
        self._on_frames = observations.ndim > 2
        self.register_buffer("background", None, persistent=False)
        if self._on_frames and centre:
            some = observations[:: -(-len(observations) // _BACKGROUND_FRAMES)]
            self.background = torch.tensor(some.mean(axis=0, dtype=np.float32)).permute(2, 0, 1) / 255
        layers: list[nn.Module] = []
        if self._on_frames:
            for before, after, kernel, stride in ((4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)):
                layers += [nn.Conv2d(before, after, kernel, stride), nn.ReLU()]
            layers += [nn.Flatten(), nn.Linear(3136, 512), nn.ReLU(), nn.Linear(512, outputs)]
        else:
            spread = observations.std(axis=0)
            self.register_buffer("mean", torch.tensor(observations.mean(axis=0)))
            self.register_buffer("scale", torch.tensor(np.where(spread > 1e-6, spread, 1)))
            for before in (observations.shape[1], width):
                layers += [nn.Linear(before, width), nn.ReLU()]
            layers.append(nn.Linear(width, outputs))
        self.layers = nn.Sequential(*layers)

    def hidden(self, inputs: Tensor) -> Tensor:
        inputs = inputs.to(next(self.parameters()).device)
        signal = inputs.permute(0, 3, 1, 2) / 255 if self._on_frames else (inputs - self.mean) / self.scale
        if self.background is not None:
            signal = _CONTRAST * (signal - self.background)
        for layer in list(self.layers)[:-1]:
            signal = layer(signal)
        return signal

    def forward(self, inputs: Tensor) -> Tensor:
        """Inputs and outputs are on the CPU, wherever the weights are."""
        outputs: Tensor = self.layers[-1](self.hidden(inputs))
        return outputs.cpu()

    def as_layers(self) -> tuple[tuple[Layer, ...], dict[str, Array]]:
        """The same function as data, with the standardisation folded into the first layer."""
        weights = {
            name: tensor.cpu().numpy().astype(np.float64) for name, tensor in self.layers.state_dict().items()
        }
        if self.background is not None:
            weights["0.weight"] *= _CONTRAST
            weights["background"] = self.background.cpu().numpy()
        if not self._on_frames:
            weights["0.weight"] /= self.scale.cpu().numpy()
            weights["0.bias"] -= weights["0.weight"] @ self.mean.cpu().numpy()
        layers = tuple(
            Layer(
                weight=f"{index}.weight",
                bias=f"{index}.bias",
                stride=layer.stride[0] if isinstance(layer, nn.Conv2d) else 1,
                activation=None if layer is self.layers[-1] else "relu",
            )
            for index, layer in enumerate(self.layers)
            if isinstance(layer, nn.Conv2d | nn.Linear)
        )
        return layers, weights


@dataclass(frozen=True, kw_only=True)
class Keeping(Generic[Net]):
    """What a fit does at each of its checks. By default, nothing."""

    saved: SavedRun = field(default_factory=lambda: SavedRun(None))
    write: Callable[[Net, float, bool], None] = lambda net, loss, is_last: None
    """Is given the best net so far, its validation loss, and whether the fit is over."""


def train_keeping_best(
    net: Net,
    learn: Callable[[], float],
    validate: Callable[[], float],
    updates: int,
    progress: Progress,
    keeping: Keeping[Net],
) -> tuple[Net, float]:
    """A copy of the net as it was at its lowest validation loss, and that loss."""
    best, lowest, losses, saved = copy.deepcopy(net).eval(), SimpleNamespace(loss=math.inf), [], keeping.saved
    saved.keep(net=net, best=best, lowest=Fields(lowest, "loss"), dropout=TorchRandomness())
    for update in range(saved.step + 1, updates + 1):
        losses.append(learn())
        if not math.isfinite(losses[-1]):
            raise DivergedError("The clone's loss", update)
        if update % -(-updates // _CHECKS) and update < updates:
            progress(update, updates)
            continue
        with torch.no_grad():
            net.eval()
            checked = validate()
        if not math.isfinite(checked):
            raise DivergedError("The clone's loss", update)
        if checked < lowest.loss:
            lowest.loss = checked
            best.load_state_dict(net.state_dict())
        net.train()
        progress(update, updates, clone_loss=float(np.mean(losses)), clone_validation_loss=checked)
        losses.clear()
        keeping.write(best, lowest.loss, update == updates)
        saved.save(update)
    return best, lowest.loss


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
        held_out = round(len(actions) * _VALIDATION_SHARE)
        validation, training = np.split(rng.permutation(len(actions)), [held_out])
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
