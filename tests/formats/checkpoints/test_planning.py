import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from rollscope import user_code
from rollscope.errors import FormatError, MismatchError, UsageError
from rollscope.formats.plan import QuestionError
from rollscope.specs import WrapperSpec
from tests.formats.checkpoints.agents import SpacesOnly, edit_zip, plan, play, save_ppo


def configure(folder, env=None, **config):
    (folder / "config.yml").write_text(yaml.safe_dump({"policy": "MlpPolicy", **config}))
    if env:
        (folder / "args.yml").write_text(yaml.safe_dump({"algo": "ppo", "env": env}))


def normalised(env_id="Pendulum-v1", **kwargs):
    env = VecNormalize(make_vec_env(env_id), **kwargs)
    env.obs_rms.mean += 0.3
    env.obs_rms.var *= 0.04
    return env


def state_of(path):
    try:
        return plan(path).statistics
    except QuestionError:
        return "asked"


def stock_actions(model, env, steps):
    env.seed(0)
    observation, actions = env.reset(), []
    for _ in range(steps):
        actions.append(model.predict(observation, deterministic=True)[0])
        observation = env.step(actions[-1])[0]
    return np.concatenate(actions)


@pytest.mark.parametrize("order", ["no stack", "normalise first, as RL Zoo does", "stack first"])
def test_frozen_statistics_and_frame_stacks_give_the_stock_actions(order, tmp_path):
    if order == "stack first":
        env = normaliser = VecNormalize(VecFrameStack(make_vec_env("Pendulum-v1"), 3), training=False)
        env.obs_rms.mean += np.arange(9)
    else:
        env = normaliser = normalised(training=False, clip_obs=4)
        env = env if order == "no stack" else VecFrameStack(env, 3)
    model = save_ppo(tmp_path / "agent.zip", env)
    normaliser.save(tmp_path / "vec_normalize.pkl")
    configure(
        tmp_path, "Pendulum-v1", normalize="{'norm_obs': True}", frame_stack=1 if order == "no stack" else 3
    )
    planned = plan(tmp_path)
    assert (planned.statistics, planned.notes) == ("matched", ())
    # Seeds 16 and 0 share a row of the batch, so the second would inherit the first one's frames.
    episode = play(planned, [16, 0], max_steps=6)[1]
    np.testing.assert_allclose(episode.actions, stock_actions(model, env, 6), atol=1e-7)


def test_each_checkpoint_prefers_its_own_statistics_and_borrowing_is_labelled(tmp_path):
    env, folder = normalised(), tmp_path / "checkpoints"
    model = save_ppo(tmp_path / "Pendulum-v1.zip", env)
    folder.mkdir()
    (folder / "episode_stats.pkl").write_bytes(pickle.dumps([1, 2]))
    for name, step in (
        ("rl_model_100_steps", 100),
        ("rl_model_110_steps", 110),
        ("rl_model_200_steps", 200),
        ("rl_model_900_steps", 900),
        ("best_model", 120),
    ):
        model.num_timesteps = step
        model.save(folder / name)
    for path in (
        folder / "rl_model_vecnormalize_100_steps.pkl",
        folder / "rl_model_vecnormalize_900_steps.pkl",
        tmp_path / "vecnormalize.pkl",
    ):
        env.save(path)
    configure(tmp_path, "Pendulum-v1", normalize=True)

    def chosen(path):
        planned = plan(path)
        assert any("borrowed" in note for note in planned.notes) == (planned.statistics == "borrowed")
        return planned.statistics, planned.policy.files["statistics"].path.rpartition("/")[2]

    assert chosen(tmp_path / "Pendulum-v1.zip") == ("matched", "vecnormalize.pkl")
    assert chosen(folder / "rl_model_900_steps.zip") == ("matched", "rl_model_vecnormalize_900_steps.pkl")
    assert chosen(folder / "rl_model_110_steps.zip") == ("borrowed", "rl_model_vecnormalize_100_steps.pkl")
    assert state_of(folder / "rl_model_200_steps.zip") == "asked"
    assert chosen(folder / "best_model.zip") == ("borrowed", "rl_model_vecnormalize_100_steps.pkl")


