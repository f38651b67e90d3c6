"""rl_games' actor-critics, where the YAML file of their training is missing."""

import re
from dataclasses import replace

from rollscope.formats.checkpoints.bare.conventions import Odds, ScalerRule, Trainer
from rollscope.formats.checkpoints.bare.saved_values import Values
from rollscope.formats.checkpoints.bare_networks import check_connected
from rollscope.policies.layers import Layer, Network, Shapes

_KNOWN = re.compile(r"a2c_network\.((mu|logits|value|critic_mlp)\.|sigma$)|(running|value)_mean_std\.")
_HEADS = {
    "linear bounds": Odds.EXPECTED,
    **dict.fromkeys(("linear unscaled", "tanh bounds"), Odds.COMMON),
    "tanh unscaled": Odds.RARE,
}


def _read_network(own: Shapes, _everything: Shapes) -> Network | None:
    """By their names its head would come before its `actor_mlp`. Its critic is on another scale."""
    if "a2c_network.actor_mlp.0.weight" not in own:
        return None
    body = {name: shape for name, shape in own.items() if name.startswith("a2c_network.actor_mlp.")}
    last = "a2c_network.logits." if "a2c_network.logits.weight" in own else "a2c_network.mu."
    if other := next((name for name in own if name not in body and not _KNOWN.match(name)), None):
        raise ValueError(f"without the YAML file of its training, it is not clear how {other} is applied")
    places = sorted({int(name.split(".")[2]) for name in body})
    *hidden, head = (
        Layer(weight=f"{prefix}weight", bias=f"{prefix}bias", activation="elu")
        for prefix in (*(f"a2c_network.actor_mlp.{place}." for place in places), last)
    )
    network = Network(
        actor=(*hidden, replace(head, activation=None)),
        head="categorical" if "logits" in last else "gaussian",
        log_deviation="a2c_network.sigma" if "a2c_network.sigma" in own else None,
    )
    if missing := set(network.weight_names) - own.keys():
        raise ValueError(f"it has no {min(missing)}")
    check_connected(network, own)
    return network


def _read_scaler(prefix: str, _values: Values) -> ScalerRule | None:
    is_own = prefix.endswith(("running_mean_std.", "running_mean_std/"))
    return ScalerRule(epsilon_in_root=True, epsilon=1e-5, clip=5.0) if is_own else None


TRAINER = Trainer(
    name="rl_games",
    first_layer=r"^a2c_network\.",
    common_activation="elu",
    heads=lambda _: _HEADS,
    read_network=_read_network,
    read_scaler=_read_scaler,
)
