"""Run folders of bot_transfer, from "Hierarchically Decoupled Imitation for Morphological Transfer"."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from rollscope.errors import FormatError
from rollscope.formats.hierarchy_runs.level import Fields, Level, Role, chosen_model
from rollscope.formats.limits import read_limited
from rollscope.formats.restricted_pickle import load_pickle

_ROLES: dict[str, Role] = {
    "Low": "low",
    "Discriminator": "low",
    "LowFinetune": "low",
    "High": "high",
    "Full": "flat",
}
_METHODS = {"Discriminator": "dsac", "LowFinetune": "low-finetune"}
_TASK_SUFFIXES = {"Maze": "maze", "Steps": "Steps", "Hard": "Hard"}
_BODY_OPTIONS = ("agent_size", "gear", "include_contacts")
_TASK_OPTIONS = {"waypoints": ("epsilon_high",), "maze": ("sample_goals",)}
_PICKLE_LIMIT = 1 << 20


class NotBotTransferError(FormatError):
    """Many tools write a `params.json`; a scan leaves theirs to other recognisers."""


def params_name(names: Iterable[str]) -> str | None:
    found = [name for name in names if name == "params.json" or fnmatchcase(name, "params*.pkl")]
    return min(found, key=lambda name: (name != "params.json", name), default=None)


def read_bot_transfer(params: Path, model: Path | None = None) -> Level:
    if params.suffix == ".json":
        fields = Fields.from_json(params)
    else:
        fields = Fields(load_pickle(read_limited(params, _PICKLE_LIMIT), source=params), params)
    env = fields.content.get("env")
    if not isinstance(env, str) or "_" not in env or "env_args" not in fields.content:
        raise NotBotTransferError(f"{params} is not from bot_transfer: it names no <Body>_<Wrapper> env.")
    stem, _, wrapper = env.rpartition("_")
    if wrapper not in _ROLES:
        raise FormatError(
            f"{params} is a run of the {wrapper} wrapper, which is not one level. "
            f"Only these can be composed: {', '.join(_ROLES)}."
        )
    role = _ROLES[wrapper]
    body, task = _body_and_task(stem)
    env_args, wrapper_args = fields.section("env_args"), fields.section("env_wrapper_args")
    algorithm = fields.get("alg", str) or fields.get("algorithm", str)
    partner = wrapper_args.get("policy", str) or wrapper_args.get("low_level_policy", str)
    partner = partner or fields.get("low_level_policy", str)
    partner_role = {"Discriminator": "expert", "LowFinetune": "high"}.get(wrapper, "low")
    return Level(
        folder=params.parent,
        model=chosen_model(params.parent, model),
        format="bot_transfer",
        role=role,
        body=body,
        task=None if role == "low" else task,
        task_options=_pick(env_args, _TASK_OPTIONS.get(task, ())),
        body_options=_pick(env_args, _BODY_OPTIONS),
        method="kl" if algorithm == "KLSAC" else _METHODS.get(wrapper, role),
        algorithm=algorithm,
        env=env,
        seed=fields.get("seed", int),
        steps=fields.get("timesteps", int),
        k=_steps_per_subgoal(env_args),
        delta_max=env_args.positive("delta_max"),
        epsilon_low=env_args.positive("epsilon_low"),
        absolute_skill=bool(env_args.get("absolute_skill", bool) or wrapper_args.get("absolute_skill", bool)),
        normalised=bool(fields.get("normalize", bool)),
        # A relative partner is relative to `output/`, two folders above the run.
        partners={partner_role: params.parent.parent.parent / partner} if partner else {},
    )


def _body_and_task(stem: str) -> tuple[str, str]:
    for suffix, task in _TASK_SUFFIXES.items():
        if stem.endswith(suffix) and stem != suffix:
            return stem.removesuffix(suffix), task
    return stem, "waypoints"


def _pick(fields: Fields, keys: Iterable[str]) -> dict[str, object]:
    values = {key: fields.content.get(key) for key in keys}
    return {key: value for key, value in values.items() if isinstance(value, int | float | str)}


def _steps_per_subgoal(env_args: Fields) -> int | None:
    """A (min, max) pair was drawn from afresh in training; composition uses its middle."""
    k = env_args.content.get("k")
    if isinstance(k, list | tuple) and len(k) == 2 and all(type(end) is int for end in k):
        return int(sum(k) // 2)
    return env_args.get("k", int)