@pytest.mark.parametrize("place", ["best_model", "best/best_model"])
def test_a_best_model_takes_the_snapshot_of_its_step_from_another_folder(place, tmp_path):
    env = normalised()
    model = save_ppo(tmp_path / "final.zip", env)
    for folder in ("checkpoints", "best"):
        (tmp_path / folder).mkdir()
    for step in (4000, 8000, 12000):
        env.obs_rms.count = step + 1
        env.save(tmp_path / f"checkpoints/rl_model_vecnormalize_{step}_steps.pkl")
    env.save(tmp_path / "vecnormalize.pkl")
    configure(tmp_path, "Pendulum-v1", normalize=True)
    model.num_timesteps = 8000
    model.save(tmp_path / place)
    planned = plan(tmp_path / f"{place}.zip")
    assert planned.statistics == "matched"
    assert planned.policy.files["statistics"].path.endswith("_8000_steps.pkl")


def test_agents_in_one_folder_take_the_statistics_named_after_them(tmp_path):
    env = normalised()
    for name in ("seed1", "seed2", "seed3"):
        save_ppo(tmp_path / f"ppo_{name}.zip", env)
    for name in ("seed1", "seed2"):
        env.save(tmp_path / f"ppo_{name}_vecnormalize.pkl")
    assert plan(tmp_path / "ppo_seed2.zip").policy.files["statistics"].path.endswith("seed2_vecnormalize.pkl")
    assert [state_of(tmp_path / f"ppo_seed{n}.zip") for n in (1, 2, 3)] == ["matched", "matched", "asked"]


@pytest.mark.parametrize(
    ("names", "states"),
    [
        (["a.zip", "b.zip"], ["asked", "asked"]),
        (["ppo_1.zip", "ppo_2.zip"], ["asked", "asked"]),
        (["ppo_5000.zip"], ["matched"]),
    ],
)
def test_an_equal_count_of_observations_claims_statistics_only_for_a_snapshot(names, states, tmp_path):
    env = normalised()
    model = PPO("MlpPolicy", env)
    model.num_timesteps, env.obs_rms.count = 5000, 5001.0001
    env.save(tmp_path / "vecnormalize.pkl")
    for name in names:
        model.save(tmp_path / name)
    assert [state_of(tmp_path / name) for name in names] == states


@pytest.mark.parametrize("normalise", [True, False])
def test_the_zip_itself_gives_away_whether_it_needs_statistics(normalise, tmp_path):
    env = normalised() if normalise else "Pendulum-v1"
    PPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1).learn(8).save(tmp_path / "agent")
    if not normalise:
        normalised().save(tmp_path / "vecnormalize.pkl")
    assert state_of(tmp_path) == ("asked" if normalise else "unused")
    planned = plan(tmp_path, statistics="none")
    assert planned.statistics == ("missing" if normalise else "unused")
    assert "statistics" not in planned.policy.files


def test_the_critics_reward_scale_and_discount(tmp_path):
    env = normalised(clip_reward=3)
    env.ret_rms.var = 16.0
    save_ppo(tmp_path / "agent.zip", env, gamma=0.9)
    env.save(tmp_path / "vecnormalize.pkl")
    planned = plan(tmp_path)
    assert (planned.gamma, planned.reward_scale, planned.reward_clip) == (0.9, pytest.approx(0.25), 3)
    assert "statistics" not in plan(tmp_path, statistics="none").policy.files


