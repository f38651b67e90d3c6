"""The `data` entry of a Stable-Baselines zip, read without unpickling anything."""

import json
import zipfile
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.checkpoints.listing import Listing
from rollscope.formats.checkpoints.runs import whole_number

WEIGHTS_ENTRY = "policy.pth"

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
    text = limits.read_entry(archive, "data", limits.MAX_METADATA_BYTES, source=source)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"The 'data' entry of {source} is damaged. Save or download it again.") from error
    if not isinstance(data, dict):
        raise FormatError(f"The 'data' entry of {source} does not describe an agent. Save it again.")
    return data


def list_sb3(archive: zipfile.ZipFile, source: Path) -> Listing:
    data = read_data(archive, source)
    problem = None
    if module_of(data.get("policy_class")).startswith("sbx."):
        problem = f"{source} holds a JAX agent from SBX, which cannot be run. Wrap it in a Python function."
    return Listing(
        format="sb3",
        algorithm=algorithm_name(data),
        seed=whole_number(data.get("seed")),
        step=whole_number(data.get("num_timesteps")),
        problem=problem,
    )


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
