"""Networks in NumPy and on another device, against the same checkpoints in torch on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO

from rollscope.errors import UsageError
from rollscope.formats.checkpoints.sb3_numpy import load_in_numpy, runs_in_numpy
from rollscope.policies import devices
from rollscope.policies.layered import LayeredPolicy
from rollscope.policies.layers import Layer, Network
from rollscope.policies.protocol import CRITIC_INPUTS
from rollscope.specs import FileRef, PolicySpec
from tests.formats.checkpoints.agents import SpacesOnly, act, edit_zip, load_for
from tests.policies.test_sb3_policy import CASES, CHOICE, IMAGE, as_saved, make, sample

STOCK = {
    "PPO": {},
    "A2C": {"activation_fn": torch.nn.ReLU, "net_arch": {"pi": [], "vf": [4]}},
    "A2C gSDE": {"use_sde": True},
    "DQN": {},
    "QR-DQN": {},
    "SAC": {"n_critics": 3},
    "SAC gSDE": {"clip_mean": 0.3},
    "TD3": {},
    "DDPG": {},
    "TQC": {},
    "PPO CNN": {},
    "DQN CNN": {},
}


def spec_of(path):
    return PolicySpec(kind="sb3", files={"weights": FileRef.of(path)})


def assert_acts_alike(policy, reference, observations):
    for greedy in (True, False):
        ours, theirs = (act(one, observations, greedy=greedy) for one in (policy, reference))
        np.testing.assert_allclose(ours.actions, theirs.actions, atol=1e-4)
        if CRITIC_INPUTS in ours.signals:
            ours.signals["value"] = policy.values(0, ours.signals.pop(CRITIC_INPUTS))
        assert ours.signals.keys() == theirs.signals.keys()
        for name, values in theirs.signals.items():
            np.testing.assert_allclose(ours.signals[name], values, atol=1e-4, err_msg=name, strict=True)


@pytest.mark.parametrize("case", STOCK)
def test_numpy_agrees_with_torch_to_rounding(case, tmp_path):
    base = case if case in CASES else case.split()[0]
    _, _, observations = make(base, path := tmp_path / "agent.zip", **STOCK[case])
    edit_zip(path, {"exploration_rate": 0.5})
    assert runs_in_numpy(spec_of(path))
    policy = load_in_numpy(spec_of(path), CASES[base][3])
    rows = 40 if getattr(policy, "takes_blocks", False) else policy.batch_size
    assert_acts_alike(policy, load_for(path, *CASES[base][2:4]), observations[:rows])


@pytest.mark.parametrize(
    "case", ["PPO clipped Gaussian", "PPO gSDE squashed", "PPO switches", "MaskablePPO", "CrossQ"]
)
def test_anything_unusual_is_left_to_torch(case, tmp_path):
    make(case, path := tmp_path / "agent.zip")
    assert not runs_in_numpy(spec_of(path))


@pytest.mark.parametrize(
    "change", [{"extra.weight": torch.ones(2)}, {"action_net.bias": torch.ones(1)}, {"value_net.bias": None}]
)
def test_weights_that_do_not_match_the_metadata_are_left_to_torch(change, tmp_path):
    model, _, _ = make("PPO", path := tmp_path / "agent.zip")
    weights = {**model.policy.state_dict(), **change}
    edit_zip(path, entries=as_saved({name: part for name, part in weights.items() if part is not None}))
    assert load_in_numpy(spec_of(path), CHOICE) is None


@pytest.mark.parametrize("channels", [2, 4])
def test_a_cnn_that_redoes_only_what_changed_agrees_with_torch_whatever_runs_beside_it(channels, tmp_path):
    space = spaces.Box(0, 255, (52, 60, channels), np.uint8)
    PPO("CnnPolicy", SpacesOnly(space, CHOICE), seed=0, n_steps=64).save(path := tmp_path / "agent.zip")
    policy, reference = load_in_numpy(spec_of(path), CHOICE), load_for(path, space, CHOICE)
    rng, images, together, alone = np.random.default_rng(0), sample(space, 8), None, None
    for step, side in enumerate([0, 9, 0, 1, 60, 20, 5]):
        for image in images:
            top, left = rng.integers(53 - min(side, 52)), rng.integers(61 - side)
            image[top : top + side, left : left + side, rng.integers(channels)] += 128
        starts = step in (0, 5)
        together = act(policy, images, starts=starts, state=together and together.state)
        alone = act(policy, images, starts=starts, state=alone and alone.state, live=np.arange(8) == 5)
        np.testing.assert_allclose(
            together.signals["value"], act(reference, images).signals["value"], atol=1e-5
        )
        assert alone.signals["value"][5] == together.signals["value"][5]


# With no GPU to hand, float64 plays the other device: torch refuses to mix it with float32 too.
@pytest.mark.parametrize("case", ["PPO CNN", "PPO multi-input", "DQN CNN", "SAC CNN"])
def test_sb3_convolutions_run_elsewhere(case, tmp_path):
    _, reference, observations = make(case, path := tmp_path / "agent.zip")
    policy = load_for(path, *CASES[case][2:4])
    policy.move_convolutions(torch.float64)
    kernels = [part for part in policy.network.parameters() if part.ndim == 4]
    assert kernels and all(kernel.dtype == torch.float64 for kernel in kernels)
    assert_acts_alike(policy, reference, observations)


def test_layered_convolutions_run_elsewhere():
    shapes = {"conv": (3, 2, 8, 8), "actor": (4, 3 * 10 * 8), "critic": (1, 3 * 10 * 8)}
    weights = {name: np.random.default_rng(0).normal(0, 0.1, shape) for name, shape in shapes.items()}
    conv, actor, critic = (Layer(weight=name, bias=None) for name in shapes)
    network = Network(trunk=(replace(conv, stride=4),), actor=(actor,), critic=(critic,), head="categorical")
    policy, reference = (LayeredPolicy(network, weights, IMAGE, CHOICE) for _ in range(2))
    policy.move_convolutions(torch.float64)
    assert policy.batch_size == devices.CUDA_ROWS
    assert_acts_alike(policy, reference, sample(IMAGE, 4))


@pytest.mark.parametrize(
    ("setting", "built_for", "driver", "expected"),
    [
        ("", 12, 13, "cuda"),
        ("cpu", 12, 13, "cpu"),
        ("auto", None, 13, "cpu"),
        ("auto", 13, 12, "cpu"),
        ("auto", 12, 0, "cpu"),
        ("cuda", None, 0, "cuda"),
    ],
)
def test_cuda_is_used_when_torch_and_the_driver_both_have_it(
    setting, built_for, driver, expected, monkeypatch
):
    monkeypatch.setenv("ROLLSCOPE_DEVICE", setting)
    monkeypatch.setattr(devices, "_torch_cuda_major", lambda: built_for)
    monkeypatch.setattr(devices, "_driver_cuda_major", lambda: driver)
    monkeypatch.setattr(devices, "_has_cuda", devices._has_cuda.__wrapped__)
    assert devices.chosen_device() == expected


def test_the_device_found_without_torch_is_the_one_that_torch_finds(monkeypatch):
    monkeypatch.delenv("ROLLSCOPE_DEVICE", raising=False)
    assert (devices.chosen_device() == "cuda") == (torch.cuda.is_available() and bool(torch.version.cuda))
    monkeypatch.setenv("ROLLSCOPE_DEVICE", "gpu")
    with pytest.raises(UsageError, match="auto, cpu or cuda"):
        devices.chosen_device()
