import json
import pickle
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from rollscope import user_code
from rollscope.engine.running import run_episodes
from rollscope.envs.teams.catalog import joint_spaces, make_team_batch, team_env
from rollscope.envs.teams.options import OPTIONS
from rollscope.envs.teams.protocol import JointSpaces
from rollscope.errors import FormatError, MismatchError, UsageError
from rollscope.formats.checkpoints.planning import plan_agent
from rollscope.formats.logs.scores import logged_score
from rollscope.formats.scan import scan_paths
from rollscope.formats.teams.seats import load_team
from rollscope.learning.protocol import DivergedError, Run
from rollscope.options import declared
from rollscope.policies.team_actors import explore
from rollscope.rollout_options import Overrides
from rollscope.specs import RolloutSpec
from rollscope.teams.methods import METHODS
from rollscope.teams.options import ALGORITHMS, TeamConfig
from rollscope.teams.training import trainer as training
from rollscope.teams.training.experience import ReplayBuffer, Transitions, play_round
from rollscope.teams.training.networks import Team

# 12 episodes of 10 steps, saved after 5 and 10, in a buffer that wraps round.
SMALL = {"env": "spread", "episode_length": 10, "use_dense_rewards": True, "steps": 120, "n_worlds": 3}
SMALL |= {"episodes_per_save": 5, "n_evaluation_episodes": 2, "hidden_dim": 8, "lr": 0.01}
SMALL |= {"batch_size": 8, "warmup": 2, "steps_per_update": 15, "buffer_length": 35}
NO_TASK = {"episode_length": None, "use_dense_rewards": None}


class Lopsided(ParallelEnv):
    """A painter that sees an image and pushes a slider from 2 to 4, and a voter that leaves after a step."""

    possible_agents = ("painter", "voter")
    metadata = {}  # noqa: RUF012

    def __init__(self, pay=1.0, high=4.0, render_mode=None):
        self.pay, self.high = float(pay), float(high)

    def observation_space(self, agent):
        return spaces.Box(0, 255, (4, 4, 1), np.uint8) if agent == "painter" else spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Box(2, self.high, (1,)) if agent == "painter" else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return {"painter": np.full((4, 4, 1), 9, np.uint8), "voter": 1}, {}

    def step(self, actions):
        self.time += 1
        rewards = {agent: self.pay * float(np.sum(action)) for agent, action in actions.items()}
        self.agents = ["painter"] if self.time < 3 else []
        seen = {"painter": np.full((4, 4, 1), self.time, np.uint8)}
        return seen, rewards, {"voter": True}, {"painter": self.time == 3}, {}


@pytest.fixture
def lopsided(monkeypatch):
    monkeypatch.setattr(user_code, "is_trusted", lambda module: module == "lopsided")
    monkeypatch.setitem(sys.modules, "lopsided", sys.modules[__name__])
    monkeypatch.setattr("rollscope.teams.training.experience.keeps_to_itself", lambda _: True)
    return {"env": "lopsided:Lopsided", **NO_TASK, "steps": 30}


@pytest.fixture(autouse=True)
def no_graphs(monkeypatch, request):
    if "graphs" not in request.node.name:
        monkeypatch.setattr(training, "save_graphs", lambda *_: None)


def config_of(method, **settings):
    return next(one.config for one in METHODS if one.name == method)(**{**SMALL, **settings})


def train(folder, method="maddpg", seed=0, progress=lambda *_, **__: None, **settings):
    config, run = config_of(method, **settings), Run(method=method, seed=seed)
    folder = folder / training.plan(config, run).folder
    folder.mkdir(parents=True, exist_ok=True)
    training.train(config, run, folder, progress)
    return folder


def tape_of(folder):
    return pickle.loads((folder / "recorders" / "train_recorder.pkl").read_bytes())


def results_of(folder):
    return tape_of(folder), {path.name: path.read_bytes() for path in folder.glob("*.pt")}


def fresh_returns(path, seeds=(42, 43)):
    plan = plan_agent(*scan_paths([path]), Overrides())
    spec = RolloutSpec(policy=plan.policy, env=plan.env, max_steps=100)
    episodes = run_episodes(load_team(plan.policy, joint_spaces(plan.env), "it"), spec, seeds)
    return [episode.true_return for episode in episodes]


