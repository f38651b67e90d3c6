"""Q-tables: `.npy` arrays, and pickled arrays and dicts, alone or among a run's settings."""

import io
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv

from rollscope.envs.factory import view_of
from rollscope.envs.resolve import current_env
from rollscope.envs.spaces import Space
from rollscope.episode import Array
from rollscope.errors import FormatError, MismatchError, RollscopeError
from rollscope.formats import limits
from rollscope.formats.checkpoints.env_names import env_in_path
from rollscope.formats.checkpoints.interface import CheckpointFormat, FoundFile, Listing
from rollscope.formats.checkpoints.saved_agent import SavedAgent
from rollscope.formats.pickled_arrays import array_from_bytes, plain_dtype
from rollscope.formats.plan import Alternative, QuestionError
from rollscope.formats.restricted_pickle import Inert, RestrictedUnpickler
from rollscope.policies.protocol import Policy
from rollscope.policies.q_table import TablePolicy, state_counts
from rollscope.rollout_options import Overrides
from rollscope.specs import EnvSpec, PolicySpec

_MOST_BYTES, _MOST_BYTES_UNNAMED, _MOST_VALUES, _MOST_ACTIONS = 2**28, 2**20, 2**25, 64
_NAMED = re.compile(r"(?i)q[_ -]?(table|matrix)|^q(_?values?[_\d-]*)?$|(best|final|optimal)_q$")
_TOY_TEXT = re.compile("(?i)frozen_?lake|taxi|cliff|blackjack")
_BINNED_ENVS = re.compile("(?i)mountain_?-?car|cart_?-?pole|acrobot|pendulum|lunar")
_HINTED = re.compile(r"(?i)q[_-]?(learn|val)|sarsa|model|agent|table|(^|[\W_])q\b")
_OTHER_DATA = re.compile(
    r"(?i)reward|return|score|curve|loss|length|result|history|error|count|visit|demo|expert|traj|obs|buffer|"
    r"states|actions|eval|stats"
)
_TOY_TEXT_SHAPES = ((16, 4), (64, 4), (48, 4), (500, 6), (32, 11, 2, 2))
_LAKES = {(16, 4): "4x4", (64, 4): "8x8"}
_BINNED = "A table over binned continuous observations cannot be run, since its file does not hold the bins."
_OWN_POLICY = "Look its actions up in a function of your own, given with --import."


class Table(NamedTuple):
    values: Array
    """[*state, actions]"""
    is_sparse: bool = False
    """It came from a dict, which holds only the states that training met."""
    settings: Mapping[Any, Any] = {}


@dataclass(frozen=True, kw_only=True)
class _TableAgent(SavedAgent):
    table: Table

    def fits(self, observations: Space, actions: Space) -> bool:
        *own, size = self.table.values.shape
        counts = state_counts(observations) or ()
        if not isinstance(actions, spaces.Discrete) or (len(counts), actions.n) != (len(own), size):
            return False
        return all(
            n == count or (n < count and self.table.is_sparse) for n, count in zip(own, counts, strict=True)
        )


def recognise_table(file: FoundFile) -> Listing | None:
    """Curves and demonstrations are arrays too, so a name or a key has to say so, or hint at it."""
    stem = file.path.stem
    is_named = _NAMED.search(stem) or re.search(rb"q_?table", file.opening)
    is_control = _BINNED_ENVS.search(stem)
    is_hinted = is_control or _HINTED.search(stem) or _TOY_TEXT.search("/".join(file.path.parts[-3:]))
    if _OTHER_DATA.search(stem) or not (is_named or (is_hinted and file.stamp.size < _MOST_BYTES_UNNAMED)):
        return None
    try:
        table = read_table(file.path)
    except FormatError as error:
        return Listing(format="q-table", problem=str(error)) if "table" in stem.lower() and is_named else None
    *states, actions = shape = table.values.shape
    # A dict of curves by seed has few keys and long values.
    is_usual = shape in _TOY_TEXT_SHAPES or (table.is_sparse and actions <= 6 < math.prod(states))
    # Curves by setting and seed are long in their last axis, and a grid of bins is short there.
    is_usual |= bool(is_control) and _is_binned(table) and actions <= 4 and min(states[-2:]) > actions
    if actions > _MOST_ACTIONS or not (is_named or table.settings or is_usual):
        return None
    takes = f"It has {'×'.join(map(str, states))} states and {actions} actions."
    return Listing(
        format="q-table", env=_saved_env(table), takes=takes + (f" {_BINNED}" if _is_binned(table) else "")
    )


