"""The observation scaler and the action range that were saved in a file of bare weights, or beside it."""

import re
from pathlib import Path

import numpy as np

from rollscope.episode import Array
from rollscope.errors import FormatError
from rollscope.formats.checkpoints.bare.conventions import USUAL_EPSILON, SavedScaler
from rollscope.formats.checkpoints.bare.policy_tensors import ACTION_PART, SCALER_PART, STATISTICS
from rollscope.formats.checkpoints.bare.saved_values import Values, side_file_values
from rollscope.formats.checkpoints.bare.trainers import TRAINERS
from rollscope.formats.checkpoints.statistics import read_statistics
from rollscope.formats.walk import list_names
from rollscope.policies.reading import ActionRange, Scaler

_ROLES = {
    **dict.fromkeys(("mean", "mu", "avg"), "mean"),
    **dict.fromkeys(("var", "variance"), "variance"),
    **dict.fromkeys(("std", "stddev", "sigma", "scale"), "deviation"),
}
_OTHER_ACTION_PART = re.compile(
    r"act(ion)?s?[._/]?(mean|min|max|low|high|norm|rms|scaler|offset|range)", re.I
)
_ELSEWHERE = re.compile(
    r"reward|(^|[._/])(rew|ret|returns?|adv|amp|old)([._/]|$)|"
    r"value|critic|privileged|independent_scale|targ|optim|exp_avg|square_avg|buffer",
    re.IGNORECASE,
)
_SIDE_FILE = re.compile(
    r".*(scaler|preprocessor|norm|rms|obs_?(stat|mean|std|var|filter)|state_?(mean|std|var)|mean_?std).*"
    r"\.(pt|pth|safetensors|np[yz]|json|pkl)",
    re.IGNORECASE,
)


def find_scaler(path: Path, values: Values, inputs: int) -> SavedScaler | None:
    """Raises `ValueError` for what looks like an observation scaler, and cannot be applied."""
    found = _scaler_in(values, inputs, path.name)
    return found or _scaler_beside(path, inputs)


def find_action_range(values: Values, outputs: int) -> ActionRange | None:
    """Raises `ValueError` for what looks like a scaling of actions, and cannot be applied."""
    parts: dict[str, list[float]] = {}
    for name, value in values.items():
        if _ELSEWHERE.search(name.replace("actor_critic", "")) or not isinstance(value, np.ndarray):
            continue
        if found := ACTION_PART.search(name):
            if value.size not in (1, outputs) or value.dtype.kind not in "fiu":
                raise ValueError(f"{name} does not have one number for each action")
            parts.setdefault("bias" if found[3] == "bias" else "scale", value.astype(float).ravel().tolist())
        elif _OTHER_ACTION_PART.search(name) and not name.endswith(("weight", "bias")):
            raise ValueError(f"it is not clear how {name} scales its actions")
    return ActionRange(scale=parts.get("scale", [1.0]), bias=parts.get("bias", [0.0])) if parts else None


def _scaler_in(values: Values, inputs: int, source: str) -> SavedScaler | None:
    arrays = {name: value for name, value in values.items() if _may_scale(name, value, values, inputs)}
    families: dict[str, dict[str, Array]] = {}
    for name, value in arrays.items():
        words = re.split(r"([._/])", name)
        if places := [at for at, word in enumerate(words) if word.lower() in _ROLES]:
            role = _ROLES[words.pop(places[-1]).lower()]
            families.setdefault("".join(words), {})[role] = value.astype(float).ravel()
    pairs = {name: parts for name, parts in families.items() if "mean" in parts and len(parts) > 1}
    # skrl 2 scales the policy's observations, and a critic's states, apart.
    pairs = {name: parts for name, parts in pairs.items() if "observation_preprocessor" in name} or pairs
    means = {parts["mean"].tobytes() for parts in pairs.values()}
    if len(means) == 1 and all(one.size == inputs for parts in pairs.values() for one in parts.values()):
        return _by_its_trainer(*next(iter(pairs.items())), values, source)
    if arrays:
        raise ValueError(
            f"{next(iter(arrays))} in {source} looks like part of a scaler that cannot be applied"
        )
    return None


