"""Adds a case of CleanRL 1.2.0, by running its script for a moment: `python make_cleanrl.py dqn`, or `c51`.

`dqn` needs Gymnasium 0.28 and Stable-Baselines3 2.0; `c51` needs gym 0.23 and Stable-Baselines3 1.8.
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
from make import CARTPOLE, case, states_of

vars(np)["bool8"] = np.bool_  # These versions of gym are older than NumPy 2.
vars(gymnasium.wrappers)["RecordVideo"] = lambda env, *_: env  # It would film its evaluation.
script = sys.argv[1]
sys.argv[1:] = ["--save-model", "--total-timesteps", "1500", "--learning-starts", "200"]
sys.argv += ["--learning-rate", "0.003", *(["--n-atoms", "9"] if script == "c51" else [])]
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    network = runpy.run_module(f"cleanrl.{script}", run_name="__main__", alter_sys=True)["q_network"]
    states = torch.tensor(states_of(CARTPOLE))
    actions = network.get_action(states)[0] if script == "c51" else network(states).argmax(1)
    shutil.copy(*Path("runs").glob("*/*.cleanrl_model"), case(f"cleanrl_{script}", CARTPOLE, actions))
