import shutil

import gymnasium as gym
import numpy as np
import pytest

import rollscope
from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.user_code import import_modules

PENDULUM = "demo/runs/{}/Pendulum-v1_1/rl_model_{}_steps.zip"


@pytest.fixture(scope="module", autouse=True)
def _planted_envs():
    import_modules(["tests.failures.planted_envs"])


def ledge(region, env="Ledge-v0", episodes=150, **options):
    return rollscope.find_failures(
        "noop", env=env, env_kwargs={"region": region}, episodes=episodes, **options
    )


def test_a_planted_region_of_starts_is_found_and_checked_on_fresh_seeds(command):
    code, found, _ = command("failures", "noop", "--env", "Ledge-v0", "--episodes", 150, "--json")
    starts = np.array([gym.make("Ledge-v0").reset(seed=seed)[0] for seed in range(300)])
    doomed = (starts[:, 0] > 0.3) & (starts[:, 1] < 0)
    falls, rest = found["groups"]
    assert code == 0 and falls["seeds"] == np.flatnonzero(doomed[:150]).tolist() and not rest["failed"]
    assert falls["low"] < 0.35 * 0.5 < falls["high"] and falls["parting_step"] == 5
    x, y = sorted(falls["starts"]["conditions"], key=lambda one: one["name"])
    assert (x["name"], x["high"], y["name"], y["low"]) == ("observation[0]", None, "observation[1]", None)
    assert (x["low"], y["high"]) == pytest.approx((0.3, 0), abs=0.1)
    fresh = falls["starts"]["fresh"]
    assert fresh["hits_inside"] + fresh["hits_outside"] == doomed[150:].sum()
    [track] = rollscope.find_failures(found["id"]).watch().tracks
    assert [mark.step for mark in track.marks] == [5]


@pytest.mark.slow
def test_a_push_that_only_the_first_steps_reveal():
    [condition] = ledge("wind").starts.conditions
    assert "change in observation[3]" in condition.name and condition.low == pytest.approx(0.01, abs=0.001)


def test_failures_that_the_start_does_not_decide_have_no_pattern():
    found = ledge("luck")
    assert found.failing and found.starts.pattern in ("none", "did not hold") and not found.rules


@pytest.mark.slow
def test_a_limit_on_a_metric_says_what_fails():
    assert not ledge("none", episodes=20).failing
    found = ledge("none", episodes=20, metric="cost", fail_above=3)
    costly = {seed for seed, cost in found.rollout.by_seed("cost").items() if cost > 3}
    assert costly and {seed for group in found.failing for seed in group.seeds} == costly


@pytest.mark.slow
def test_dict_observations_go_by_their_keys_and_images_get_no_rule():
    assert "slope is above" in ledge("corner", "DictLedge-v0").starts.rule
    assert ledge("corner", "PixelLedge-v0", 30).starts.pattern == "no numbers"


def test_a_branch_finds_the_point_of_no_return():
    [falling] = rollscope.roll_out("noop", env="Slope-v0", episodes=8)
    seen = []

    def retreat(observation):
        seen.append(observation[2])
        return 1

    found = rollscope.branch(falling, retreat, episode=3, steps=[6, 7], tries=1, fail_below=30)
    assert [(one.step, one.saved) for one in found.hand_overs] == [(6, 1), (7, 0)]
    assert seen[:8] == [0, 1, 2, 3, 4, 5, 6, 5]
    tried = rollscope.branch(falling, "random", episode=3, steps=[4], tries=30, fail_below=30).at(4)
    episodes = tried.rollout.episodes()
    assert all((one.observations[:5] == falling.episode(3).observations[:5]).all() for one in episodes)
    assert 0 < tried.saved == sum(one.length == 30 for one in episodes) < tried.tries == 30


