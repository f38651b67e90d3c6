"""Trains a tiny team with each program of julienroyd/coordination-marl, and notes how it acts.

Run `make.py NAME ALGORITHM [TASK]` in that program's folder, with gym 0.12 and its particle envs on the path.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import torch

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(Path.cwd()))
os.chdir(tempfile.mkdtemp())
Path("storage").mkdir()
for missing in ("baselines", "baselines.common", "gym.spaces.prng", "pyglet", "pyglet.window"):
    sys.modules[missing] = MagicMock()
sys.modules["baselines.common.vec_env"] = MagicMock(VecEnv=type("VecEnv", (), {
    "__init__": lambda self, _, seen, acts: vars(self).update(observation_space=seen, action_space=acts),
    "step": lambda self, actions: (self.step_async(actions), self.step_wait())[1],
}))  # fmt: skip
os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
vars(np).update(int=int, float=float)

import main  # noqa: E402
from utils import directory_tree  # noqa: E402

program, algorithm, task = [*sys.argv[1:], "spread"][:3]
directory_tree.get_git_hash = lambda *_, **__: "0000000"
directory_tree.get_git_name = lambda: "lab"
main.MADDPG.save_training_graphs = lambda *_, **__: None
flags = f"--env_name {task} --hidden_dim 8 --n_episodes 4 --episodes_per_save 2 --batch_size 16 --warmup 1"
flags += " --lr 0.01 --buffer_length 500 --n_evaluation_episodes 2 --use_dense_rewards true"
# The updates of TeamReg and CoachReg fail in torch 2, so those teams end within their warm-up.
flags += {"team": " --warmup 30", "coach": " --warmup 30 --embed_proportion 0.5"}.get(program, "")
main.train(main.get_training_args([*flags.split(), "--agent_alg", algorithm]))

(model,) = Path().rglob("model_ep*_best.pt")
for other in {*Path().rglob("*.pt"), *Path().rglob("*.out")} - {model}:
    other.unlink()
team = main.init_from_save(model)
team.prep_rollouts(device="cpu")
size = team.agents[0].policy.fc1.in_features
seen = torch.randn(len(team.agents), 6, size, generator=torch.Generator().manual_seed(0))
actions = torch.stack(team.select_action(list(seen), is_exploring=False)).detach()
np.savez("expected.npz", observations=seen, actions=actions)
shutil.make_archive(str(HERE / program), "zip")
