"""What a zip gives away about its training: the right score, or a question and no score."""

import pickle
import shutil

import joblib
import numpy as np
import pytest
import yaml
from gymnasium.wrappers import NormalizeObservation, RescaleAction, RescaleObservation, TransformObservation
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from rollscope.errors import FormatError
from rollscope.formats.checkpoints.joblib_files import read_joblib
from rollscope.formats.plan import QuestionError
from rollscope.formats.scan import scan_paths
from rollscope.formats.torch_files import read_tensors
from rollscope.learning.sb3_runs import save_model
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.workspace.planning import plan_checkpoint
from tests.formats.checkpoints.agents import act, edit_zip, item_at, plan, play, policy_of, save_ppo
from tests.formats.checkpoints.test_openai_baselines import EXPECTED, STATES, WRITTEN
from tests.formats.checkpoints.test_planning import configure, stock_actions

pytestmark = pytest.mark.filterwarnings("ignore:.*(out of date|precision lowered)")


def trained(path, env, on_policy=True, steps=32, seed=0):
    options = {"policy_kwargs": {"net_arch": [4]}, "seed": seed}
    if on_policy:
        model = PPO("MlpPolicy", env, n_steps=steps, batch_size=steps, n_epochs=1, **options)
    else:
        algorithm = SAC if env.action_space.shape else DQN
        model = algorithm("MlpPolicy", env, learning_starts=steps + 1, buffer_size=steps, **options)
    model.learn(steps).save(path)
    return model


def answers(path, **overrides):
    with pytest.raises(QuestionError, match=path.name) as asked:
        plan(path, **overrides)
    return [answer.overrides for answer in pickle.loads(pickle.dumps(asked.value)).answers]


def normalised_in_its_old_space(env):
    """As before Gymnasium 1.0."""
    space = env.observation_space
    return TransformObservation(NormalizeObservation(env), lambda seen: seen.astype(space.dtype), space)


WAYS = {
    "VecNormalize": lambda name: VecNormalize(make_vec_env(name)),
    "NormalizeObservation": lambda name: make_vec_env(name, wrapper_class=NormalizeObservation),
    "old NormalizeObservation": lambda name: make_vec_env(name, wrapper_class=normalised_in_its_old_space),
}


@pytest.mark.parametrize("on_policy", [True, False])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["Pendulum-v1", "MountainCar-v0", "Hopper-v5"])
def test_missing_statistics_give_no_score_until_raw_observations_are_asked_for(
    name, way, on_policy, tmp_path
):
    trained(path := tmp_path / f"{name}.zip", WAYS[way](name), on_policy)
    assert answers(path) == [Overrides(statistics="none")]
    assert plan(path, statistics="none").statistics == "missing"


@pytest.mark.parametrize("on_policy", [True, False])
@pytest.mark.parametrize("scales_rewards", [True, False])
@pytest.mark.parametrize("name", ["Pendulum-v1", "Hopper-v5"])
def test_raw_observations_are_not_questioned(name, scales_rewards, on_policy, tmp_path):
    env = VecNormalize(make_vec_env(name), norm_obs=False) if scales_rewards else make_vec_env(name)
    trained(tmp_path / f"{name}.zip", env, on_policy)
    assert plan(tmp_path).statistics == "unused"


OWN_ENV = """
    import gymnasium as gym
    import numpy as np

    class Drift(gym.Env):
        observation_space = gym.spaces.Box(-BOUND, BOUND, (4,))
        action_space = gym.spaces.Box(-1, 1, (1,))

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.state = self.np_random.uniform(49, 51, 4).astype(np.float32)
            return self.state, {}

        def step(self, action):
            self.state = self.state + action
            return self.state, 0.0, False, False, {}
"""


@pytest.mark.parametrize(("bound", "normalise"), [("np.inf", True), ("np.inf", False), ("1", False)])
def test_an_env_of_ones_own_is_judged_by_how_it_moves(bound, normalise, own_module, tmp_path):
    name = own_module(OWN_ENV.replace("BOUND", bound))
    env = make_vec_env(__import__(name).Drift)
    trained(path := tmp_path / "agent.zip", VecNormalize(env) if normalise else env, on_policy=False)
    if normalise:
        assert answers(path, env=f"{name}:Drift") == [Overrides(env=f"{name}:Drift", statistics="none")]
    else:
        assert plan(path, env=f"{name}:Drift").statistics == "unused"


