"""Adds d3rlpy 1.1.1's cases, after `make.py`. Its unpacked wheel must be on the path."""

import shutil
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import torch
from make import CARTPOLE, HERE, PENDULUM, case, states_of

# Its compiled data set is for older Pythons. Neither that nor these packages has a part in saving or acting.
for name in ("d3rlpy.dataset", "gym", "gym.spaces", "gym.wrappers", "structlog", "tensorboardX"):
    sys.modules[name] = MagicMock(Env=object, Wrapper=object, ObservationWrapper=object)


def write(name, env_id, algorithm):
    from d3rlpy.logger import D3RLPyLogger

    algorithm.create_impl(states_of(env_id).shape[1:], 2 if env_id == CARTPOLE else 1)
    shutil.rmtree(HERE / env_id / name, ignore_errors=True)
    folder = case(name, env_id, algorithm.predict(states_of(env_id)))
    algorithm.save_model(str(folder / "model_1000.pt"))
    logger = D3RLPyLogger("log", root_dir=str(folder), with_timestamp=False)
    algorithm.save_params(logger)
    Path(logger.logdir, "params.json").rename(folder / "params.json")
    Path(logger.logdir).rmdir()


if __name__ == "__main__":
    from d3rlpy import algos, preprocessing
    from d3rlpy.models.encoders import VectorEncoderFactory

    torch.manual_seed(0)
    encoder = VectorEncoderFactory([8, 8], "tanh")
    both = {"actor_encoder_factory": encoder, "critic_encoder_factory": encoder}
    # Fitting leaves each of these as one row.
    low, high = np.array([[-1, -0.5, -8]]), np.array([[1, 2, 6]])
    standard = preprocessing.StandardScaler(mean=low / 4, std=high)
    actions = preprocessing.MinMaxActionScaler(minimum=np.array([[-2]]), maximum=np.array([[1.5]]))
    write("d3rlpy_1_td3_bc", PENDULUM, algos.TD3PlusBC(**both, scaler=standard, action_scaler=actions))
    min_max = preprocessing.MinMaxScaler(minimum=low, maximum=high)
    write("d3rlpy_1_sac", PENDULUM, algos.SAC(**both, scaler=min_max))
    write("d3rlpy_1_dqn", CARTPOLE, algos.DoubleDQN(encoder_factory=encoder))
