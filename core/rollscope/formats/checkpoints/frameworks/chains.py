"""Makes a checkpoint format from a reader of a trainer's config and a reader of its network."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space, describe_space
from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats.checkpoints.bare.config_keys import activation_name
from rollscope.formats.checkpoints.bare.saved_values import Values, side_file_values
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile, Listing
from rollscope.formats.checkpoints.runs import Run
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.checkpoints.state_dicts import describe_state_dict
from rollscope.formats.limits import whole_number
from rollscope.formats.plan import Fact
from rollscope.formats.torch_files import read_structure
from rollscope.policies.chain import ACTIVATIONS, Chain, ChainPolicy, Memory, Step
from rollscope.policies.protocol import Policy
from rollscope.rollout_options import Overrides
from rollscope.specs import PolicySpec

Settings = Mapping[str, Any]
"""What a network needs from the files around it, as JSON. It is part of a rollout's key."""
_SPELLINGS = {"none": "identity", "linear": "identity", "lrelu": "leaky_relu", "crelu": "elu"}


@dataclass(frozen=True, kw_only=True)
class Training:
    settings: Settings = field(default_factory=dict)
    run: Run | None = None
    algorithm: str | None = None
    step: object = None
    samples: bool = False
    """Its trainer evaluates with sampled actions."""
    hides_normalisation: bool = False
    notes: tuple[str, ...] = ()


class Weights:
    """Hands out a state dict's tensors as steps, each once, so that none can be left out unnoticed."""

    def __init__(self, tensors: Mapping[str, Any], unused: str = "(?!)") -> None:
        """`unused` matches the names of what has no part in the actions."""
        named = {re.sub(r"^((module|_orig_mod)\.)+", "", name): value for name, value in tensors.items()}
        self._left = {name: value for name, value in named.items() if not re.search(unused, name)}
        self._inputs: int | None = None
        if any(np.ndim(value) > 2 for value in self._left.values()):
            raise ValueError("it is convolutional, and only this trainer's networks on vectors are run")

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def take(self, name: str) -> Array:
        if name not in self._left:
            raise ValueError(f"it is not one of the trainer's own networks, as it has no {name}")
        return np.asarray(self._left.pop(name), np.float32)

    def dense(self, prefix: str, suffix: str = "") -> Step:
        weight = self.take(f"{prefix}weight{suffix}").T
        bias = self.take(name) if (name := f"{prefix}bias{suffix}") in self else 0
        self._inputs = self._inputs or len(weight)
        return lambda values: values @ weight + bias

    def norm(self, prefix: str, epsilon: float = 1e-5) -> Step:
        """A layer normalisation, or a batch normalisation if it has running moments."""
        gain, offset = self.take(f"{prefix}weight"), self.take(f"{prefix}bias")
        if f"{prefix}running_mean" in self:
            self._left.pop(f"{prefix}num_batches_tracked", None)
            scale = self.running_scaler(prefix, np.inf)
            return lambda values: scale(values) * gain + offset

        def normalise(values: Array) -> Array:
            width = np.sqrt(values.var(axis=1, keepdims=True) + epsilon)
            normalised: Array = (values - values.mean(axis=1, keepdims=True)) / width * gain + offset
            return normalised

        return normalise

    def running_scaler(self, prefix: str, clip: float) -> Step:
        return scaler(
            self.take(f"{prefix}running_mean"), np.sqrt(self.take(f"{prefix}running_var") + 1e-5), clip
        )

    def mlp(
        self, prefix: str, activation: object, *, bare_end: bool = False, epsilon: float = 1e-5
    ) -> list[Step]:
        """A `Sequential`. The activation has the first free place after each dense layer."""
        pattern = re.compile(rf"{re.escape(prefix)}(\d{{1,4}})\.weight")
        places = sorted(int(found[1]) for name in self._left if (found := pattern.fullmatch(name)))
        steps: list[Step] = []
        is_due = False
        for place in places:
            if np.ndim(self._left[f"{prefix}{place}.weight"]) == 2:
                steps.append(self.dense(f"{prefix}{place}."))
                is_due = True
            else:
                steps.append(self.norm(f"{prefix}{place}.", epsilon))
            if is_due and place + 1 not in places and not (bare_end and place == places[-1]):
                steps.append(activation_step(activation))
                is_due = False
        return steps

    def memories(self, prefix: str) -> list[Memory]:
        """The layers of an LSTM or a GRU; none if there is none."""
        layers: list[Memory] = []
        while (name := f"{prefix}weight_hh_l{len(layers)}") in self:
            size, layer = self._left[name].shape[1], len(layers)
            layers.append(
                Memory(self.dense(prefix, f"_ih_l{layer}"), self.dense(prefix, f"_hh_l{layer}"), size)
            )
        return layers

    def inputs(self) -> int:
        """Of the first layer that was handed out. Ask last: it checks that all were."""
        if self._left or not self._inputs:
            extra = next(iter(self._left), "no layers")
            raise ValueError(f"it is not one of the trainer's own networks, as it has {extra}")
        return self._inputs


