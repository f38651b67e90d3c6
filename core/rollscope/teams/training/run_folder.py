"""Writes a team's run as one seed of an alfred tree."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from rollscope.envs.teams.catalog import task_name
from rollscope.files import atomic_write
from rollscope.formats.logs.log_formats import FLAGS
from rollscope.formats.teams import layout
from rollscope.formats.teams.model_files import FORMAT, OWN_ENTRY
from rollscope.learning.protocol import Run
from rollscope.specs import EnvSpec
from rollscope.teams.options import TASK_OPTIONS, CoachRegConfig, TeamConfig, TeamRegConfig
from rollscope.teams.training.networks import Team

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


def model_content(team: Team, config: TeamConfig) -> dict[str, Any]:
    """A model file's content, in the layout of the TeamReg and CoachReg code."""
    parts: dict[str, list[Any]] = {}
    for name, stack in (("policy", team.policy), ("critic", team.critic)):
        parts[name] = stack.agent_dicts(stack.weights, team.size)
        parts[f"target_{name}"] = stack.agent_dicts(stack.targets, team.size)
        optimizers = stack.optimizer_dicts()
        parts[f"{name}_optimizer"] = [optimizers[team.learner(i)] for i in range(team.size)]
    agents = [{name: rows[i] for name, rows in parts.items()} for i in range(team.size)]
    for i, agent in enumerate(agents):
        if encoder := team.encoder(i):
            agent["f_e"] = {name: weight.cpu() for name, weight in encoder.state_dict().items()}
    content = {"init_dict": _init_dict(team, config, agents), "agent_params": agents}
    if coach := team.coach:
        model, optimizer = coach.state_dicts(coach.weights)[0], coach.optimizer_dicts()[0]
        content["coach_params"] = {"model": model, "optimizer": optimizer}
    return content


def _init_dict(team: Team, config: TeamConfig, agents: list[dict[str, Any]]) -> dict[str, Any]:
    names = ["gamma", "tau", "lr", "lr_critic_coef", "grad_clip_value", "hidden_dim"]
    sizes = [
        {
            "num_in_pol": inputs,
            "num_out_pol": outputs,
            "num_in_critic": agent["critic"]["fc1.weight"].shape[1],
        }
        for inputs, outputs, agent in zip(team.feature_sizes, team.action_sizes, agents, strict=True)
    ]
    extra: dict[str, Any] = {}
    if isinstance(config, TeamRegConfig):
        names += ["lambdat_1", "lambdat_2"]
        sizes = [{**each, "num_head_pol": team.heads} for each in sizes]
        extra = {"action_spaces": team.action_sizes}
    if isinstance(config, CoachRegConfig):
        names += ["lambdac_1", "lambdac_2", "lambdac_3"]
        extra = {"lr_coach": config.lr, "embed_proportion": config.n_masks / config.hidden_dim}
    return {
        "alg_types": [team.algorithm.name] * team.size,
        "agent_init_params": sizes,
        "use_discrete_action": all(team.is_discrete),
        "weight_decay": 0.0,
        "discrete_exploration_scheme": "boltzmann",
        "boltzmann_temperature": 1.0,
        **{name: getattr(config, name) for name in names},
        **extra,
    }
