"""Writes a team's run as one seed of an alfred tree: its configs, models, recorded history and graphs."""

import json
import pickle
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from rollscope.envs.teams.canvas import agent_colour
from rollscope.envs.teams.catalog import task_name
from rollscope.episode import Array
from rollscope.files import atomic_write
from rollscope.formats.logs.log_formats import FLAGS
from rollscope.formats.teams import layout
from rollscope.formats.teams.layout import Role
from rollscope.formats.teams.model_files import FORMAT, OWN_ENTRY
from rollscope.learning.protocol import Run
from rollscope.specs import EnvSpec
from rollscope.teams.options import TASK_OPTIONS, CoachRegConfig, TeamConfig, TeamRegConfig
from rollscope.teams.training.losses import LOSS_NAMES
from rollscope.teams.training.networks import Team

_ENV_LEVEL = ("use_max_speed", "use_discrete_action", "episode_length")
EVALUATIONS: dict[Role, str] = {
    "best": "eval_total_reward_exploit",
    "best_explore": "eval_total_reward_explore",
}
"""The recorded returns that choose the model in each role."""
_MOST_POINTS = 200


class RunFolder:
    def __init__(self, path: Path, config: TeamConfig, run: Run, env: EnvSpec) -> None:
        self.path, self._config, self._run, self._env = path, config, run, env

    def write_configs(self, algorithm: str) -> None:
        task, options = task_name(self._env), dict(self._env.kwargs)
        names = {"alg_name": algorithm, "task_name": task, "seed": self._run.seed}
        hidden = ("env", "env_kwargs", *TASK_OPTIONS)
        settings = {name: value for name, value in asdict(self._config).items() if name not in hidden}
        world = {name: value for name, value in options.items() if name not in _ENV_LEVEL}
        of_env = {name: value for name, value in options.items() if name in _ENV_LEVEL}
        for name, content in {
            layout.CONFIG: {**options, **settings, **names, "agent_alg": algorithm, "env_name": task},
            "config_unique.json": {**self._run.variant.values, **names},
            layout.WORLD_PARAMS: world,
            layout.ENV_PARAMS: {"env_name": task, **of_env},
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
    critics = [agent["critic"]["fc1.weight"].shape[1] for agent in agents]
    sizes = [
        {"num_in_pol": inputs, "num_out_pol": outputs, "num_in_critic": read}
        for inputs, outputs, read in zip(team.feature_sizes, team.action_sizes, critics, strict=True)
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


class Recorder:
    """For each name, entries along the first axis: one for each episode, update or evaluation."""

    def __init__(self, saved: Mapping[str, Array] | None = None) -> None:
        self._pieces = {name: [entries] for name, entries in (saved or {}).items()}

    def extend(self, name: str, entries: Array) -> None:
        self._pieces.setdefault(name, []).append(entries)

    def append(self, name: str, entry: Array | float) -> None:
        self.extend(name, np.asarray(entry)[None])

    def __getitem__(self, name: str) -> Array:
        self._pieces[name] = [np.concatenate(self._pieces[name])]
        return self._pieces[name][0]

    def arrays(self) -> dict[str, Array]:
        return {name: self[name] for name in self._pieces}

    def write(self, path: Path) -> None:
        """As plain lists, which any version of Python reads."""
        tape = {name: entries.tolist() for name, entries in self.arrays().items()}
        agents = range(self[EVALUATIONS["best"]].shape[2])
        tape["agent_colors"] = [list(to_rgb(agent_colour(agent))) for agent in agents]
        with atomic_write(path) as temporary:
            temporary.write_bytes(pickle.dumps(tape, protocol=4))


def save_graphs(history: Mapping[str, Array], folder: Path) -> None:
    figure, (training, exploit, explore) = _panels(3, share_y=True)
    _draw(training, "Training return", "Episodes", *_averaged(history["total_reward"]))
    episodes, titles = history["eval_episodes"], ("Evaluation", "Evaluation with noise")
    for axes, title, name in zip((exploit, explore), titles, EVALUATIONS.values(), strict=True):
        returns = history[name]
        _draw(axes, f"{title}, mean of {returns.shape[1]}", "Episodes", episodes, returns.mean(axis=1))
    _save(figure, folder / "returns.png")

    if names := [name for name in LOSS_NAMES if name in history]:
        figure, panels = _panels(len(names), share_y=False)
        for axes, name in zip(panels, names, strict=True):
            by_agent = history[name].reshape(len(history[name]), -1)
            _draw(axes, LOSS_NAMES[name], "Updates", *_averaged(by_agent))
        _save(figure, folder / "losses.png")


def _panels(count: int, share_y: bool) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(4.2 * count, 3.6))
    figure.subplots_adjust(left=0.18 / count, right=0.98, bottom=0.15, top=0.9, wspace=0.22)
    return figure, list(figure.subplots(1, count, sharey=share_y, squeeze=False)[0])


def _averaged(values: Array) -> tuple[Array, Array]:
    """[T, N] to the ends and the means of at most `_MOST_POINTS` stretches."""
    stretches = np.array_split(values, min(len(values), _MOST_POINTS))
    return np.cumsum([len(each) for each in stretches]), np.array([each.mean(axis=0) for each in stretches])


def _draw(axes: Axes, title: str, unit: str, x: Array, values: Array) -> None:
    if (values == values[:, :1]).all():
        axes.plot(x, values[:, 0], color="#333333")
    else:
        for agent, line in enumerate(values.T):
            axes.plot(x, line, color=agent_colour(agent), label=f"Agent {agent}")
        axes.legend(frameon=False, loc="best")
    axes.set(title=title, xlabel=unit)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as temporary:
        figure.savefig(temporary, dpi=100)