def describe_table(path: Path, overrides: Overrides) -> SavedAgent:
    table = read_table(path)
    *states, actions = table.values.shape
    env = overrides.env or _saved_env(table) or env_in_path(path)
    recorded = _recorded_env(table, env)
    obstacle: RollscopeError | None = None
    if env is not None and isinstance(view_of(current_env(env, {})[0]).observations, spaces.Box):
        obstacle = MismatchError(
            f"{path} is a Q-table, and {env} has continuous observations. {_BINNED} {_OWN_POLICY}"
        )
    elif env is None and _is_binned(table):
        obstacle = MismatchError(
            f"{path} has {'×'.join(map(str, states))} states. {_BINNED} {_OWN_POLICY} If its env has such "
            "states itself, give that with --env."
        )
    elif "is_slippery" not in overrides.env_kwargs and "map_name" not in table.settings:
        obstacle = _slippery_question(path, table, env, overrides)
    note = "What its table leaves out was given a value of 0, and ties went to the first action."
    return _TableAgent(
        kind="q-table",
        files={"weights": path},
        table=table,
        observation_space=spaces.MultiDiscrete(states) if len(states) > 1 else spaces.Discrete(states[0]),
        action_spaces=(spaces.Discrete(actions),),
        sizes_only=True,
        recorded_env=recorded,
        normalised=False,
        notes=(note,) if table.is_sparse else (),
        obstacle=obstacle,
    )


def load_table(spec: PolicySpec, observations: Space, actions: Space) -> Policy:
    return TablePolicy(read_table(spec.files["weights"].verified_path()).values, observations, actions)


def read_table(path: Path) -> Table:
    try:
        content = _read_content(limits.read_limited(path, _MOST_BYTES), path)
        settings = content if isinstance(content, dict) else {}
        keys = [key for key in settings if isinstance(key, str) and _NAMED.fullmatch(key)]
        if len(keys) > 1:
            raise ValueError(f"it holds several tables, such as {keys[0]} and {keys[1]}")
        content = settings[keys[0]] if keys else content
        values = _dense(content) if isinstance(content, dict) else np.asarray(content)
        if values.ndim < 2 or values.shape[-1] < 2 or not values.size or values.dtype.kind != "f":
            raise ValueError("it does not hold a value for each state and action")
    except (ValueError, TypeError, OverflowError, SyntaxError) as error:
        raise FormatError(
            f"{path} cannot be read as a Q-table: {error}. Save an array of states by actions."
        ) from error
    return Table(values, isinstance(content, dict), settings if keys else {})


class _ObjectArrayUnpickler(RestrictedUnpickler):
    """`numpy.save` wraps a dict in an array of one object, which is kept apart from that array."""

    wrapped: Any = None

    def build(self, target: Any, state: Any) -> None:
        if isinstance(target, np.ndarray) and isinstance(state[-3], Inert):
            (self.wrapped,) = state[-1]
        else:
            super().build(target, state)


def _read_content(data: bytes, path: Path) -> Any:
    file = io.BytesIO(data)
    if data.startswith(b"\x93NUMPY"):
        npy = np.lib.format
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, is_fortran, dtype = header(file)
        if not dtype.hasobject:
            return array_from_bytes(file.read(), dtype, shape, "F" if is_fortran else "C")
    extra = {("numpy", "dtype"): lambda code, *_: Inert("object", ()) if code == "O8" else plain_dtype(code)}
    # A defaultdict's factory is kept as a name.
    unpickler = _ObjectArrayUnpickler(file, len(data), source=path, extra=extra, keep_unknown=True)
    content = unpickler.load()
    return unpickler.wrapped if isinstance(content, np.ndarray) and not content.size else content


