"""Every checkpoint format. A new one is a module of this package with a `FORMAT`, and a row here.

A module is imported only when one of its files is met, so a scan does not pay for the others.
"""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module

from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile, SelfPlannedFormat

_SEARCHED_BYTES = 1024


@dataclass(frozen=True)
class Row:
    """A file is shown to the module if it matches any of `files`, `entries` and `opening`."""

    module: str
    names: tuple[str, ...]
    """The `Item.format`s that it lists, and the `PolicySpec.kind`s that it loads."""
    files: tuple[str, ...] = ()
    """Patterns of file names. These are also what is fetched from the Hub."""
    entries: tuple[str, ...] = ()
    """Patterns of the names inside a zip."""
    opening: bytes = b""
    """A regular expression to search the first bytes for, in any file that is not named `.zip`."""
    companions: tuple[str, ...] = ()
    """Patterns of other files to fetch from the Hub: those that it needs, or knows by their contents."""

    @cached_property
    def format(self) -> CheckpointFormat | SelfPlannedFormat:
        found: CheckpointFormat | SelfPlannedFormat = import_module(f"{__package__}.{self.module}").FORMAT
        return found

    def matches(self, file: FoundFile) -> bool:
        if _any_of(self.files).match(file.name):
            return True
        if self.entries and any(map(_any_of(self.entries).match, file.entries)):
            return True
        if not self.opening or file.name.endswith(".zip"):
            return False
        return re.search(self.opening, file.opening[:_SEARCHED_BYTES], re.DOTALL) is not None


# The first to recognise a file keeps it, so the particular come before the general.
TABLE: Sequence[Row] = (
    Row("teams", ("team",), files=("model_ep*.pt",), opening=rb"init_dict|agent_params"),
    Row("own_policies", ("rollscope-policy",), files=("*.policy",)),
    Row("atari_irl", ("atari-irl-ppo", "atari-irl-airl"), files=("model", "itr_*.pkl", "params.pkl")),
    Row("atari_irl_clones", ("atari-irl-clone",), files=("*[Cc][Ll][Oo][Nn]*.pkl",)),
    Row("sb3", ("sb3",), files=("*.zip",), entries=("policy.pth", "_stable_baselines3_version")),
    Row("frameworks.sbx", ("sbx",), entries=("_stable_baselines3_version",)),
    Row("sb2", ("sb2",), entries=("parameters",)),
    Row("frameworks.d3rlpy", ("d3rlpy",), files=("*.d3",)),
    Row(
        "frameworks.rllib",
        ("rllib",),
        files=("module_state.pkl", "policy_state.pkl"),
        companions=("*class_and_ctor_args.pkl", "state.pkl"),
    ),
    Row(
        "frameworks.rsl_rl",
        ("rsl-rl",),
        opening=rb"(model|actor|student)_state_dict",
        companions=("agent.yaml", "env.yaml"),
    ),
    Row(
        "frameworks.rl_games",
        ("rl-games",),
        opening=rb"a2c_network|(value|running|reward)_mean_std",
        companions=("*.yaml",),
    ),
    Row(
        "frameworks.sample_factory",
        ("sample-factory",),
        opening=rb"train_step.*env_steps",
        companions=("config.json", "cfg.json"),
    ),
    Row(
        "frameworks.rl_starter_files",
        ("rl-starter-files",),
        files=("status.pt",),
        opening=rb"num_frames.*model_state",
        companions=("log.txt",),
    ),
    Row(
        "openai_baselines",
        ("baselines",),
        files=("*.index",),
        opening=rb"joblib\.numpy_pickle",
        companions=("*.data-*-of-*", "[0-9]" * 5),
    ),
    Row("exports.onnx_files", ("onnx",), files=("*.onnx",), companions=("*.onnx[._]data",)),
    Row("exports.keras_files", ("keras",), files=("*.keras", "*.h5", "*.hdf5", "*.h5f")),
    Row("exports.torch_export", ("torch-export",), files=("*.pt2",)),
    Row("exports.torchscript", ("torchscript",), entries=("*/constants.pkl",), companions=("*.jit",)),
    Row(
        "state_dicts",
        ("state-dict", "own-network"),
        files=("*.pt", "*.pth", "*.pth.tar", "*.safetensors", "*.cleanrl_model"),
        entries=("*/data.pkl",),
        companions=("pytorch_model.bin",),
        # torch.save before it wrote zips, and pickle.dump
        opening=rb"^..\x8a\x0a\x6c\xfc\x9c\x46|^\x80(?=.*(\.weight|_modules)).*torch\._utils",
    ),
    Row("q_tables", ("q-table",), opening=rb"^(\x93NUMPY|\x80[\2-\5])", companions=("*.npy", "*.pickle")),
)
_FILES = tuple(pattern for row in TABLE for pattern in row.files)


def find_format(name: str) -> CheckpointFormat | SelfPlannedFormat | None:
    """By an item's format or a policy's kind."""
    return next((row.format for row in TABLE if name in row.names), None)


def is_named_like_checkpoint(name: str) -> bool:
    return _any_of(_FILES).match(name) is not None


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
