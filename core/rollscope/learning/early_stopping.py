"""A training loop that keeps the weights with the lowest validation loss, and can be resumed."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import nn

from rollscope.learning.protocol import DivergedError
from rollscope.learning.saved_state import Fields, SavedRun, TorchRandomness
from rollscope.progress import Progress

Net = TypeVar("Net", bound=nn.Module)
_CHECKS = 20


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