def test_the_zoos_half_cheetah_without_its_statistics_gets_no_score(corpus, tmp_path):
    run = shutil.copytree(
        corpus / "zoo/ppo/HalfCheetah-v3_1", tmp_path / "run", copy_function=shutil.copyfile
    )
    (run / "HalfCheetah-v3/vecnormalize.pkl").unlink()
    assert answers(run / "HalfCheetah-v3.zip") == [Overrides(statistics="none")]
    assert answers(shutil.move(run / "HalfCheetah-v3.zip", tmp_path / "HalfCheetah-v3.zip"))


@pytest.mark.parametrize("on_policy", [True, False])
def test_statistics_belong_to_the_agent_whose_last_observation_they_gave(on_policy, tmp_path):
    for seed, name in enumerate(["a", "b"]):
        env = VecNormalize(make_vec_env("Pendulum-v1"))
        trained(tmp_path / f"{name}.zip", env, on_policy, seed=seed)
    env.save(statistics := tmp_path / "vecnormalize.pkl")
    assert plan(tmp_path / "b.zip").statistics == "matched"
    assert [one.statistics for one in answers(tmp_path / "a.zip")] == [str(statistics), "none"]


def test_statistics_left_by_another_agent_are_not_applied(tmp_path):
    VecNormalize(make_vec_env("Pendulum-v1")).save(tmp_path / "vecnormalize.pkl")
    trained(path := tmp_path / "Pendulum-v1.zip", make_vec_env("Pendulum-v1"), on_policy=False)
    assert "statistics" not in plan(path).policy.files
    trained(path, WAYS["NormalizeObservation"]("Pendulum-v1"))
    assert answers(path)


def test_the_moments_of_gymnasiums_wrapper_are_applied_where_they_were_saved(tmp_path):
    env = WAYS["NormalizeObservation"]("Pendulum-v1")
    model = trained(tmp_path / "Pendulum-v1.zip", env)
    env.envs[0].update_running_mean = False
    (tmp_path / "obs_rms.pkl").write_bytes(pickle.dumps(env.envs[0].obs_rms))
    np.testing.assert_allclose(
        play(plan(tmp_path), max_steps=3)[0].actions, stock_actions(model, env, 3), atol=1e-6
    )


@pytest.mark.parametrize("normalise", [True, False])
def test_a_zip_that_rollscope_trained_says_so_itself(normalise, tmp_path):
    env = VecNormalize(make_vec_env("Pendulum-v1"), norm_obs=normalise)
    save_model(save_ppo(path := tmp_path / "Pendulum-v1.zip", env), path)
    assert answers(path) if normalise else plan(path).statistics == "unused"


@pytest.mark.slow
def test_distant_statistics_are_borrowed_only_where_the_log_bears_them_out(corpus):
    def planned(run):
        return plan_checkpoint(
            item_at(corpus / "zoo" / run / "best_model.zip"), Overrides(), RolloutOptions()
        )

    # With its run's last statistics, this one scores 46 against a logged 1,028.
    with pytest.raises(QuestionError, match=r"150,000.*1,028"):
        planned("a2c/Hopper-v3_1")
    assert planned("ars/HalfCheetah-v3_1").proof.statistics == "borrowed"


def test_baselines_keeps_its_statistics_among_its_variables(tmp_path):
    mean, variance = np.array([0.5, -1, 2]), np.array([4, 0.25, 9])
    moments = {"ob_rms/mean:0": mean, "ob_rms/std:0": variance, "ob_rms/count:0": np.float64(99)}
    joblib.dump({**read_joblib(WRITTEN / "mlp_dict"), **moments}, tmp_path / "00100")
    planned = plan(tmp_path, env="Pendulum-v1")
    actions = act(policy_of(planned), STATES * np.sqrt(variance) + mean).actions
    np.testing.assert_allclose(actions, EXPECTED["mlp_policy"], atol=1e-5)


