"""d3rlpy 1 and 2. Its `params.json` gives the whole reading, with both scalers."""

import re
from dataclasses import replace

from rollscope.episode import Array
from rollscope.formats.checkpoints.bare.config_keys import activation_name
from rollscope.formats.checkpoints.bare.conventions import (
    Odds,
    SavedScaler,
    Trainer,
    TrainerSettings,
)
from rollscope.formats.checkpoints.bare.guess_network import guess_network
from rollscope.formats.checkpoints.bare.saved_values import Values
from rollscope.policies.layers import Network, Shapes
from rollscope.policies.reading import ActionRange, Reading, Scaler

_PLAIN = (
    "ddpg", "td3", "td3_plus_bc", "sac", "cql", "cal_ql", "iql", "awac", "rebrac", "prdc", "bc",
    "dqn", "double_dqn", "nfq", "discrete_cql", "discrete_sac", "discrete_bc",
)  # fmt: skip


def _read_network(own: Shapes, _everything: Shapes) -> Network | None:
    """A DQN acts on the mean of its Q networks, which are numbered."""
    members: dict[str, dict[str, tuple[int, ...]]] = {}
    for name, shape in own.items():
        if not (found := re.match(r"(_q_funcs\.)?\d+\.(?=_encoder\.|_fc\.)", name)):
            return None
        members.setdefault(found[0], {})[name] = shape
    if len({tuple(one.values()) for one in members.values()}) != 1:
        return None
    first, *others = map(guess_network, members.values())
    return replace(first, head="action_values", twins=tuple(one.actor for one in others))


def _read_config(values: Values, source: str, first_layer: str) -> TrainerSettings | None:
    if "config/type" in values and "_encoder._layers." in first_layer:
        return config_settings(values, source)
    if "algorithm" in values and "_encoder._fcs." in first_layer:
        return config_settings(_from_first_version(values), source)
    return None


def config_settings(values: Values, source: str) -> TrainerSettings:
    if values["config/type"] not in _PLAIN:
        raise ValueError(f"d3rlpy's {values['config/type']} does not act through one network")
    settings = {
        key.removeprefix("config/params/").replace("/params", ""): value for key, value in values.items()
    }
    encoder = "actor_encoder_factory" if "actor_encoder_factory/type" in settings else "encoder_factory"
    activation = activation_name(settings.get(f"{encoder}/activation"))
    if activation is None or any(
        settings.get(f"{encoder}/{part}last_activation") for part in ("", "exclude_")
    ):
        raise ValueError(f"{source} describes an encoder that is no plain chain of layers")
    is_quantile = settings.get("q_func_factory/type") == "qr" and encoder == "encoder_factory"
    scaler, action_range = None, None
    try:
        if (kind := settings["observation_scaler/type"]) == "standard":
            centre, width = settings["observation_scaler/mean"], settings["observation_scaler/std"]
        elif kind == "min_max":
            centre, width = _centre_and_half_width(settings, "observation_scaler")
        elif kind == "zero_to_one":
            centre = settings["observation_scaler/minimum"]
            width = settings["observation_scaler/maximum"] - centre
        elif kind != "none":
            raise ValueError(f"{source} describes the observation scaler '{kind}', which cannot be applied")
        if kind != "none":
            scaler = SavedScaler(
                scaler=Scaler(centre=centre.tolist(), variance=(width**2).tolist(), epsilon_in_root=False),
                source=source,
                epsilon=float(settings.get("observation_scaler/eps", 0)),
                clips=(0.0,),
            )
        if settings["action_scaler/type"] != "none":
            centre, width = _centre_and_half_width(settings, "action_scaler")
            action_range = ActionRange(scale=width.tolist(), bias=centre.tolist())
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{source} names a scaler, and lacks its numbers") from error
    return TrainerSettings(
        source=source,
        reading=Reading(
            activation=activation,
            squash="tanh",
            action_scale="saved" if action_range else "unscaled",
            outputs="quantiles" if is_quantile else None,
            norm_order="after",
        ),
        normalised=scaler is not None,
        scaler=scaler,
        action_range=action_range,
    )


def _from_first_version(values: Values) -> Values:
    """d3rlpy 1's `params.json`, laid out as version 2's. Its `min_max` maps observations to [0, 1]."""
    renamed: Values = {"observation_scaler/type": "none", "action_scaler/type": "none"}
    for key, value in values.items():
        renamed[re.sub("^scaler/", "observation_scaler/", key).removesuffix("/0")] = value
    if renamed["observation_scaler/type"] == "min_max":
        renamed["observation_scaler/type"] = "zero_to_one"
    # As from `TD3PlusBC` to `td3_plus_bc`.
    name = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", str(values["algorithm"])).lower()
    return renamed | {"config/type": name}


def _centre_and_half_width(settings: Values, scaler: str) -> tuple[Array, Array]:
    low, high = settings[f"{scaler}/minimum"], settings[f"{scaler}/maximum"]
    return (high + low) / 2, (high - low) / 2


TRAINER = Trainer(
    name="d3rlpy",
    first_layer=r"_encoder\._(layers|fcs)\.",
    activation=lambda *_: "relu",
    heads=lambda _: {"tanh bounds": Odds.EXPECTED, "tanh unscaled": Odds.COMMON},
    read_network=_read_network,
    read_config=_read_config,
)
