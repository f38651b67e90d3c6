"""Nets and trajectories that the imitation library wrote, against its own rewards and steps."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rollscope
from rollscope.errors import FormatError, MismatchError, UsageError
from rollscope.formats.demonstrations.reading import open_demonstrations
from rollscope.formats.scan import scan_paths
from rollscope.learning.episode_sets import stream_transitions
from rollscope.rewards.api.episodes import demonstration_sets
from rollscope.rewards.auditing.scores import score_set
from rollscope.rewards.options import Shaping

FILES = Path(__file__).parents[1] / "formats" / "imitation_library"
CART_POLE, PENDULUM = FILES / "CartPole-v1", FILES / "Pendulum-v1"
NETS = {
    CART_POLE / "reward_net.pt": "relu,state,action=2",
    CART_POLE / "gail.pt": "relu,state,action=2",
    CART_POLE / "ensemble.pt": "relu,state,action=2,alpha=0",
    CART_POLE / "cautious.pt": "relu,state,action=2,alpha=-0.5",
    PENDULUM / "reward_train.pt": "relu,state,action=1,discount=0.9",
    PENDULUM / "reward_test.pt": "ReLU, state, action=1",
    PENDULUM / "everything.pt": "tanh,state,action=1,next_state,done",
    PENDULUM / "later.pt": "leakyrelu,next_state",
    PENDULUM / "elu.pt": "elu,state,action=1",
    PENDULUM / "silu.pt": "silu,state,action=1",
}
SETS = ("rollouts.npz", "hub.parquet", "old.npz", "old.pkl")


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def weights_of(net):
    return net.with_stem(f"{net.stem}_weights")


@pytest.mark.parametrize("net", NETS, ids=lambda net: net.stem)
def test_each_step_is_paid_what_the_library_pays(net):
    (episodes,), own = demonstration_sets(net.parent / "rollouts.npz"), expected(net.parent)
    for reward in (rollscope.load_reward(net), rollscope.load_reward(weights_of(net), built_with=NETS[net])):
        paid = np.concatenate([score.rewards for score in score_set(reward.model, episodes).scores])
        assert np.ptp(paid) > 0.01 and paid == pytest.approx(own[net.stem], abs=2e-5)
        assert reward(own["obs"], own["acts"], own["next_obs"], own["dones"]) == pytest.approx(paid)


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("folder", [CART_POLE, PENDULUM], ids=lambda folder: folder.name)
def test_trajectories_hold_the_steps_that_the_library_reads(folder, name):
    episodes, own = open_demonstrations(folder / name).episodes, expected(folder)
    blocks = [block for one in episodes for block in stream_transitions(one, None)]
    for ours, theirs in {
        "states": "obs",
        "actions": "acts",
        "next_states": "next_obs",
        "dones": "dones",
    }.items():
        assert np.concatenate([getattr(block, ours) for block in blocks]).tolist() == own[theirs]
    assert np.concatenate([one.rewards for one in episodes]).tolist() == own["rews"]


def test_a_scan_lists_nets_and_sets_as_such():
    found = {Path(item.path).name: (item.kind, item.problem) for item in scan_paths([CART_POLE])}
    nets = {path.name: ("reward", None) for path in CART_POLE.glob("*.pt")}
    assert found == nets | dict.fromkeys(SETS, ("demonstrations", None))


@pytest.mark.parametrize(
    "words",
    [None, "relu,state,action=1", "state,action=1,discount=0.9", "relu,state,action=2,discount=0.9"],
)
def test_a_state_dict_is_asked_about_until_the_answer_is_whole_and_fits(words):
    with pytest.raises(UsageError, match="--built-with"):
        rollscope.load_reward(PENDULUM / "reward_train_weights.pt", built_with=words)


def test_an_unknown_layer_and_another_envs_episodes_are_refused():
    with pytest.raises(FormatError, match=r"softsign\.pt.*Softsign"):
        rollscope.load_reward(FILES / "softsign.pt")
    with pytest.raises(MismatchError, match=r"4.*3"):
        score_set(
            rollscope.load_reward(CART_POLE / "gail.pt").model, *demonstration_sets(PENDULUM / "old.pkl")
        )


@pytest.mark.parametrize("name", ["rollouts.npz/data-00000-of-00001.arrow", "old.pkl", "reward_test.pt"])
def test_a_file_that_is_cut_short_is_named(name, tmp_path):
    file = shutil.copytree(PENDULUM, tmp_path / "copy") / name
    file.write_bytes(file.read_bytes()[:2000])
    path = tmp_path / "copy" / Path(name).parts[0]
    with pytest.raises(FormatError, match=path.name):
        (rollscope.load_reward if name.endswith(".pt") else open_demonstrations)(path)


def test_an_ensemble_is_audited_and_bounded_on_the_librarys_trajectories():
    audit = rollscope.audit_reward(CART_POLE / "ensemble.pt", CART_POLE / "rollouts.npz")
    total = sum(expected(CART_POLE)["ensemble"])
    assert audit.to_frame()["predicted"].sum() == pytest.approx(total, abs=1e-3)
    assert audit.bounds().to_frame()["mean"].tolist() == pytest.approx([total / 4], abs=1e-3)


def test_epic_sees_through_the_shaping_and_does_not_take_the_next_state_for_the_state():
    later = rollscope.load_reward(PENDULUM / "later.pt")
    shaped = rollscope.load_reward(PENDULUM / "reward_train.pt")
    for reward, same in [
        (shaped, PENDULUM / "reward_test.pt"),
        (later, lambda s, a, s2: later([s], [a], [s2])),
    ]:
        audit = rollscope.audit_reward(reward, PENDULUM / "old.npz")
        assert audit.distances(same, gamma=0.9).to_frame()["distance"].max() < 1e-3


def test_a_wrapped_env_tells_the_net_when_an_episode_ends():
    reward, before = rollscope.load_reward(PENDULUM / "reward_train.pt"), np.zeros((1, 3))
    env = rollscope.LearnedReward(gym.make("Pendulum-v1", max_episode_steps=1), reward, Shaping())
    before[0], _ = env.reset(seed=0)
    after, *_, info = env.step(np.ones(1, np.float32))
    ending, going_on = (reward(before, [[1.0]], [after], [done])[0] for done in (True, False))
    assert info["predicted_reward"] == pytest.approx(ending) and ending != pytest.approx(going_on)
