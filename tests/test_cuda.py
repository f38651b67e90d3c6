"""What runs on a GPU agrees with the CPU, repeats, and leaves files that open on the CPU."""

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

import rollscope
from rollscope.workspace.home import close_workspaces

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs CUDA")

GAME = "BreakoutNoFrameskip-v4"
LEVELS = "demo/hierarchy"
LOW, HIGH = f"{LEVELS}/low/car-low_s0", f"{LEVELS}/high/point-maze-high_s0"
TEAM = "--env spread --use-dense-rewards --episode-length 10 --batch-size 8 --warmup 2 --steps 200"
AIRL = "--steps 256 --n-envs 2 --n-steps 64 --checks 1 --check-episodes 1 --discriminator-steps 2"
SHORT = "--demo-episodes 3 --max-steps 60 --episodes 1"


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    path = tmp_path_factory.mktemp("agent") / f"{GAME}.zip"
    PPO("CnnPolicy", VecFrameStack(make_atari_env(f"ale_py:{GAME}"), 4), n_steps=64, seed=0).save(path)
    return path


@pytest.fixture
def on(monkeypatch, tmp_path):
    """Moves to a new workspace, whose workers start under this device."""

    def move(device):
        close_workspaces()
        monkeypatch.setenv("ROLLSCOPE_DEVICE", device)
        monkeypatch.setenv("ROLLSCOPE_HOME", str(tmp_path / f"home-{len(list(tmp_path.glob('home-*')))}"))

    yield move
    close_workspaces()


def games(agent, **options):
    return rollscope.roll_out(agent, episodes=6, max_steps=300, **options)[0]


def test_a_cnn_plays_the_same_games_on_either_device(agent, on):
    played = {}
    for device in ("cpu", "cuda"):
        on(device)
        rollout = games(agent)
        assert rollout.record.spec.code.get("device", "cpu") == device
        played[device] = rollout.episodes()
    for cpu, cuda in zip(*played.values(), strict=True):
        assert np.array_equal(cpu.actions, cuda.actions)
        np.testing.assert_allclose(cpu.signals["value"], cuda.signals["value"], atol=1e-5)


@pytest.mark.parametrize("method", ["trex", "brex"])
def test_a_reward_on_frames_repeats_and_scores_alike_on_either_device(agent, on, tmp_path, method):
    sums = []
    for fit, device in (("first", "cuda"), ("second", "cuda"), ("first", "cpu")):
        on(device)
        shown = games(agent)
        if not (reward := tmp_path / f"{fit}.reward").exists():
            rollscope.fit_reward(method, shown, out=reward, updates=20, chain_steps=500)
        sums.append(rollscope.audit_reward(reward, shown).details.predicted)
    assert np.ptp(sums[0]) > 0 and np.array_equal(sums[0], sums[1])
    np.testing.assert_allclose(sums[0], sums[2], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "arguments",
    [
        "ppo --env CartPole-v1 --steps 256",
        "sac --env Pendulum-v1 --steps 256",
        "low --env car --steps 1200",
        f"high --env car-maze --low {LOW} --steps 200",
        f"dsac --env car --expert {LEVELS}/low/point-low_s0 --steps 1200",
        f"kl --env car-maze --low {LOW} --high {HIGH} --steps 200",
        f"bc --demos demo/runs/ppo/Pendulum-v1_1/Pendulum-v1.zip --steps 20 {SHORT}",
        f"bc --demos {{agent}} --steps 4 {SHORT}",
        f"airl --demos demo/runs/ppo/Pendulum-v1_1/Pendulum-v1.zip {AIRL} {SHORT}",
        f"airl --demos {{agent}} --vae-steps 2 {AIRL} {SHORT}",
        f"maddpg {TEAM}",
        f"coachmaddpg {TEAM}",
    ],
)
def test_what_was_trained_on_cuda_opens(command, agent, tmp_path, arguments):
    words = [word.format(agent=agent) for word in arguments.split()]
    code, _, error = command("train", *words, "--device", "cuda", "--out", tmp_path)
    assert code == 0, error
    code, found, error = command("scan", tmp_path, "--json")
    assert code == 0 and found["items"] and not any(item["problem"] for item in found["items"]), error
