"""The user's own levels on their own env, against a loop that is written out by hand."""

import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO, SAC, HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import rollscope
from rollscope import user_code
from rollscope.errors import UsageError
from rollscope.hierarchy.own.sources import Source, families_of, short_names, skill_sets
from rollscope.hierarchy.views import scores_chart
from rollscope.media.video import read_frames
from tests.formats.checkpoints.agents import SpacesOnly
from tests.hierarchy.own_files import EYE, MODULE, MOTORS, box, linear, save_ppo

FLAT = {"env": "Puck-v0", "k": 4, "episodes": 8, "workers": 1}
HIRO = {**FLAT, "goal_from": [0, 1], "subgoals": "relative"}
SAID = {**HIRO, "low_input": "state,subgoal"}


@pytest.fixture(scope="module")
def own(no_imports):
    user_code.import_modules([MODULE])
    yield sys.modules["own_envs"]
    for name in ("Puck-v0", "GoalPuck-v0"):
        del gym.registry[name]
    del sys.modules["own_envs"]


def plain_loop(env_id, seed, k, decide, act, begin=lambda: None):
    """The episode's actions. `decide(state)` gives what `act(state, command)` is handed for k steps."""
    env, actions = gym.make(env_id, disable_env_checker=True), []
    state, _ = env.reset(seed=seed)
    begin()
    while True:
        if len(actions) % k == 0:
            command = decide(state)
        actions.append(act(state, command))
        state, _, terminated, truncated, _ = env.step(actions[-1])
        if terminated or truncated:
            return np.array(actions)


def assert_plays_as(rollout_id, *loop, **more):
    rollout = rollscope.find_rollout(rollout_id)
    assert len(rollout.seeds) > 1
    for seed in rollout.seeds:
        expected = plain_loop(rollout.record.spec.env.id, seed, *loop, **more)
        np.testing.assert_allclose(rollout.episode(seed).actions, expected, atol=2e-4)


def greedy(model, seen):
    return model.predict(seen, deterministic=True)[0]


def test_planted_faults_are_laid_at_the_right_level(own):
    sweep = rollscope.compose([own.follows, own.drifts], [own.leads, own.misleads], **SAID)
    pairs = {(cell.low, cell.high): cell.pairs[0] for cell in sweep.cells}
    assert {names: (pair.success_rate, pair.culprit) for names, pair in pairs.items()} == {
        ("follows", "leads"): (1, "neither"),
        ("drifts", "leads"): (0, "low"),
        ("follows", "misleads"): (0, "high"),
        ("drifts", "misleads"): (0, None),
    }
    assert_plays_as(
        pairs["drifts", "leads"].rollout, 4, lambda state: state[:2] + own.leads(state), own.drifts
    )
    assert pairs["follows", "leads"].scores.tracking.error == pytest.approx(0, abs=1e-6)
    view = scores_chart(sweep).provenance
    assert "[follows, drifts]" in view.python and not view.command


def test_a_lone_pair_is_blamed_only_on_evidence(own):
    def culprit(low, high, **more):
        return rollscope.compose(low, high, **SAID, **more).cells[0].pairs[0].culprit

    assert culprit(own.drifts, own.leads, tolerance=0.1) is None
    assert culprit(own.drifts, own.leads, ideal_low=own.follows) == "low"
    assert culprit(own.follows, own.misleads) is None
    assert culprit(own.follows, own.misleads, tolerance=0.1) == "high"


def test_what_is_not_said_is_tried_or_asked(own):
    with pytest.raises(UsageError, match=r"(?s)--goal-from.*--skills"):
        rollscope.compose(own.follows, own.leads, **FLAT)
    with pytest.raises(UsageError, match=r"(?s)--subgoals absolute.*--subgoals relative"):
        rollscope.compose(own.drifts, own.leads, **FLAT, goal_from=own.position)
    # The sound low level shows what the high level means, for the faulty one too.
    sweep = rollscope.compose(
        [own.drifts, own.follows],
        own.leads,
        **{**SAID, "k": None, "subgoals": None, "goal_from": own.position},
    )
    assert [cell.pairs[0].k for cell in sweep.cells] == [5, 10, 25] * 2
    assert [cell.success_rate for cell in sweep.cells[::3]] == [0, 1]
    assert any("--subgoals relative" in note for note in sweep.notes)


