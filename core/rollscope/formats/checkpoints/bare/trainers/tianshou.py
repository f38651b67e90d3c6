"""Tianshou. Its actors may multiply by the action bound, and its policies then scale once more."""

from rollscope.formats.checkpoints.bare.conventions import Heads, Odds, Trainer
from rollscope.policies.layers import Network


def _heads(network: Network) -> Heads:
    if not network.log_deviation:
        return {"tanh bounds": Odds.EXPECTED, "tanh twice": Odds.COMMON, "tanh unscaled": Odds.REMOTE}
    return {
        "linear bounds": Odds.EXPECTED,
        "tanh bounds": Odds.COMMON,
        "tanh twice": Odds.COMMON,
        "linear unscaled": Odds.RARE,
    }


TRAINER = Trainer(
    name="Tianshou",
    first_layer=r"(^|\.)(preprocess|actor|model)\.model\.model\.\d",
    activation=lambda *_: "relu",
    heads=_heads,
    critic_sees_outputs=True,
    # Its examples normalise only for on-policy methods with continuous actions.
    may_normalise=lambda network: bool(network.log_deviation),
)