def test_the_same_greedy_policy_reproduces_the_episode(command):
    policy = PENDULUM.format("trpo", 20000)
    code, found, _ = command("branch", policy, "--episode", 27, "--step", 0, 50, "--greedy", "--json")
    original = rollscope.find_rollout(found["id"]).episode(27)
    assert code == 0 and [one["tries"] for one in found["branches"]] == [1, 1]
    for one in found["branches"]:
        [again] = rollscope.find_rollout(one["id"]).episodes()
        assert (again.actions == original.actions).all() and (
            again.observations == original.observations
        ).all()


def test_sampling_again_shares_the_first_steps_and_is_cached_and_filmed():
    [origin] = rollscope.roll_out(PENDULUM.format("ppo", 20000), episodes=4)
    found = rollscope.branch(origin, episode=2, steps=[40], tries=3)
    actions = np.array([one.actions for one in found.at().rollout.episodes()])
    assert (actions[:, :40] == origin.episode(2).actions[:40]).all() and len(
        np.unique(actions[:, 40:], axis=0)
    ) == 3
    more = rollscope.branch(origin, episode=2, steps=[40], tries=4)
    assert more.rollouts[0].record.key == found.rollouts[0].record.key
    assert more.at().returns[:3] == found.at().returns
    # Filming replays the stored actions from the fixed start, and checks every step.
    assert found.watch().tracks[1].film.future.result().path.exists()


@pytest.mark.slow
def test_a_folders_report_has_the_groups_that_were_found(command, tmp_path):
    (folder := tmp_path / "runs").mkdir()
    policy = shutil.copy(DEMO_FOLDER / "runs/ppo/Pendulum-v1_1/rl_model_4000_steps.zip", folder)
    _, found, _ = command("failures", policy, "--env", "Pendulum-v1", "--episodes", 7, "--json")
    code, _, _ = command("report", folder, "--out", tmp_path / "r.html", "--episodes", 2, "--json")
    assert code == 0 and found["failed"] == 7 and "fails in 7 of 7" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("asked", "named"),
    [
        ({"steps": [200]}, "0 to 199"),
        ({"episode": 99}, "99"),
        ({"to": "demo/runs/ppo/CartPole-v1_1/CartPole-v1.zip"}, "Pendulum-v1"),
        ({"to": "demo/runs/ppo/Pendulum-v1_2"}, "checkpoints"),
        ({"env": "CartPole-v1"}, "env"),
    ],
)
def test_a_branch_that_cannot_be_made_is_refused(asked, named):
    [origin] = rollscope.roll_out(PENDULUM.format("ppo", 20000), episodes=4)
    with pytest.raises(UsageError, match=named):
        rollscope.branch(origin, **asked)


@pytest.mark.slow
def test_a_recurrent_stacked_normalised_policy_takes_over_as_in_a_plain_loop(tmp_path):
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

    env = VecFrameStack(statistics := VecNormalize(make_vec_env("Pendulum-v1")), 3)
    model = RecurrentPPO("MlpLstmPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    model.policy.action_net.weight.data *= 300
    (config := tmp_path / "Pendulum-v1").mkdir()
    model.save(tmp_path / "Pendulum-v1.zip")
    statistics.save(config / "vecnormalize.pkl")
    (config / "config.yml").write_text("frame_stack: 3\nnormalize: true\npolicy: MlpLstmPolicy\n")

    [origin] = rollscope.roll_out(PENDULUM.format("trpo", 20000), episodes=4)
    [ours] = (
        rollscope.branch(origin, tmp_path / "Pendulum-v1.zip", episode=2, steps=[30]).at().rollout.episodes()
    )
    statistics.training, memory, actions = False, None, []
    env.seed(2)
    seen = env.reset()
    for step in range(40):
        action, memory = model.predict(seen, memory, deterministic=True)
        actions.append(origin.episode(2).actions[step] if step < 30 else action[0])
        seen = env.step(np.array(actions[-1:]))[0]
    assert np.ptp(actions[30:]) > 0.05 and ours.actions[:40] == pytest.approx(np.array(actions), abs=1e-3)
