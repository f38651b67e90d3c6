"""Writes a team's run as one seed of an alfred tree."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path

import torch

from rollscope.envs.teams.catalog import task_name
from rollscope.files import atomic_write
from rollscope.formats.logs.log_formats import FLAGS
from rollscope.formats.teams import layout
from rollscope.formats.teams.model_files import FORMAT, OWN_ENTRY
from rollscope.learning.protocol import Run
from rollscope.specs import EnvSpec
from rollscope.teams.options import TASK_OPTIONS, TeamConfig
from rollscope.teams.training.networks import Team
from rollscope.teams.training.saved_model import model_content

_ENV_LEVEL = ("use_max_speed", "use_discrete_action", "episode_length")


class RunFolder:
    def __init__(self, path: Path, config: TeamConfig, run: Run, env: EnvSpec) -> None:
        self.path, self._config, self._run, self._env = path, config, run, env

    def write_configs(self, algorithm: str) -> None:
        task, options = task_name(self._env), dict(self._env.kwargs)
        names = {"alg_name": algorithm, "task_name": task, "seed": self._run.seed}
        hidden = ("env", "env_kwargs", *TASK_OPTIONS)
        settings = {name: value for name, value in asdict(self._config).items() if name not in hidden}
        world = {name: value for name, value in options.items() if name not in _ENV_LEVEL}
        for name, content in {
            layout.CONFIG: {**options, **settings, **names, "agent_alg": algorithm, "env_name": task},
            "config_unique.json": {**self._run.variant.values, **names},
            layout.WORLD_PARAMS: world,
            layout.ENV_PARAMS: {
                "env_name": task,
                **{key: options[key] for key in options if key not in world},
            },
        }.items():
            with atomic_write(self.path / name) as temporary:
                temporary.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")

    def flag(self, name: str, reason: str = "") -> None:
        (self.path / name).write_text(reason, encoding="utf-8")
        for other in FLAGS:
            if other != name:
                (self.path / other).unlink(missing_ok=True)

    def log(self, line: str) -> None:
        print(line, flush=True)
        with (self.path / "logger.out").open("a", encoding="utf-8") as file:
            file.write(f"{line}\n")

    def save_models(self, team: Team, episodes: int, steps: int, roles: Collection[layout.Role]) -> None:
        own = {"format": FORMAT, "env": self._env.id, "options": dict(self._env.kwargs)}
        own |= {"seed": self._run.seed, "episodes": episodes, "steps": steps}
        content = {**model_content(team, self._config), OWN_ENTRY: own}
        for role in roles:
            folder = self.path / layout.INCREMENTALS if role == "step" else self.path
            # Given a path, torch would write the temporary name into the archive.
            with atomic_write(folder / layout.model_name(episodes, role)) as path, path.open("wb") as file:
                torch.save(content, file)

    def keep_only(self, kept: Mapping[layout.Role, int]) -> None:
        """Delete the models that these replace."""
        for path in self.path.iterdir():
            if (found := layout.parse_model_name(path.name)) and kept[found[1]] != found[0]:
                path.unlink()
