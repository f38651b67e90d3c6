"""The `data` entry of a Stable-Baselines zip, read without unpickling anything."""

import json
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError
from rollscope.formats import limits

WEIGHTS_ENTRY = "policy.pth"
NORMALISED_KEY = "_normalised_observations"
"""In the zips that Rollscope trains: whether `VecNormalize` scaled the observations."""
_FIRST_HEADER = struct.Struct("<4s4xH4xI4xI8s")
_DIRECTORY_BYTES = 1024
_LARGEST_PEEK = 2**23

_BY_POLICY_MODULE = {
    "sb3_contrib.common.recurrent.policies": "RecurrentPPO",
    "sb3_contrib.common.maskable.policies": "MaskablePPO",
    "sb3_contrib.qrdqn.policies": "QR-DQN",
}
# Each algorithm saves its own hyperparameters. The first whose keys are all present is the one.
_BY_KEYS = (
    ("RecurrentPPO", {"_last_lstm_states"}),
    ("TRPO", {"cg_damping"}),
    ("PPO", {"n_epochs"}),
    ("A2C", {"n_steps", "gae_lambda"}),
    ("ARS", {"n_delta"}),
    ("TQC", {"top_quantiles_to_drop_per_net"}),
    ("CrossQ", {"target_entropy", "policy_delay"}),
    ("SAC", {"target_entropy"}),
    ("TD3", {"policy_delay"}),
    ("QR-DQN", {"exploration_fraction", "n_quantiles"}),
    ("DQN", {"exploration_fraction"}),
)


def read_data(archive: zipfile.ZipFile, source: Path) -> dict[str, Any]:
    return _parse_data(limits.read_entry(archive, "data", limits.MAX_METADATA_BYTES, source=source), source)


def peek_at_data(path: Path, size: int) -> dict[str, Any] | None:
    """`data` from a whole zip that is laid out just as Stable-Baselines3 writes it; otherwise None.

    A scan meets thousands of these, and two reads cost a fifth of what `zipfile` does.
    """
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            header = file.read(_FIRST_HEADER.size)
            magic, method, checksum, length, name = _FIRST_HEADER.unpack(header)
            if (magic, method, name) != (b"PK\3\4", 0, b"\4\0\0\0data") or length > _LARGEST_PEEK:
                return None
            text = file.read(length)
            file.seek(max(0, size - _DIRECTORY_BYTES))
            directory = file.read(_DIRECTORY_BYTES)
    except (OSError, struct.error):
        return None
    is_whole = directory[-22:-18] == b"PK\5\6" and WEIGHTS_ENTRY.encode() in directory
    return _parse_data(text, path) if is_whole and zlib.crc32(text) == checksum else None


def _parse_data(text: bytes, source: Path) -> dict[str, Any]:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"The 'data' entry of {source} is damaged. Save or download it again.") from error
    if not isinstance(data, dict):
        raise FormatError(f"The 'data' entry of {source} does not describe an agent. Save it again.")
    return data


def algorithm_name(data: dict[str, Any]) -> str | None:
    name = _BY_POLICY_MODULE.get(module_of(data.get("policy_class")))
    name = name or next((name for name, keys in _BY_KEYS if data.keys() >= keys), None)
    if name == "TD3" and data["policy_delay"] == 1 and data.get("target_noise_clip") == 0:
        name = "DDPG"
    uses_her = "n_sampled_goal" in data or ".her." in module_of(data.get("replay_buffer_class"))
    return f"{name}+HER" if name and uses_her else name


def module_of(entry: object) -> str:
    """Beside each pickled class, the entry lists that class's attributes as text."""
    return str(entry.get("__module__", "")) if isinstance(entry, dict) else ""
