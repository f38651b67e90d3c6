"""TorchRL's actors. They save no config, and their scalers stay in the env's transforms."""

import re
from dataclasses import replace

from rollscope.formats.checkpoints.bare.conventions import Odds, Trainer
from rollscope.formats.checkpoints.bare.guess_network import guess_network
from rollscope.policies.layers import Network, Shapes

_FIRST_LAYER = r"^\d\.module\.(\d\.)+weight"
"""A `TensorDictModule` in a sequence of them."""
_HEADS = {"tanh bounds": Odds.EXPECTED, **dict.fromkeys(("tanh unscaled", "linear unscaled"), Odds.COMMON)}


def _read_network(own: Shapes, _everything: Shapes) -> Network | None:
    """`NormalParamExtractor` has no weights, so only the env shows that it split the outputs."""
    if not re.match(_FIRST_LAYER, next(iter(own), "")):
        return None
    network = guess_network(own)
    if spread := next((name for name in own if name.endswith("state_independent_scale")), None):
        return replace(network, head="gaussian", log_deviation=spread)
    return replace(network, may_end_in_spreads=network.head == "plain" and not network.output_size(own) % 2)


TRAINER = Trainer(
    name="TorchRL", first_layer=_FIRST_LAYER, heads=lambda _: _HEADS, read_network=_read_network
)
