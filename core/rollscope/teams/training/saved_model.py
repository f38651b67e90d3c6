"""A team as the content of a model file, in the layout of the TeamReg and CoachReg code."""

from typing import Any

from rollscope.teams.options import CoachRegConfig, TeamConfig, TeamRegConfig
from rollscope.teams.training.networks import Team


def model_content(team: Team, config: TeamConfig) -> dict[str, Any]:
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