def activation_step(name: object) -> Step:
    word = str(name).lower()
    if (step := ACTIVATIONS.get(activation_name(word) or _SPELLINGS.get(word, word))) is None:
        raise ValueError(f"its activation, {word[:40]}, is not supported")
    return step


def scaler(centre: Any, width: Any, clip: float = np.inf) -> Step:
    centre, width = np.asarray(centre, np.float32), np.asarray(width, np.float32)
    return lambda values: ((values - centre) / width).clip(-clip, clip)


def half(which: int) -> Step:
    """Of a layer that gives the means and then the spreads."""
    return lambda values: np.split(values, 2, axis=1)[which]


def constant(values: Array) -> Step:
    return lambda _: values


def exp_within(low: float, high: float) -> Step:
    return lambda values: np.exp(values.clip(low, high))


def config_values(path: Path) -> Values:
    """Nothing if there is no such file."""
    return side_file_values(path) if path.is_file() else {}


@contextmanager
def explained(path: Path, trainer: str) -> Iterator[None]:
    """Turns a reader's `ValueError`, or its stumbling over a file that is not as expected, into a refusal."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError) as error:
        cause = str(error) if type(error) is ValueError else f"it is not laid out as expected ({error!r})"
        raise FormatError(
            f"{path} is from {trainer}, and cannot be run: {cause[:300]}. "
            "You can load it in Python, and give roll_out a function from an observation to an action."
        ) from error


@dataclass(frozen=True, kw_only=True)
class Framework:
    """Its functions raise `ValueError`, with the reason, for what is this trainer's and cannot be run."""

    kind: str
    name: str
    read_training: Callable[[Path, Any], Training | None]
    """From the file and its content. None leaves it to later formats, such as that of bare weights."""
    read_chain: Callable[[Any, Settings], Chain]
    read_file: Callable[[Path], Any] | None = None
    """For a file that `torch.save` did not write."""

    def format(self) -> CheckpointFormat:
        return CheckpointFormat(
            recognise=self._recognise, describe=self._describe, load=self._load, is_bare=not self.read_file
        )

    def _content(self, path: Path, *, with_numbers: bool) -> Any:
        return self.read_file(path) if self.read_file else read_structure(path, with_numbers=with_numbers)

    def _recognise(self, file: FoundFile) -> Listing | None:
        try:
            content = self._content(file.path, with_numbers=False)
        except FormatError:
            if self.read_file:
                raise
            return None  # Such as an export, in which the same names occur.
        listing = Listing(format=self.kind)
        try:
            with explained(file.path, self.name):
                if not isinstance(content, dict) or not (training := self.read_training(file.path, content)):
                    return None
                listing = listing._replace(
                    algorithm=training.algorithm, step=whole_number(training.step), run=training.run
                )
                chain = self.read_chain(content, training.settings)
                actions = " or ".join(map(describe_space, chain.action_spaces()))
        except FormatError as error:
            return listing._replace(problem=str(error))
        return listing._replace(takes=f"It takes {chain.inputs} inputs and acts in {actions}.")

    def _describe(self, path: Path, overrides: Overrides) -> SavedAgent:
        if overrides.describes_weights:
            return describe_state_dict(path, overrides)
        with explained(path, self.name):
            content = self._content(path, with_numbers=False)
            if (training := self.read_training(path, content)) is None:
                raise ValueError("its config is gone")
            chain = self.read_chain(content, training.settings)
            actions = chain.action_spaces()
        shown = {"Trainer": self.name, **training.settings}
        facts = (
            Fact(section="Network", name=name, value=str(value)[:300], source="its config")
            for name, value in shown.items()
            if value is not None
        )
        return SavedAgent(
            kind=self.kind,
            files={"weights": path},
            options={"settings": training.settings},
            observation_space=spaces.Box(-np.inf, np.inf, (chain.inputs,)),
            action_spaces=actions,
            sizes_only=True,
            run=training.run,
            normalised=None if training.hides_normalisation else False,
            hides_normalisation=training.hides_normalisation,
            samples=training.samples,
            notes=training.notes,
            facts=tuple(facts),
        )

    def _load(self, spec: PolicySpec, observations: Space, actions: Space) -> Policy:
        path = spec.files["weights"].verified_path()
        with explained(path, self.name):
            chain = self.read_chain(self._content(path, with_numbers=True), spec.options["settings"])
        return ChainPolicy(chain, observations, actions)