def _may_scale(name: str, value: object, values: Values, inputs: int) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu":
        return False
    layer = re.sub(r"[^./]+$", "weight", name)
    if (
        layer in values
        or _ELSEWHERE.search(name.replace("actor_critic", ""))
        or re.search(r"count|[._/]n$|eps", name)
    ):
        return False
    leaf = name.rpartition("/")[2]
    if SCALER_PART.search(leaf) or (SCALER_PART.search(name) and "state_dict" not in name):
        return value.size > 1 or inputs == 1
    return value.size == inputs > 1 and bool(
        re.search(f"{STATISTICS}|mean|(obs|state)_?(min|max|low|high)", name)
    )


def _by_its_trainer(name: str, parts: dict[str, Array], values: Values, source: str) -> SavedScaler:
    variance = parts["variance"] if "variance" in parts else parts["deviation"] ** 2
    if not np.isfinite(parts["mean"] + variance).all() or (variance < 0).any():
        raise ValueError(f"the observation scaler in {source} is not finite")

    def scaler(*, epsilon_in_root: bool) -> Scaler:
        return Scaler(
            centre=parts["mean"].tolist(), variance=variance.tolist(), epsilon_in_root=epsilon_in_root
        )

    folder = re.sub(r"[^./]*$", "", name)
    if rule := next(filter(None, (trainer.read_scaler(folder, values) for trainer in TRAINERS)), None):
        known = scaler(epsilon_in_root=rule.epsilon_in_root)
        return SavedScaler(scaler=known, source=source, epsilon=rule.epsilon, clips=(rule.clip,))
    clip = next(
        (values[key] for part in ("clip_max", "clip", "clip_obs") if (key := folder + part) in values), None
    )
    epsilon = next((values[key] for part in ("eps", "epsilon") if (key := folder + part) in values), None)
    return SavedScaler(
        scaler=scaler(epsilon_in_root="variance" in parts),
        source=source,
        # Some classes start their count from a number that they also call epsilon.
        epsilon=float(epsilon)
        if isinstance(epsilon, float | np.floating) and 0 <= epsilon < 1e-4
        else USUAL_EPSILON,
        clips=(float(clip),) if isinstance(clip, int | float) and 0 < clip < np.inf else SavedScaler.clips,
    )


def _scaler_beside(path: Path, inputs: int) -> SavedScaler | None:
    names = [
        name
        for name in list_names(path.parent).files
        if _SIDE_FILE.fullmatch(name) and name != path.name and not _ELSEWHERE.search(name)
    ]
    own = [name for name in names if _saved_at(name) == _saved_at(path.name)]
    values: Values = {}
    for name in own or names:
        content = _side_values(path.parent / name)
        if not any(key.endswith("weight") for key in content):
            values |= {f"{Path(name).stem}/{key}".rstrip("/"): value for key, value in content.items()}
    if not own and values and any(_saved_at(name) for name in names):
        raise ValueError(f"no scaler beside it, such as {names[0]}, was saved at the same step")
    sources = " and ".join(own or names)
    found = _scaler_in(values, inputs, sources)
    if found is None and any(
        isinstance(value, np.ndarray) and inputs in value.shape for value in values.values()
    ):
        raise ValueError(f"{sources} looks like an observation scaler that cannot be applied")
    return found


def _side_values(path: Path) -> Values:
    """Nothing for a `VecNormalize` file, which is found and applied as for any other checkpoint."""
    if path.suffix == ".pkl" and re.search("norm|stats|obs_rms", path.name, re.IGNORECASE):
        try:
            read_statistics(path)
        except FormatError:
            pass
        else:
            return {}
    try:
        return side_file_values(path)
    except FormatError as error:
        raise ValueError(f"{path.name} is named like an observation scaler, and cannot be read") from error


def _saved_at(name: str) -> str | None:
    """`best`, or the step at the end of a name."""
    found = re.search(r"best|\d+(?=(_steps)?\.\w+$)", re.sub(r"-v\d+", "", name))
    return found[0] if found else None
