"""rsl_rl's actor-critics, where their `agent.yaml` is missing."""

from rollscope.formats.checkpoints.bare.conventions import ScalerRule, Trainer
from rollscope.formats.checkpoints.bare.saved_values import Values


def _read_scaler(prefix: str, values: Values) -> ScalerRule | None:
    return ScalerRule(epsilon_in_root=False, epsilon=1e-2, clip=0.0) if f"{prefix}_std" in values else None


TRAINER = Trainer(
    name="rsl_rl",
    first_layer=r"^(actor\.0\.weight std$|mlp\.0\.weight distribution\.)",
    common_activation="elu",
    read_scaler=_read_scaler,
)
