"""Adds the cases of TorchRL 0.15, built as its own examples build them. Run it after `make.py`."""

import torch
from make import CARTPOLE, PENDULUM, case, states_of
from tensordict import TensorDict
from tensordict.nn import AddStateIndependentNormalScale, NormalParamExtractor, TensorDictModule
from torch import nn
from torchrl.data import Bounded, Categorical
from torchrl.envs import ExplorationType, set_exploration_type
from torchrl.modules import MLP, ProbabilisticActor, QValueActor, TanhNormal


def save(name, env_id, actor):
    for tensor in actor.parameters():
        tensor.data.normal_(0, 0.4 if tensor.ndim > 1 else 0.05)
    with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
        actions = actor(TensorDict({"observation": torch.tensor(states_of(env_id))}, [16]))["action"]
    torch.save(actor.state_dict(), case(name, env_id, actions) / "actor.pt")


def gaussian(*layers):
    spec = Bounded(-2, 2, (1,))
    return ProbabilisticActor(
        TensorDictModule(nn.Sequential(*layers), ["observation"], ["loc", "scale"]),
        ["loc", "scale"],
        spec=spec,
        distribution_class=TanhNormal,
        distribution_kwargs={"low": spec.space.low, "high": spec.space.high},
    )


torch.manual_seed(2)
save(
    "torchrl_sac",
    PENDULUM,
    gaussian(MLP(3, 2, num_cells=[8, 8], activation_class=nn.ReLU), NormalParamExtractor()),
)
save("torchrl_ppo", PENDULUM, gaussian(MLP(3, 1, num_cells=[8, 8]), AddStateIndependentNormalScale(1)))
save(
    "torchrl_dqn",
    CARTPOLE,
    QValueActor(MLP(4, 2, num_cells=[8, 8]), in_keys=["observation"], spec=Categorical(2)),
)