def test_wrong_or_damaged_statistics_are_refused(tmp_path):
    save_ppo(tmp_path / "agent.zip", "Pendulum-v1")
    normalised("CartPole-v1").save(path := tmp_path / "vecnormalize.pkl")
    with pytest.raises(MismatchError, match=r"shape \(4,\).*Box\(3,\)"):
        plan(tmp_path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(FormatError, match=r"vecnormalize\.pkl.*cut short"):
        plan(tmp_path)


def test_a_mismatch_shows_both_spaces(tmp_path):
    save_ppo(tmp_path / "agent.zip", VecFrameStack(make_vec_env("Acrobot-v1"), 3))
    with pytest.raises(MismatchError, match=r"Box\(18,\).*Discrete\(3\).*Box\(6,\).*frame_stack: 3"):
        plan(tmp_path, env="Acrobot-v1")


@pytest.mark.parametrize(
    ("trained_on", "name", "source"),
    [
        ("MountainCar-v0", "agent.zip", "spaces"),
        ("CartPole-v1", "agent.zip", "spaces"),
        ("CartPole-v0", "ppo_CartPole-v0_1/agent.zip", "name of its file or folder"),
        ("HalfCheetah-v5", "halfcheetah.zip", "spaces"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_a_guessed_env_is_noted(trained_on, name, source, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    save_ppo(tmp_path / name, trained_on)
    planned = plan(tmp_path / name)
    assert planned.env.id == trained_on and source in planned.notes[0]


def test_an_ambiguous_env_is_asked_for(tmp_path):
    save_ppo(tmp_path / "agent.zip", "Walker2d-v5")
    with pytest.raises(
        UsageError, match=r"These fit: HalfCheetah-v4, HalfCheetah-v5, Walker2d-v4.*\n.*--env"
    ):
        plan(tmp_path)


def test_env_arguments_come_from_the_run_and_the_user_has_the_last_word(tmp_path):
    save_ppo(tmp_path / "agent.zip", "Pendulum-v1")
    (tmp_path / "args.yml").write_text("env: Pendulum-v0\nenv_kwargs: {g: 3.7, render_mode: human}")
    assert (plan(tmp_path).env.id, plan(tmp_path).env.kwargs) == ("Pendulum-v1", {"g": 3.7})
    assert plan(tmp_path, env_kwargs={"g": 1}).env.kwargs == {"g": 1}


@pytest.mark.parametrize(
    ("config", "size", "expected"),
    [
        ({"env_wrapper": "utils.wrappers.TimeFeatureWrapper"}, 4, [("time_feature", {})]),
        (
            {"env_wrapper": [{"rl_zoo3.wrappers.HistoryWrapper": {"horizon": 3}}]},
            12,
            [("history", {"horizon": 3})],
        ),
        (
            {"env_wrapper": ["gymnasium.wrappers.NormalizeReward", "gym.wrappers.ClipAction"]},
            3,
            [("clip_action", {})],
        ),
        (
            {"vec_env_wrapper": [{"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": 2}}]},
            6,
            [("frame_stack", {"n_stack": 2})],
        ),
    ],
)
def test_wrappers_are_rebuilt_from_the_config(config, size, expected, tmp_path):
    save_ppo(tmp_path / "agent.zip", SpacesOnly(gym.spaces.Box(-9, 9, (size,)), gym.spaces.Box(-2, 2, (1,))))
    configure(tmp_path, "Pendulum-v1", **config)
    planned = plan(tmp_path)
    assert planned.env.wrappers == tuple(WrapperSpec(name=name, kwargs=kwargs) for name, kwargs in expected)
    assert play(planned)[0].length == 200


@pytest.mark.parametrize("configured", [True, False])
def test_minigrid(configured, tmp_path):
    from minigrid.wrappers import FlatObsWrapper

    save_ppo(tmp_path / "MiniGrid-Empty-5x5-v0.zip", FlatObsWrapper(gym.make("MiniGrid-Empty-5x5-v0")))
    if configured:
        configure(tmp_path, env_wrapper="gym_minigrid.wrappers.FlatObsWrapper")
    planned = plan(tmp_path)
    assert planned.env.wrappers == (WrapperSpec(name="FlatObsWrapper"),)
    assert any("No config" in note for note in planned.notes) != configured
    assert play(planned, max_steps=3)[0].length == 3


@pytest.mark.parametrize("configured", [True, False])
def test_atari_agents_get_their_preprocessing_and_sample(configured, tmp_path):
    env = SpacesOnly(gym.spaces.Box(0, 255, (84, 84, 4), np.uint8), gym.spaces.Discrete(4))
    model = PPO(
        "CnnPolicy", env, n_steps=64, policy_kwargs={"features_extractor_kwargs": {"features_dim": 8}}
    )
    model.save(tmp_path / "ppo_BreakoutNoFrameskip-v4")
    if configured:
        configure(
            tmp_path, env_wrapper=["stable_baselines3.common.atari_wrappers.AtariWrapper"], frame_stack=4
        )
    planned = plan(tmp_path)
    assert [wrapper.name for wrapper in planned.env.wrappers] == ["atari", "frame_stack"]
    assert (planned.default_mode, planned.reward_clip) == (
        "sample",
        "sign",
    ) and "life" in planned.value_caveat
    assert play(planned, max_steps=3)[0].signals["probabilities"].shape == (3, 4)
    with pytest.raises(MismatchError, match=r"Discrete\(4\).*Discrete\(6\)"):
        plan(tmp_path, env="PongNoFrameskip-v4")


@pytest.mark.parametrize(("spread", "wrappers"), [(1e-12, ["zero_contact_forces"]), (1.0, [])])
def test_humanoid_gets_the_contact_forces_that_its_statistics_saw(spread, wrappers, tmp_path):
    env = VecNormalize(
        make_vec_env(
            lambda: SpacesOnly(gym.spaces.Box(-np.inf, np.inf, (376,)), gym.spaces.Box(-0.4, 0.4, (17,)))
        )
    )
    env.obs_rms.var[-84:] = spread
    save_ppo(tmp_path / "Humanoid-v3.zip", env)
    env.save(tmp_path / "vecnormalize.pkl")
    assert [wrapper.name for wrapper in plan(tmp_path).env.wrappers] == wrappers


def test_maskable_agents_get_the_envs_mask_or_are_refused(tmp_path):
    MaskablePPO("MlpPolicy", "CartPole-v1").save(tmp_path / "unmasked")
    with pytest.raises(MismatchError, match="action masks"):
        plan(tmp_path / "unmasked.zip")
    taxi = next(name for name in gym.registry if name.startswith("Taxi"))
    MaskablePPO("MlpPolicy", taxi).save(tmp_path / "taxi")
    # Taxi charges 10 for an illegal pick-up or drop-off, and 1 for any other step.
    assert play(plan(tmp_path / "taxi.zip"), mode="sample")[0].rewards.min() == -1


OWN_CLASSES = """
    import gymnasium as gym
    import torch
    from stable_baselines3.common.policies import ActorCriticPolicy
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

    class Doubled(gym.ObservationWrapper):
        def observation(self, observation):
            return 2 * observation

    class Wide(BaseFeaturesExtractor):
        def __init__(self, space, width):
            super().__init__(space, width)
            self.layer = torch.nn.Linear(3, width)

        def forward(self, observations):
            return self.layer(observations).sin()

    class Contrary(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return -super()._predict(observation, deterministic)
"""


@pytest.mark.parametrize("part", ["wrapper", "extractor", "extractor from a script", "policy"])
def test_own_classes_run_only_once_imported(part, own_module, tmp_path):
    own = __import__(name := own_module(OWN_CLASSES, trust=False))
    env = make_vec_env("Pendulum-v1", wrapper_class=own.Doubled if part == "wrapper" else None)
    arguments = {"features_extractor_class": own.Wide, "features_extractor_kwargs": {"width": 5}}
    own.Wide.__module__ = "__main__" if "script" in part else name
    model = PPO(
        own.Contrary if part == "policy" else "MlpPolicy",
        env,
        policy_kwargs=arguments if "extractor" in part else {},
    )
    model.save(tmp_path / "agent")
    own.Wide.__module__ = name
    configure(tmp_path, "Pendulum-v1", **({"env_wrapper": f"{name}.Doubled"} if part == "wrapper" else {}))
    with pytest.raises(UsageError, match="--import"):
        plan(tmp_path)
    user_code.import_modules([name])
    np.testing.assert_allclose(
        play(plan(tmp_path), max_steps=4)[0].actions, stock_actions(model, env, 4), atol=1e-7
    )


def test_schedules_and_training_state_are_never_unpickled(tmp_path):
    save_ppo(path := tmp_path / "agent.zip", learning_rate=lambda left: left * torch.pi)
    before = play(plan(path))[0].actions
    unreadable = {":serialized:": "bytecode from another Python"}
    edit_zip(
        path, dict.fromkeys(["lr_schedule", "clip_range", "_last_lstm_states", "ep_info_buffer"], unreadable)
    )
    np.testing.assert_array_equal(play(plan(path))[0].actions, before)
