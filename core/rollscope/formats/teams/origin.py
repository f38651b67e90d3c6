"""Where a model file comes from: its env, seed and episode, from the file or from those around it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rollscope.errors import FormatError
from rollscope.formats.limits import MAX_CONFIG_BYTES, read_limited, whole_number
from rollscope.formats.teams import layout
from rollscope.formats.teams.model_files import TeamModel

# The research code keeps these beside the world's own options, in one file or the other.
_ENV_OPTIONS = ("use_max_speed", "episode_length", "representation")


@dataclass(frozen=True, kw_only=True)
class Origin:
    run: Path
    env: str | None
    options: Mapping[str, Any]
    source: str
    """The file that names the env."""
    seed: int | None
    episodes: int | None
    role: layout.Role


def find_origin(path: Path, model: TeamModel) -> Origin:
    is_incremental = path.parent.name == layout.INCREMENTALS
    run = path.parent.parent if is_incremental else path.parent
    episodes, role = layout.parse_model_name(path.name) or (None, "final")
    role = "step" if is_incremental else role
    own = model.own
    if isinstance(own.get("env"), str) and isinstance(own.get("options"), dict):
        seed, episodes = whole_number(own.get("seed")), whole_number(own.get("episodes"))
        env, options, source = own["env"], _plain(own["options"], path), path.name
    else:
        config, env_params = _read(run / layout.CONFIG), _read(run / layout.ENV_PARAMS)
        said = {**config, **env_params}
        env = said.get("env_name") or said.get("task_name")
        source = layout.ENV_PARAMS if "env_name" in env_params else layout.CONFIG
        options = {name: said[name] for name in _ENV_OPTIONS if said.get(name) is not None}
        options |= {"use_discrete_action": model.discrete, **_read(run / layout.WORLD_PARAMS)}
        numbered = re.fullmatch(r"seed(\d{1,18})", run.name)
        seed = whole_number(config.get("seed", int(numbered[1]) if numbered else None))
    env = env[:200] if isinstance(env, str) and env else None
    return Origin(run=run, env=env, options=options, source=source, seed=seed, episodes=episodes, role=role)


def _plain(options: Mapping[str, Any], path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(options, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise FormatError(
            f"{path} gives its env options that are not plain values. Copy it again."
        ) from error


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        content = json.loads(read_limited(path, MAX_CONFIG_BYTES))
        if not isinstance(content, dict):
            raise ValueError("it is not a table of settings")
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} cannot be read ({error}). Repair it, or move it away.") from error
    return content