def test_a_run_writes_an_alfred_tree_with_models_recorder_and_graphs(tmp_path):
    folder = train(tmp_path, "coachmaddpg", seed=3, save_incrementals=True)
    assert folder == tmp_path / "CoachMADDPG_spread" / "experiment1" / "seed3"
    tape = tape_of(folder)
    assert tape["eval_episodes"] == [0, 5, 10, 12]  # Three worlds, and still one save for each five episodes.
    shapes = {name: np.shape(entries) for name, entries in tape.items()}
    assert (shapes["total_reward"], shapes["eval_total_reward_explore"]) == ((12, 3), (4, 2, 3))
    assert (shapes["critic_loss"], shapes["JE_loss"]) == ((7, 1, 3), (7,))  # At steps 16, 31 ... 106.

    best = {
        kind: tape["eval_episodes"][np.mean(tape[f"eval_total_reward_{kind}"], axis=(1, 2)).argmax()]
        for kind in ("exploit", "explore")
    }
    models = {"model_ep12.pt", *(f"model_ep{episode}_{kind}_best.pt" for kind, episode in best.items())}
    assert {path.name for path in folder.glob("*.pt")} == models
    assert (folder / "incrementals" / "model_ep12.pt").read_bytes() == (folder / "model_ep12.pt").read_bytes()
    assert len(list((folder / "incrementals").iterdir())) == 4
    assert {"COMPLETED", "returns.png", "losses.png", "logger.out"} < {path.name for path in folder.iterdir()}
    assert not (folder / "OPENED").exists() and not (folder / ".replay").exists()
    assert json.loads((folder / "world_params.json").read_text()) == {"use_dense_rewards": True}
    assert json.loads((folder / "config.json").read_text())["alg_name"] == "CoachMADDPG"
    saved = torch.load(folder / "model_ep12.pt", weights_only=True)
    assert set(saved) == {"init_dict", "agent_params", "coach_params", "rollscope"}


@pytest.mark.parametrize(
    ("method", "discrete"),
    [("independent-ddpg", True), ("sharedmaddpg", False), ("teammaddpg", False), ("coachmaddpg", True)],
)
def test_a_saved_model_earns_exactly_what_was_logged_wherever_it_is_moved(tmp_path, method, discrete):
    folder = train(tmp_path, method, steps=50, use_discrete_action=discrete)
    moved = (folder / "model_ep5.pt").rename(tmp_path / "team.pt")
    assert fresh_returns(moved) == pytest.approx(logged_score(folder, 5).returns, abs=1e-5)
    assert logged_score(folder, 5).returns.tolist() != logged_score(folder, 0).returns.tolist()


@pytest.mark.parametrize("method", ["teammaddpg", "coachmaddpg"])
def test_agents_may_differ_in_what_they_see_and_do(tmp_path, lopsided, method):
    folder = train(tmp_path, method, **lopsided)
    assert fresh_returns(folder / "model_ep10.pt") == pytest.approx(logged_score(folder, 10).returns)
    painter = np.array(tape_of(folder)["total_reward"])[:, 0]
    assert ((painter >= 3 * 2) & (painter <= 3 * 4)).all() and len(set(painter)) > 1


@pytest.mark.slow
def test_a_pettingzoo_env_trains(tmp_path):
    pytest.importorskip("mpe2")
    settings = {"env": "mpe2.simple_speaker_listener_v4", "env_kwargs": {"max_cycles": 10}, **NO_TASK}
    folder = train(tmp_path, steps=50, **settings)
    assert fresh_returns(folder / "model_ep5.pt") == pytest.approx(logged_score(folder, 5).returns)


def test_a_run_depends_on_its_seed_and_not_on_its_evaluations(tmp_path):
    first, other = (train(tmp_path, seed=seed) for seed in (1, 2))
    assert tape_of(first)["total_reward"] != tape_of(other)["total_reward"]
    watched = train(tmp_path / "watched", seed=1, n_evaluation_episodes=3, evaluation_seed=7)
    assert (watched / "model_ep12.pt").read_bytes() == (first / "model_ep12.pt").read_bytes()


class Killed(BaseException):
    pass


def kill_at(monkeypatch, owner, name, call):
    original, calls = getattr(owner, name), []

    def dying(*arguments):
        calls.append(None)
        if len(calls) == call:
            raise Killed
        return original(*arguments)

    monkeypatch.setattr(owner, name, dying)


RESUMED = {"method": "coachmaddpg", "n_step": 3}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "save_graphs", lambda *_: None)
        return results_of(train(tmp_path_factory.mktemp("unbroken"), **RESUMED))


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (training, "update", 5),
        (training, "save_state", 1),
        (training, "save_state", 3),
        (training.RunFolder, "keep_only", 4),
        (training.RunFolder, "flag", 2),
    ],
)
def test_a_killed_run_resumes_to_the_same_bytes(tmp_path, monkeypatch, unbroken, owner, name, call):
    kill_at(monkeypatch, owner, name, call)
    with pytest.raises(Killed):
        train(tmp_path, **RESUMED)
    assert [path.name for path in tmp_path.rglob("*") if path.name.isupper()] == ["OPENED"]
    assert list(tmp_path.rglob("model_ep*_exploit_best.pt"))
    resumed = train(tmp_path, **RESUMED)
    assert results_of(resumed) == unbroken
    assert ("Carrying on" in (resumed / "logger.out").read_text()) == ((name, call) != ("save_state", 1))


def test_a_lost_replay_buffer_is_reported(tmp_path, monkeypatch):
    kill_at(monkeypatch, training, "update", 5)
    with pytest.raises(Killed):
        train(tmp_path)
    next(tmp_path.rglob(".replay/*.npz")).write_bytes(b"")
    with pytest.raises(FormatError, match=r"\.replay"):
        train(tmp_path)


