"""The names of a Stable-Baselines3 network's weights, as of any version. Imports no torch."""

import re

from rollscope.episode import Array

Weights = dict[str, Array]
TRAINING_ONLY = re.compile(r"\w+_target\.")
LOG_DEVIATION_RANGE = (-20, 2)
LARGEST_CHEAP_CRITIC = 1_000_000
"""In weights. A larger Q network is not run, since it would cost more than the actor."""


def linear_layers(weights: Weights, prefix: str) -> list[str]:
    """The names of the linear layers of one `nn.Sequential`, in order."""
    pattern = re.compile(rf"{re.escape(prefix)}\.(\d+)\.weight")
    found = [
        int(m[1]) for name, array in weights.items() if array.ndim == 2 and (m := pattern.fullmatch(name))
    ]
    return [f"{prefix}.{index}" for index in sorted(found)]


def widths(weights: Weights, prefix: str) -> list[int]:
    """The output sizes of those layers."""
    return [len(weights[f"{layer}.weight"]) for layer in linear_layers(weights, prefix)]


def in_current_layout(saved: Weights) -> Weights:
    weights = dict(saved)
    if "value_net.weight" not in saved:
        if "action_net.weight" in saved:  # ARS's linear policy before 1.7 was a bare layer.
            return {name.replace("action_net.", "action_net.0."): array for name, array in saved.items()}
        return weights

    # Since 1.7, the one features extractor is saved under three names.
    for name in saved:
        if name.startswith("features_extractor."):
            weights.setdefault(f"pi_{name}", saved[name])
            weights.setdefault(f"vf_{name}", saved[name])
    # Until 1.8, actor and critic could share layers. Each gets a copy, ahead of its own.
    if shared := len(widths(saved, "mlp_extractor.shared_net")):
        layer = re.compile(r"mlp_extractor\.(shared|policy|value)_net\.(\d+)\.(\w+)")
        matches = [match for name in saved if (match := layer.fullmatch(name))]
        for match in matches:
            del weights[match[0]]
        for match in matches:
            is_shared = match[1] == "shared"
            index = int(match[2]) + (0 if is_shared else 2 * shared)
            for branch in ("policy", "value") if is_shared else (match[1],):
                weights[f"mlp_extractor.{branch}_net.{index}.{match[3]}"] = saved[match[0]]
    return weights
