"""rl_games, known by the name of its observation scaler."""

from rollscope.formats.checkpoints.bare.conventions import ScalerRule, Trainer
from rollscope.formats.checkpoints.bare.saved_values import Values


def _read_scaler(prefix: str, _values: Values) -> ScalerRule | None:
    is_own = prefix.endswith("running_mean_std.")
    return ScalerRule(epsilon_in_root=True, epsilon=1e-5, clip=5.0) if is_own else None


TRAINER = Trainer(name="rl_games", read_scaler=_read_scaler)
