"""Adds a case of CleanRL 1.2.0, by running one of its scripts for a moment: `python make_cleanrl.py dqn`.

`dqn`, `ddpg_continuous_action` and `ppo_continuous_action` need Gymnasium 0.28 and Stable-Baselines3 2.0.
`c51`, `ppo`, `td3_continuous_action` and `sac_continuous_action` need gym 0.23 and Stable-Baselines3 1.8.
Only `dqn` and `c51` save by themselves. The others' networks are narrowed, and saved as later versions do.
"""

import contextlib
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import torch
from make import CARTPOLE, PENDULUM, case, states_of

vars(np)["bool8"] = np.bool_  # These versions of gym are older than NumPy 2.
vars(gymnasium.wrappers)["RecordVideo"] = lambda env, *_: env  # It would film its evaluation.


def run(script, *arguments):
    sys.argv[1:] = arguments
    return runpy.run_module(f"cleanrl.{script}", run_name="__main__", alter_sys=True)


def q_case(script):
    arguments = ["--save-model", "--total-timesteps", "1500", "--learning-starts", "200"]
    arguments += ["--learning-rate", "0.003", *(["--n-atoms", "9"] if script == "c51" else [])]
    network, states = run(script, *arguments)["q_network"], torch.tensor(states_of(CARTPOLE))
    actions = network.get_action(states)[0] if script == "c51" else network(states).argmax(1)
    shutil.copy(*Path("runs").glob("*/*.cleanrl_model"), case(f"cleanrl_{script}", CARTPOLE, actions))


def actor_case(script):
    dense = torch.nn.Linear
    vars(torch.nn)["Linear"] = lambda *sizes: dense(*(8 if size in (64, 256) else size for size in sizes))
    env, is_ppo = CARTPOLE if script == "ppo" else PENDULUM, script.startswith("ppo")
    steps = ["4096"] if is_ppo else ["600", "--learning-starts", "200"]
    made, states = run(script, "--env-id", env, "--total-timesteps", *steps), torch.tensor(states_of(env))
    if is_ppo:
        agent = made["agent"].requires_grad_(False)
        actions = agent.actor(states).argmax(1) if script == "ppo" else agent.actor_mean(states).clamp(-2, 2)
        saved = agent.state_dict()
    else:
        actor = made["actor"].requires_grad_(False)
        actions = actor.get_action(states)[2] if script.startswith("sac") else actor(states)
        saved = tuple(made[name].state_dict() for name in ("actor", "qf1", "qf2") if name in made)
    folder = case(f"cleanrl_{script.removesuffix('_action')}", env, actions)
    torch.save(saved, folder / f"{script}.cleanrl_model")


with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    (q_case if sys.argv[1] in ("dqn", "c51") else actor_case)(sys.argv[1])