def test_a_nan_loss_marks_the_run_crashed_and_keeps_its_last_good_model(tmp_path, monkeypatch):
    sample = ReplayBuffer.sample

    def poisoned(buffer, *arguments):
        batch = sample(buffer, *arguments)
        return batch._replace(rewards=batch.rewards * np.nan) if buffer.steps > 50 else batch

    monkeypatch.setattr(ReplayBuffer, "sample", poisoned)
    with pytest.raises(DivergedError, match=r"critic loss.* 80"):
        train(tmp_path)
    (flag,) = tmp_path.rglob("CRASH")
    assert "critic loss" in flag.read_text() and not (flag.parent / "OPENED").exists()
    assert fresh_returns(flag.parent / "model_ep5.pt") == pytest.approx(
        logged_score(flag.parent, None).returns
    )


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("maddpg", {"by_stander": True}, "spread.*by_stander.*intersection"),
        ("maddpg", {"env": "CartPole-v1"}, "CartPole-v1"),
        ("sharedmaddpg", {"env": "intersection", "by_stander": True}, "SharedMADDPG.*agent 0.*agent 1"),
        ("teammaddpg", {"n_agents": 1}, "TeamMADDPG.*spread"),
        ("coachmaddpg", {"hidden_dim": 10}, "hidden_dim.*n_masks"),
        ("maddpg", {"buffer_length": 15}, "buffer_length.*15"),
        ("maddpg", {"buffer_length": 10**11, "steps": 10**11}, "GB.*buffer_length"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_anything_is_written(tmp_path, method, settings, message):
    with pytest.raises((UsageError, MismatchError), match=message):
        train(tmp_path, method, **settings)
    assert not list(tmp_path.iterdir())


def test_unbounded_actions_are_refused(tmp_path, lopsided):
    with pytest.raises(MismatchError, match=r"Agent \d.*bounds"):
        train(tmp_path, **lopsided, env_kwargs={"high": "inf"})


def test_a_form_offers_a_tasks_option_only_for_that_task():
    (spring,) = (one for one in declared(TeamConfig) if one.name == "line_length")
    assert [env for env in (*OPTIONS, "my_env") if spring.applies({"env": env})] == ["bounce", "compromise"]
    assert (spring.default, spring.default_text) == (None, "0.5 or 0.3")


def test_noise_holds_for_half_the_run_and_then_falls_to_nothing():
    config = TeamConfig(env="spread", steps=1000)
    assert [config.noise_scale(step) for step in (0, 500, 750, 1000, 1040)] == pytest.approx(
        [1.6, 1.6, 0.8, 0, 0]
    )


def test_the_noise_is_ornstein_uhlenbeck():
    class Ones:
        def normal(self, size):
            return np.ones((1, size))

    actors = Team(ALGORITHMS["maddpg"], config_of("maddpg"), joint_spaces(team_env("spread"))).actors()
    seen, drift = [np.zeros((1, 14), np.float32)] * 3, None
    for expected in (0.2, 0.85 * 0.2 + 0.2):
        moves, drift = explore(actors, seen, Ones(), drift, 1.5)
        assert moves[2].action - actors[2].move(seen[2]).action == pytest.approx(
            np.full((1, 2), 1.5 * expected)
        )


def stored(buffer):
    return Transitions(*(part[: buffer.steps] for part in buffer._parts))


def test_a_time_limit_bootstraps_and_a_termination_does_not(tmp_path, lopsided):
    env = team_env(lopsided["env"])
    joint = joint_spaces(env)
    buffer, actors = (
        ReplayBuffer(joint, 10, tmp_path),
        Team(ALGORITHMS["maddpg"], config_of("maddpg"), joint).actors(),
    )
    play_round(make_team_batch(env, 2), actors, buffer, 1, 1.0, np.random.default_rng(0))
    assert stored(buffer).continues.tolist() == [[1, 0]] * 3
    assert stored(buffer).next_observations[:, 0].tolist() == [1, 2, 3]


def test_a_transition_of_two_steps_sums_their_rewards_and_stops_at_the_end(tmp_path):
    one = spaces.Box(-9, 9, (1,))
    buffer, active = (
        ReplayBuffer(JointSpaces([one], [one]), 10, tmp_path, n_step=2, gamma=0.5),
        np.ones(1, bool),
    )
    for _ in range(2):
        for time, reward in enumerate((1.0, 2.0, 4.0)):
            step = Transitions(*np.array([time, 0, reward, time + 1, 1]).reshape(5, 1, 1))
            buffer.add_step(step, active, active & (time == 2))
    rows = sorted(np.hstack(stored(buffer)).tolist())
    assert rows[::2] == rows[1::2] == [[0, 0, 1 + 1, 2, 0.5], [1, 0, 2 + 2, 3, 0.5], [2, 0, 4, 3, 1]]
