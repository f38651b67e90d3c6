"""Makes a checkpoint format of a reader of graphs.

A graph settles everything inside the network. What stood between it and the env is left to the readings of
bare weights, to which the whole network is one layer.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from gymnasium import spaces

from rollscope.envs.spaces import Space
from rollscope.errors import FormatError, RollscopeError, UsageError, describe_error
from rollscope.formats.checkpoints.bare.conventions import Heads, Odds, Trainer, TrainerSettings
from rollscope.formats.checkpoints.bare.weight_marks import WeightMarks
from rollscope.formats.checkpoints.bare.weights import BareWeights
from rollscope.formats.checkpoints.exports.wiring import Analysis
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile, Listing
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.plan import Fact
from rollscope.policies.exported import ExportedPolicy, Graph
from rollscope.policies.layers import Layer, Network
from rollscope.policies.operations import UnknownOperationError
from rollscope.policies.protocol import Policy
from rollscope.policies.reading import Reading, Scaler
from rollscope.rollout_options import Overrides
from rollscope.specs import FileRef, PolicySpec

Files = Mapping[str, Path]
"""By role. The graph is in `weights`."""
_READ_IN_A_SCAN = 32 * 2**20
_CENTRING = ("sub", "add", "batch_norm", "batchnormalization")
_LIKELY_HEADS: Mapping[str, Heads] = {
    "tanh": {"tanh bounds": Odds.EXPECTED, "tanh unscaled": Odds.COMMON, "tanh twice": Odds.RARE},
    "scaled": {"linear unscaled": Odds.EXPECTED, "linear bounds": Odds.RARE},
    "linear": {
        "linear unscaled": Odds.EXPECTED,
        **dict.fromkeys(("tanh bounds", "linear bounds"), Odds.COMMON),
        **dict.fromkeys(("tanh unscaled", "tanh twice"), Odds.RARE),
    },
}
_ENDINGS = {
    "index": "the index of a discrete action",
    "softmax": "the probabilities of discrete actions",
    "tanh": "tanh of the last layer",
    "scaled": "the last layer, transformed",
    "linear": "the last layer as it stands",
}


@dataclass(frozen=True, kw_only=True)
class ExportedWeights(BareWeights):
    analysis: Analysis
    files: Files

    @cached_property
    def marks(self) -> WeightMarks:
        """It is related to no other file, so each gets a trial of its own."""
        seed = [int(FileRef.of(path).sha256, 16) for path in self.files.values()]
        fingerprint = tuple(np.random.default_rng(seed).random(512).round(3).tolist())
        return WeightMarks(one_sidedness=0, structure=0, untrained=False, fingerprint=fingerprint)

    @cached_property
    def trainer(self) -> Trainer:
        name, ending = self.analysis.trainer, self.analysis.wiring.ending
        heads = _LIKELY_HEADS.get(ending)
        if name is not None:
            scale = "bounds" if (name, ending) == ("Stable-Baselines3", "tanh") else "unscaled"
            heads = {f"{'tanh' if ending == 'tanh' else 'linear'} {scale}": Odds.EXPECTED}
        return Trainer(
            name=name or "its graph", heads=lambda _: heads, may_normalise=lambda _: name != "rsl_rl"
        )

    @property
    def usually_normalised(self) -> bool:
        """PPO for continuous actions often trains under `VecNormalize`, which its export leaves out."""
        is_continuous = self.analysis.is_sb3_policy and self.analysis.wiring.ending != "index"
        return is_continuous and self.settings.normalised is None

    @property
    def grounds(self) -> str:
        name = self.analysis.trainer
        return f"{name} exports it so" if name else f"its graph gives {_ENDINGS[self.analysis.wiring.ending]}"


@dataclass(frozen=True, kw_only=True)
class GraphReader:
    name: str
    read: Callable[[Files], Graph]
    """It may raise anything for a file that is damaged."""
    fix: str = "Export it to ONNX."
    companions: Callable[[Path], Files] = lambda _: {}

    def format(self) -> CheckpointFormat:
        return CheckpointFormat(
            recognise=self._recognise,
            describe=self._describe,
            load=self._load,
            is_bare=True,
            open_weights=self._open,
        )

    def _recognise(self, file: FoundFile) -> Listing | None:
        try:
            with self._explained(file.path):
                if file.stamp.size > _READ_IN_A_SCAN:
                    return Listing(format=self.name)
                graph = self.read(self._files(file.path))
                return Listing(
                    format=self.name, takes=f"It takes {'×'.join(map(str, _inputs(graph)))} inputs."
                )
        except RollscopeError as error:
            return Listing(format=self.name, problem=str(error))

    def _open(self, path: Path, overrides: Overrides) -> ExportedWeights:
        words = set(re.findall("[a-z]+", path.stem.lower()))
        with self._explained(path):
            graph = self.read(files := self._files(path))
            analysis = Analysis(graph)
        if analysis.size == 1 and words & {"critic", "value", "vf"} and not words & {"actor", "policy"}:
            raise UsageError(f"{path} is a critic, which takes no actions. Roll out the actor saved with it.")
        asked, ending = Reading.asked(overrides), analysis.wiring.ending
        if (
            overrides.network
            or asked.activation
            or asked.norm_order
            or (asked.squash, ending) == ("linear", "tanh")
        ):
            raise UsageError(f"{path} describes its own layers. Say only how its outputs become actions.")
        # An export of a policy scales its own observations, if it has the arithmetic for that.
        scales = analysis.first_operation in (("div", "mul") if graph.sees_images else _CENTRING)
        takes_bytes = graph.sees_images and (scales or graph.inputs[graph.observation].dtype == np.uint8)
        is_settled = ending in ("index", "softmax")
        return ExportedWeights(
            path=path,
            network=Network(
                actor=(Layer(weight="graph", bias=None),), head="categorical" if is_settled else "plain"
            ),
            shapes={"graph": (analysis.size, *_inputs(graph))},
            settings=TrainerSettings(
                source=path.name,
                reading=Reading(pixels="bytes" if takes_bytes else None),
                normalised=False if scales else None,
            ),
            scaler=None,
            action_range=None,
            analysis=analysis,
            files=files,
        )

    def _describe(self, path: Path, overrides: Overrides) -> SavedAgent:
        weights = self._open(path, overrides)
        (size, *inputs), wiring = weights.shapes["graph"], weights.analysis.wiring
        discrete: tuple[Space, ...] = () if wiring.ending == "tanh" else (spaces.Discrete(size),)
        continuous = (spaces.Box(-np.inf, np.inf, (size,)),) if wiring.ending in _LIKELY_HEADS else ()
        facts = {"Output": _ENDINGS[wiring.ending], "Recurrent state": ", ".join(wiring.memory)}
        return SavedAgent(
            kind=self.name,
            files=weights.files,
            observation_space=spaces.Box(-np.inf, np.inf, inputs),
            action_spaces=discrete + continuous,
            sizes_only=True,
            normalised=weights.settings.normalised,
            greedy_on_atari=wiring.ending != "softmax",
            facts=tuple(
                Fact(section="Network", name=name, value=value, source=path.name)
                for name, value in facts.items()
                if value
            ),
        )

    def _load(self, spec: PolicySpec, observations: Space, actions: Space) -> Policy:
        files, options = {role: file.verified_path() for role, file in spec.files.items()}, spec.options
        if "reading" not in options:
            raise FormatError(
                f"How the outputs of {files['weights']} become actions is open. Roll it out first."
            )
        with self._explained(files["weights"]):
            graph = self.read(files)
            return ExportedPolicy(
                graph,
                Analysis(graph).wiring,
                observations,
                actions,
                reading=Reading(**options["reading"]),
                scaler=Scaler(**options["scaler"]) if options.get("scaler") else None,
            )

    def _files(self, path: Path) -> Files:
        return {"weights": path, **self.companions(path)}

    @contextmanager
    def _explained(self, path: Path) -> Iterator[None]:
        try:
            yield
        except RollscopeError:
            raise
        except UnknownOperationError as error:
            raise FormatError(f"{path} cannot be run: {error}. {self.fix}") from error
        except Exception as error:  # A damaged graph raises almost any type.
            raise FormatError(
                f"{path} is damaged, or its graph does not run ({describe_error(error)[:200]}). If it is "
                "still being written, wait; otherwise export it again."
            ) from error


def _inputs(graph: Graph) -> tuple[int, ...]:
    """(inputs,), or (channels, height, width)."""
    example = graph.inputs[graph.observation]
    if not graph.sees_images:
        return (example.size,)
    first, middle, last = example.shape[1:]
    return (first, middle, last) if first < last else (last, first, middle)