def test_a_function_gets_the_offset_if_that_is_what_it_takes(own):
    def closes(state, goal):
        return (4 * goal).clip(-1, 1)

    pair = rollscope.compose(closes, own.leads, **HIRO).cells[0].pairs[0]
    assert_plays_as(pair.rollout, 4, lambda state: state[:2] + own.leads(state), own.follows)
    # Under a faulty high level, the wrong input scores best.
    with pytest.raises(UsageError, match=r"(?s)state,subgoal.*state,offset"):
        rollscope.compose(closes, own.misleads, **HIRO)
    with pytest.raises(UsageError, match="2 arguments"):
        rollscope.compose(closes, own.leads, **HIRO, low_input="offset")


def test_a_function_for_each_skill_or_one_for_all(own):
    each = [lambda state, move=move: move for move in own.MOVES]
    sweep = rollscope.compose([*each, own.moves], own.picks, **{**FLAT, "k": 2}, skills=4)
    assert [cell.success_rate for cell in sweep.cells] == [1, 1]
    for cell in sweep.cells:
        assert_plays_as(cell.pairs[0].rollout, 2, own.picks, own.moves)


def test_a_reached_subgoal_is_replaced_at_once_if_asked(own):
    pair = (
        rollscope.compose(own.follows, own.leads, **{**SAID, "k": 30}, tolerance=0.01, decide_on_arrival=True)
        .cells[0]
        .pairs[0]
    )
    decisions = rollscope.find_rollout(pair.rollout).episode(0).signals["decision"]
    assert np.flatnonzero(decisions)[:2].tolist() == [0, 4]


def test_an_env_that_flags_no_success_gets_no_rate(own):
    sweep = rollscope.compose([own.follows, own.drifts], own.leads, **SAID, env_kwargs={"flags": False})
    assert [(cell.success_rate, cell.pairs[0].culprit) for cell in sweep.cells] == [
        (None, None),
        (None, "low"),
    ]
    assert sweep.cells[1].mean_return == -40
    assert "%" not in sweep.headline() and sweep.plot().data
    assert sweep.cells[0].pairs[0].to_frame()["success"].isna().all()


@pytest.mark.slow
def test_skills_from_files_and_from_a_one_hot(own, tmp_path, command):
    high = save_ppo(
        tmp_path / "high.zip",
        own.Puck.observation_space,
        spaces.Discrete(4),
        np.hstack([-own.MOVES, own.MOVES]),
    )
    skills = [
        save_ppo(
            tmp_path / f"set/skill_{place + 1}.zip",
            own.Puck.observation_space,
            MOTORS,
            np.outer(move, [0, 0, 0.1, 0.1]),
        )
        for place, move in enumerate(own.MOVES)
    ]
    diayn = save_ppo(tmp_path / "diayn.zip", box(8), MOTORS, np.hstack([np.zeros((2, 4)), own.MOVES.T]))
    levels = ("--low", tmp_path / "set", tmp_path / "diayn.zip", "--high", tmp_path / "high.zip")
    flags = (*levels, "--env", "Puck-v0", "--k", 2, "--episodes", 3, "--workers", 1, "--json")
    code, out, _ = command("compose", *flags, "--video", tmp_path / "skills.mp4")
    assert code == 0
    assert [(cell["low"], cell["task"], cell["success_rate"]) for cell in out["cells"]] == [
        ("set", "Puck-v0", 1),
        ("diayn", "Puck-v0", 1),
    ]
    files, one_hot = (cell["pairs"][0] for cell in out["cells"])
    assert_plays_as(
        files["rollout"],
        2,
        lambda state: greedy(high, state),
        lambda state, skill: greedy(skills[skill], state),
    )
    assert_plays_as(
        one_hot["rollout"],
        2,
        lambda state: greedy(high, state),
        lambda state, skill: greedy(diayn, np.r_[state, np.eye(4)[skill]]),
    )
    assert np.flatnonzero(one_hot["skill_shares"]).tolist() == [0, 2]
    assert len(list(read_frames(tmp_path / "skills.mp4"))) > 5
    assert command("compose", *flags)[1]["episodes_run"] == 0