def test_rescaled_actions_are_found_from_the_saved_space(tmp_path):
    env = make_vec_env(
        "Pendulum-v1", wrapper_class=lambda env: RescaleAction(env, np.float32(-1), np.float32(1))
    )
    model = save_ppo(tmp_path / "Pendulum-v1.zip", env)
    model.policy.action_net.bias.data += 0.6
    model.save(tmp_path / "Pendulum-v1.zip")
    env.seed(0)
    seen, rewards = env.reset(), []
    for _ in range(10):
        seen, (reward,), *_ = env.step(model.predict(seen, deterministic=True)[0])
        rewards.append(reward)
    np.testing.assert_allclose(play(plan(tmp_path), max_steps=10)[0].rewards, rewards, rtol=1e-5)


@pytest.mark.parametrize(
    ("wrapper", "bounds"),
    [
        (RescaleObservation, {"min_obs": 0.0, "max_obs": 1.0}),
        (RescaleAction, {"min_action": 0.0, "max_action": 5.0}),
    ],
)
def test_other_wrappers_are_asked_about_until_a_config_names_them(wrapper, bounds, tmp_path):
    env = make_vec_env("Pendulum-v1", wrapper_class=wrapper, wrapper_kwargs=bounds)
    model = save_ppo(path := tmp_path / "Pendulum-v1.zip", env)
    with pytest.raises(QuestionError, match="env_wrapper"):
        plan(path)
    configure(tmp_path, env_wrapper=[{f"gymnasium.wrappers.{wrapper.__name__}": bounds}])
    np.testing.assert_allclose(
        play(plan(path), max_steps=3)[0].actions, stock_actions(model, env, 3), atol=1e-6
    )


def test_a_frame_stack_is_no_sign_of_scaling(tmp_path):
    trained(tmp_path / "MountainCar-v0.zip", VecFrameStack(make_vec_env("MountainCar-v0"), 3))
    configure(tmp_path, frame_stack=3)
    assert plan(tmp_path).statistics == "unused"


def test_an_envs_version_is_told_by_the_saved_episodes_or_by_the_age_of_the_zip(tmp_path):
    model = trained(path := tmp_path / "agent.zip", make_vec_env("CartPole-v0"))
    model.ep_info_buffer.extend([{"r": 200.0, "l": 200, "t": 1.0}] * 2)
    model.save(path)
    assert plan(path).env.id == "CartPole-v0"

    save_ppo(path := tmp_path / "walker2d.zip", "Walker2d-v4")
    assert [one.env for one in answers(path)] == ["Walker2d-v4", "Walker2d-v5"]
    edit_zip(path, entries={"system_info.txt": "- Gymnasium: 0.29.1"})
    assert plan(path).env.id == "Walker2d-v4"


def test_a_count_of_states_does_not_name_an_env(tmp_path):
    save_ppo(path := tmp_path / "agent.zip", "FrozenLake8x8-v1")
    assert "FrozenLake8x8-v1" in [one.env for one in answers(path)]


@pytest.mark.parametrize(("retired", "successor"), [("Acrobot-v0", "Acrobot-v1"), ("Pusher-v4", "Pusher-v5")])
def test_a_successor_that_may_score_differently_has_to_be_asked_for(retired, successor, tmp_path):
    save_ppo(path := tmp_path / "agent.zip", successor)
    (tmp_path / "args.yml").write_text(yaml.safe_dump({"env": retired}))
    assert answers(path) == [Overrides(env=successor)]
    assert plan(path, env=successor).env.id == successor


@pytest.mark.parametrize("name", ["CartPole-v1.zip", "CartPole-v1.pth"])
def test_a_zip_cut_short_anywhere_is_refused(name, tmp_path):
    save_ppo(path := tmp_path / name)
    whole = path.read_bytes()
    inner_ends = [at + 22 for at in range(len(whole) - 22) if whole.startswith(b"PK\5\6", at)]
    assert len(inner_ends) >= 2
    for size in (*inner_ends, *range(600, len(whole), 1500), len(whole) - 30):
        path.write_bytes(whole[:size])
        (item,) = scan_paths([path])
        assert item.format == "unknown" and path.name in item.problem
        with pytest.raises(FormatError, match="cut short"):
            read_tensors(path)
