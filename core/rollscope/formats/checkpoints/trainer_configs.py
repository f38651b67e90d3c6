"""What a trainer's settings say about bare weights: those saved in the file, and configs beside it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.runs import CHECKPOINT_FOLDER
from rollscope.formats.checkpoints.saved_values import Values, side_file_values
from rollscope.formats.checkpoints.scalers import SavedScaler
from rollscope.formats.walk import list_names
from rollscope.policies.layers import ACTIVATIONS
from rollscope.policies.reading import ActionRange, Reading, Scaler

_CONFIG = re.compile(r"(args|arguments|config|cfg|params|hparams|hyperparam\w*|agent|variant)\.(json|ya?ml)")
_CONFIG_FOLDERS = ("", "params", ".hydra")
_ACTIVATION_KEY = re.compile(
    r"(^|/)((actor|policy|hidden|mlp|fcnet)_)?(activations?(_f(n|unc|unction))?|nonlinearity|act_fn)(/\d+)?$"
)
_NOT_THE_POLICY = re.compile(r"critic|value|(^|[/_])(q|vf|qf)[/_]|discriminator|reward|rnd|output")
_NORMALISES = re.compile(
    r"(^|/)(use_)?((norm|normali[sz]e)_?(obs|observations?|states?|inputs?)|"
    r"(obs|observation|state|input)_?(norm|normali[sz]e|normali[sz]ation|preprocessor)|empirical_normalization)$"
)
_D3RLPY_PLAIN = (
    "ddpg", "td3", "td3_plus_bc", "sac", "cql", "cal_ql", "iql", "awac", "crr", "rebrac", "prdc", "bc",
    "dqn", "double_dqn", "nfq", "discrete_cql", "discrete_sac", "discrete_bc",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class TrainerSettings:
    source: str = ""
    reading: Reading = field(default_factory=Reading)
    normalised: bool | None = None
    scaler: SavedScaler | None = None
    action_range: ActionRange | None = None


def trainer_settings(path: Path, own_values: Values, first_layer: str) -> TrainerSettings:
    """From the nearest config that says anything. Raises `ValueError` if it describes what cannot be run."""
    for source, values in _configs(path, own_values):
        if "config/type" in values and "_encoder._layers." in first_layer:
            return _d3rlpy(values, source)
        if "algorithm" in values and "_encoder._fcs." in first_layer:
            return _d3rlpy(_from_first_version(values), source)
        reading = (
            _skrl(values) if "models/policy/output" in values else Reading(activation=_activation(values))
        )
        said = {bool(value) and value != "False" for key, value in _plain(values) if _NORMALISES.search(key)}
        if said or reading != Reading():
            return TrainerSettings(source=source, reading=reading, normalised=any(said) if said else None)
    return TrainerSettings()


def _configs(path: Path, own_values: Values) -> Iterator[tuple[str, Values]]:
    yield path.name, own_values
    above = [path.parent.parent] if CHECKPOINT_FOLDER.fullmatch(path.parent.name) else []
    for folder in (root / name for root in (path.parent, *above) for name in _CONFIG_FOLDERS):
        for name in list_names(folder).files:
            if _CONFIG.fullmatch(name) or name in (f"{path.stem}.json", f"{path.stem}.yaml"):
                # A config that cannot be read leaves the question to the trial.
                with suppress(FormatError):
                    yield name, side_file_values(folder / name)


def _plain(values: Values) -> Iterator[tuple[str, object]]:
    return ((key.lower(), value) for key, value in values.items() if not isinstance(value, np.ndarray))


def _activation(values: Values) -> str | None:
    """The one that the config names for the policy, if it names just one that is known."""
    named = {
        _activation_name(value)
        for key, value in _plain(values)
        if _ACTIVATION_KEY.search(key)
        and not _NOT_THE_POLICY.search(key.replace("actor_critic", ""))
        and value
    }
    return named.pop() if len(named) == 1 else None


def _activation_name(value: object) -> str | None:
    """From any of `relu`, `ReLU`, `nn.ReLU()` and `<class 'torch.nn.modules.activation.ReLU'>`."""
    word = re.sub(r"[^a-z]", "", str(value).lower().rpartition(".")[2])
    return {"swish": "silu", **{name.replace("_", ""): name for name in ACTIVATIONS}}.get(word)


def _skrl(values: Values) -> Reading:
    own = {key: value for key, value in values.items() if key.startswith("models/policy/")}
    if any(
        key.endswith("/input") and str(value) not in ("OBSERVATIONS", "STATES") for key, value in own.items()
    ):
        return Reading()
    output = str(own["models/policy/output"]).replace(" ", "")
    found = re.fullmatch(r"(?:(\d+(?:\.\d*)?)\*)?(tanh\(ACTIONS\)|ACTIONS)", output)
    if found is None:
        return Reading(activation=_activation(own))
    return Reading(
        activation=_activation(own),
        squash="linear" if found[2] == "ACTIONS" else "tanh",
        action_scale=float(found[1]) if found[1] else "unscaled",
    )


def _d3rlpy(values: Values, source: str) -> TrainerSettings:
    if values["config/type"] not in _D3RLPY_PLAIN:
        raise ValueError(f"d3rlpy's {values['config/type']} does not act through one network")
    settings = {
        key.removeprefix("config/params/").replace("/params", ""): value for key, value in values.items()
    }
    encoder = "actor_encoder_factory" if "actor_encoder_factory/type" in settings else "encoder_factory"
    activation = _activation_name(settings.get(f"{encoder}/activation"))
    if activation is None or any(
        settings.get(f"{encoder}/{part}last_activation") for part in ("", "exclude_")
    ):
        raise ValueError(f"{source} describes an encoder that is no plain chain of layers")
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


def _centre_and_half_width(settings: Values, scaler: str) -> tuple[np.ndarray, np.ndarray]:
    low, high = settings[f"{scaler}/minimum"], settings[f"{scaler}/maximum"]
    return (high + low) / 2, (high - low) / 2
