"""Model files as the TeamReg and CoachReg research code lays them out, written without Rollscope."""

import json
import pickle

import numpy as np
import torch
from torch import nn


class PlainNetwork(nn.Module):
    def __init__(self, inputs, width, outputs, masks=0):
        super().__init__()
        self.fc1 = nn.Linear(inputs, width)
        self.emb = nn.Linear(inputs, masks) if masks else None
        self.fc2, self.fc3 = nn.Linear(width, width), nn.Linear(width, outputs)
        self.ln1, self.ln2 = nn.LayerNorm(width), nn.LayerNorm(width)

    @classmethod
    def of(cls, weights):
        width, inputs = weights["fc1.weight"].shape
        network = cls(inputs, width, len(weights["fc3.bias"]), len(weights.get("emb.bias", ())))
        network.load_state_dict(weights)
        return network

    def forward(self, inputs):
        hidden = self.fc1(inputs)
        if self.emb:
            mask = torch.eye(self.emb.out_features)[self.emb(inputs).argmax(dim=1)]
            hidden = hidden * mask.repeat(1, self.fc1.out_features // self.emb.out_features)
        return self.fc3(self.ln2(self.fc2(self.ln1(hidden).relu())).relu())


def published_model(algorithm="MADDPG", agents=3, inputs=14, actions=2, discrete=False):
    torch.manual_seed(0)
    heads, masks = agents if algorithm == "TeamMADDPG" else 1, 4 * (algorithm == "CoachMADDPG")
    sizes = {"num_in_pol": inputs, "num_out_pol": actions, "num_in_critic": agents * (inputs + actions)}
    sizes |= {"num_head_pol": heads} if heads > 1 else {}

    def agent():
        policy = PlainNetwork(inputs, 8, actions * heads, masks).state_dict()
        critic = PlainNetwork(sizes["num_in_critic"], 8, 1).state_dict()
        adam = {"state": {}, "param_groups": [{"lr": 0.01, "betas": (0.9, 0.999), "params": [140221]}]}
        networks = {"policy": policy, "critic": critic, "target_policy": policy, "target_critic": critic}
        return {**networks, "policy_optimizer": adam, "critic_optimizer": adam}

    settings = {"gamma": 0.95, "alg_types": [algorithm] * agents, "agent_init_params": [sizes] * agents}
    content = {
        "init_dict": {**settings, "use_discrete_action": discrete},
        "agent_params": [agent()] * agents
        if algorithm == "SharedMADDPG"
        else [agent() for _ in range(agents)],
    }
    if masks:
        content["coach_params"] = {
            "model": PlainNetwork(agents * inputs, 8, masks).state_dict(),
            "optimizer": {},
        }
    return content


def write_published_run(root, content, task="spread", world=None, name="model_ep200_best.pt"):
    """In torch's pre-zip format, with no config.json, and with NumPy arrays in the recorder."""
    run = root / f"Ju1_ab12_cd34_{content['init_dict']['alg_types'][0]}_{task}_" / "experiment1" / "seed7"
    (run / "recorders").mkdir(parents=True)
    torch.save(content, run / name, _use_new_zipfile_serialization=False)
    (run / "world_params.json").write_text(json.dumps({"use_dense_rewards": True, **(world or {})}))
    (run / "env_params.json").write_text(json.dumps({"env_name": task, "use_max_speed": False}))
    tables = [np.full((10, 3), 1.0), np.arange(30.0).reshape(10, 3), np.full((10, 3), 2.0)]
    tape = {"eval_episodes": [100, 200, 300], "eval_total_reward": tables}
    (run / "recorders" / "train_recorder.pkl").write_bytes(pickle.dumps(tape))
    return run / name
