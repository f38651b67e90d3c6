"""skrl. Its runner's config spells out the policy's layers and its output."""

import re
from dataclasses import replace

from rollscope.formats.checkpoints.bare.config_keys import named_activation, settings_with
from rollscope.formats.checkpoints.bare.conventions import (
    ScalerRule,
    Trainer,
    TrainerSettings,
)
from rollscope.formats.checkpoints.bare.guess_network import guess_network
from rollscope.formats.checkpoints.bare.saved_values import Values
from rollscope.policies.layers import Network, Shapes
from rollscope.policies.reading import Reading


def _read_network(own: Shapes, everything: Shapes) -> Network | None:
    """Under a value preprocessor its critic is on another scale, and is left out."""
    if not any("value_preprocessor" in name for name in everything):
        return None
    network = guess_network(own)
    return replace(network, trunk=(), actor=network.to_actions, critic=())


def _read_scaler(prefix: str, values: Values) -> ScalerRule | None:
    return ScalerRule(epsilon_in_root=False, clip=5.0) if f"{prefix}current_count" in values else None


def _read_config(values: Values, source: str, _first_layer: str) -> TrainerSettings | None:
    return settings_with(_reading(values), values, source) if "models/policy/output" in values else None


def _reading(values: Values) -> Reading:
    own = {key: value for key, value in values.items() if key.startswith("models/policy/")}
    if any(
        key.endswith("/input") and str(value) not in ("OBSERVATIONS", "STATES") for key, value in own.items()
    ):
        return Reading()
    output = str(own["models/policy/output"]).replace(" ", "")
    found = re.fullmatch(r"(?:(\d+(?:\.\d*)?)\*)?(tanh\(ACTIONS\)|ACTIONS)", output)
    if found is None:
        return Reading(activation=named_activation(own))
    return Reading(
        activation=named_activation(own),
        squash="linear" if found[2] == "ACTIONS" else "tanh",
        action_scale=float(found[1]) if found[1] else "unscaled",
    )


TRAINER = Trainer(
    name="skrl",
    first_layer=r"_container\.\d",
    common_activation="elu",
    read_network=_read_network,
    read_config=_read_config,
    read_scaler=_read_scaler,
)