def test_skills_are_ordered_by_their_numbers_and_seeds_share_a_cell():
    def sources(*paths):
        names = short_names(map(Path, paths))
        return [Source(name=name, path=path, item=SimpleNamespace(seed=None)) for path, name in names.items()]

    globbed = sources(*sorted(f"/run3/skill_{number}.pt" for number in range(12)))
    for groups in ([globbed], [[one] for one in globbed]):
        assert [one.name for one in skill_sets(groups, 12)[0].skills] == [f"skill_{n}" for n in range(12)]
    with pytest.raises(UsageError, match="12"):
        skill_sets([globbed], 11)
    with pytest.raises(UsageError, match="order"):
        skill_sets([sources("/a/walk.pt", "/a/jump.pt")], 2)
    families = families_of(sources("/r/sac_s0/model.zip", "/r/sac_s1/model.zip", "/r/td3_s0/model.zip"))
    assert [(one.name, [run.seed for run in one.runs]) for one in families] == [
        ("sac/model", [0, 1]),
        ("td3_s0/model", [0]),
    ]


@pytest.mark.slow
def test_her_with_its_statistics_needs_no_flags_on_a_goal_env(own, tmp_path, command):
    normaliser = VecNormalize(DummyVecEnv([lambda: gym.make("GoalPuck-v0", disable_env_checker=True)]))
    her = {"replay_buffer_class": HerReplayBuffer, "buffer_size": 200, "learning_starts": 60, "batch_size": 8}
    low = SAC("MultiInputPolicy", normaliser, policy_kwargs={"net_arch": []}, seed=0, **her).learn(64)
    # A controller in terms of the normalised inputs, which only works with these statistics.
    own_place, goal = (normaliser.obs_rms[key] for key in ("achieved_goal", "desired_goal"))
    for moments in (own_place, goal):
        moments.var = moments.var + 1
    linear(low.actor.mu, 2 * np.hstack([-EYE * own_place.var**0.5, EYE * goal.var**0.5, 0 * EYE]))
    low.actor.mu.bias.data = torch.tensor(2 * (goal.mean - own_place.mean), dtype=torch.float32)
    (tmp_path / "low").mkdir()
    low.save(tmp_path / "low/her.zip")
    normaliser.save(str(tmp_path / "low/vecnormalize.pkl"))
    highs = {}
    for name, sign in (("sound", 1), ("faulty", -1)):
        highs[name] = PPO(
            "MultiInputPolicy",
            SpacesOnly(own.GoalPuck.observation_space, box(2, 8)),
            policy_kwargs={"net_arch": []},
            n_steps=64,
        )
        linear(highs[name].policy.action_net, np.hstack([0 * EYE, sign * EYE, 0 * EYE]))
        highs[name].save(tmp_path / f"{name}.zip")

    flags = ("--low", tmp_path / "low", "--env", "GoalPuck-v0", "--episodes", 8, "--workers", 1, "--json")
    code, out, _ = command(
        "compose", *flags, "--high", tmp_path / "sound.zip", "--video", tmp_path / "goals.gif"
    )
    assert code == 0 and [cell["success_rate"] for cell in out["cells"]] == [1, 1, 1]
    assert_plays_as(
        out["cells"][0]["pairs"][0]["rollout"],
        5,
        lambda state: greedy(highs["sound"], state),
        lambda state, subgoal: greedy(low, normaliser.normalize_obs({**state, "desired_goal": subgoal})),
    )
    out = command(
        "compose", *flags, "--high", tmp_path / "faulty.zip", "--k", 5, "--subgoals", "absolute", "--diagnose"
    )[1]
    pair = out["cells"][0]["pairs"][0]
    assert (pair["success_rate"], pair["direct_success_rate"], pair["culprit"]) == (0, 1, "high")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_bare_weights_over_an_export_as_in_hiro(own, tmp_path):
    torch.manual_seed(0)
    high = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    low = nn.Sequential(nn.Linear(4, 8), nn.ELU(), nn.Linear(8, 2), nn.Tanh())
    torch.save(high.state_dict(), tmp_path / "manager.pt")
    torch.jit.trace(low, torch.zeros(1, 4)).save(tmp_path / "worker.pt")
    said = dict(HIRO)
    for flag, answer in (
        ("--low-input", {"low_input": "state[:2],offset"}),
        ("--goal-scale", {"goal_scale": [3, 2]}),
        ("--high-reading", {"high_reading": "relu,tanh,bounds"}),
    ):
        with pytest.raises(UsageError, match=flag):
            rollscope.compose(tmp_path / "worker.pt", tmp_path / "manager.pt", **said)
        said |= answer
    sweep = rollscope.compose(tmp_path / "worker.pt", tmp_path / "manager.pt", **said)

    def run(network, inputs):
        return network(torch.tensor(inputs, dtype=torch.float32)).detach().numpy()

    assert_plays_as(
        sweep.cells[0].pairs[0].rollout,
        4,
        lambda state: state[:2] + np.tanh(run(high, state)) * (3, 2),
        lambda state, subgoal: run(low, np.r_[state[:2], subgoal - state[:2]]),
    )
    provenance, scope = scores_chart(sweep).provenance, {}
    exec(provenance.python, scope)
    assert scope["sweep"].cells[0].pairs[0].rollout == sweep.cells[0].pairs[0].rollout


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["episode", "decision"])
def test_each_recurrent_level_keeps_its_own_memory(own, tmp_path, memory):
    models, states = {}, {}
    for role, seen in (("high", own.Puck.observation_space), ("low", box(6))):
        small = {"lstm_hidden_size": 8, "net_arch": [], "ortho_init": False}
        models[role] = RecurrentPPO("MlpLstmPolicy", SpacesOnly(seen, MOTORS), policy_kwargs=small, seed=0)
        models[role].save(tmp_path / f"{role}.zip")

    def run(role, seen):
        action, states[role] = models[role].predict(seen, states.get(role), deterministic=True)
        return action

    def decide(state):
        if memory == "decision":
            states.pop("low", None)
        return 5 + 2 * run("high", state)

    said = {
        **HIRO,
        "subgoals": "absolute",
        "goal_scale": [2],
        "goal_centre": [5],
        "low_input": "subgoal,state",
    }
    with pytest.raises(UsageError, match="--low-memory"):
        rollscope.compose(tmp_path / "low.zip", tmp_path / "high.zip", **said)
    sweep = rollscope.compose(tmp_path / "low.zip", tmp_path / "high.zip", **said, low_memory=memory)
    act = lambda state, subgoal: run("low", np.r_[subgoal, state])  # noqa: E731
    assert_plays_as(sweep.cells[0].pairs[0].rollout, 4, decide, act, begin=states.clear)


@pytest.mark.slow
def test_a_bad_file_spoils_only_its_own_cell(own, tmp_path, command):
    (tmp_path / "broken.zip").write_bytes(b"PK\3\4 cut short")
    save_ppo(tmp_path / "wide.zip", box(9), MOTORS, np.zeros((2, 9)))
    lows = ("own_envs:follows", tmp_path / "broken.zip", tmp_path / "wide.zip")
    flags = ("--env", "Puck-v0", "--goal-from", "own_envs:position", "--k", 4, "--episodes", 2, "--json")
    code, out, _ = command("compose", "--low", *lows, "--high", "own_envs:leads", *flags)
    sound, broken, wide = out["cells"]
    assert code == 1 and sound["success_rate"] == 1
    assert "broken.zip" in broken["error"] and "Box(9,)" in wide["error"]
    code, _, errors = command("compose", "--low", "json:loads", "--high", "own_envs:leads", *flags)
    assert code == 2 and "--import json" in errors