def _dense(table: Mapping[Any, Any]) -> Array:
    entries = dict(_entries(table))
    places = np.array(list(entries))
    if places.ndim != 2 or places.dtype.kind not in "biu" or places.min() < 0:
        raise ValueError(f"its states are not those of a discrete space. {_BINNED[:-1]}")
    shape = (places.max(axis=0) + 1).tolist()
    if math.prod(shape) > _MOST_VALUES:
        raise ValueError("it has too many states")
    values = np.zeros(shape)
    values[tuple(places.astype(int).T)] = list(entries.values())
    return values


def _entries(table: Mapping[Any, Any]) -> Iterator[tuple[tuple[Any, ...], float]]:
    """(*state, action) and its value, from `Q[state][action]` or `Q[state, action]`."""
    for key, row in table.items():
        if isinstance(row, dict | list | tuple | np.ndarray):
            state, pairs = key, row.items() if isinstance(row, dict) else enumerate(row)
        elif isinstance(key, tuple) and len(key) == 2:
            state, pairs = key[0], enumerate([row], int(key[1]))
        else:
            raise ValueError("it does not hold a value for each state and action")
        parts = state if isinstance(state, tuple) else (state,)
        yield from (((*parts, action), float(value)) for action, value in pairs)


def _is_binned(table: Table) -> bool:
    """Blackjack is the one usual env whose discrete observation has several parts."""
    return table.values.shape[2:] != (2, 2) and table.values.ndim > 2


def _saved_env(table: Table) -> str | None:
    env = table.settings.get("env_id")
    return env[:200] if isinstance(env, str) and re.fullmatch(r"[\w/-]+", env) else None


def _recorded_env(table: Table, env: str | None) -> EnvSpec | None:
    """The Hugging Face course saves `map_name`, and `slippery` only where it is false."""
    if env != "FrozenLake-v1" or (lake := _LAKES.get(table.values.shape)) is None:
        return None
    kwargs: dict[str, Any] = {} if lake == "4x4" else {"map_name": lake}
    kwargs |= {"is_slippery": False} if table.settings.get("slippery") is False else {}
    return EnvSpec(id=env, kwargs=kwargs) if kwargs else None


def _slippery_question(
    path: Path, table: Table, env: str | None, overrides: Overrides
) -> QuestionError | None:
    """On slippery ice a step towards a hole may miss it, and so comes to have some value."""
    values = table.values
    lake = "4x4" if len(values) <= 16 else "8x8"
    if "FrozenLake" not in (env or "FrozenLake") or values.shape[1:] != (4,) or "slippery" in table.settings:
        return None
    moves = FrozenLakeEnv(map_name=lake, is_slippery=False).P
    falls = [
        values[s, a]
        for s in moves
        if s < len(values)
        for a, ((*_, gain, ends),) in moves[s].items()
        if ends and not gain
    ]
    if values.max() <= 0 or max(falls, default=0) > 0:
        return None
    return ask_if_slippery(f"{path} gives no value to any step towards a hole", overrides)


def ask_if_slippery(sign: str, overrides: Overrides) -> QuestionError:
    return QuestionError(
        f"{sign}, so it may have been trained on a FrozenLake that is not slippery.\n"
        """Say which with --env-kwargs '{"is_slippery": false}', or true.""",
        [
            Alternative(
                label=label,
                overrides=replace(overrides, env_kwargs={**overrides.env_kwargs, "is_slippery": is_so}),
            )
            for label, is_so in (("Not slippery", False), ("Slippery", True))
        ],
    )


FORMAT = CheckpointFormat(recognise=recognise_table, describe=describe_table, load=load_table)
