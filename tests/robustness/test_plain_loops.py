"""Every kind of variation gives the episodes of a plain Gymnasium loop with the same change."""

from collections import deque
from contextlib import closing
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from rollscope.engine.replay import replay_observations
from rollscope.engine.running import run_episodes
from rollscope.envs.factory import make_env
from rollscope.errors import UsageError
from rollscope.policies.baselines import FunctionPolicy
from rollscope.robustness.options import StressOptions, read_vary
from rollscope.robustness.planning import plan_env
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec, Variation, WrapperSpec
from tests.robustness import planted  # noqa: F401

SEEDS, STEPS = (3, 4), 80


def feedback(space):
    """A policy that depends on every number that it sees."""

    def act(observation):
        if isinstance(space, gym.spaces.Discrete):
            return int(observation[1:].sum() > 0) * (space.n - 1)
        mixed = np.resize(observation, (space.shape[0], len(observation) + 1)).sum(axis=1)
        return (np.tanh(mixed) * space.high).astype(np.float32)

    return act


def ours(env_id, vary, *, derived=True, wrappers=()):
    plan = plan_env(EnvSpec(id=env_id, wrappers=wrappers), read_vary(vary), StressOptions(derived=derived))
    (setting,) = plan.grid or plan.alone
    code = {"simulator": setting.simulator} if setting.simulator else {}
    spec = RolloutSpec(policy=PolicySpec(kind="python"), env=setting.env, max_steps=STEPS, code=code)
    with closing(make_env(setting.env)) as env:
        return run_episodes(FunctionPolicy(feedback(env.action_space)), spec, SEEDS), setting


def plain_loop(env_id, prepare=lambda env: None, *, each=lambda seed, env: {}, **arguments):
    """`each` gives an episode's `see(observation)`, `act(action)` and `before(step)`."""
    episodes = []
    for seed in SEEDS:
        with closing(gym.make(env_id, **arguments)) as env:
            prepare(env.unwrapped)
            hooks = dict.fromkeys(("see", "act", "before"), lambda same: same) | each(seed, env)
            observation, rewards, actions = env.reset(seed=seed)[0], [], []
            for step in range(STEPS):
                actions.append(hooks["act"](feedback(env.action_space)(hooks["see"](observation))))
                hooks["before"](step)
                observation, reward, terminated, truncated, _ = env.step(actions[-1])
                rewards.append(reward)
                if terminated or truncated:
                    break
            episodes.append((np.array(actions), np.array(rewards, float), observation.astype(np.float32)))
    return episodes


def assert_equal(found, expected, env_id):
    episodes, setting = found
    for episode, (actions, rewards, last) in zip(episodes, expected, strict=True):
        np.testing.assert_array_equal(episode.actions, actions)
        np.testing.assert_allclose(episode.rewards, rewards, rtol=1e-6, atol=1e-9)
        np.testing.assert_array_equal(episode.observations[-1], last)
    assert not all(
        np.array_equal(one[2], other[2]) for one, other in zip(expected, plain_loop(env_id), strict=True)
    )
    assert len(list(replay_observations(setting.env, episodes[0]))) == episodes[0].length + 1


def setting(**attributes):
    return lambda env: vars(env).update(attributes)


@pytest.mark.parametrize(
    ("env_id", "vary", "derived", "attributes", "simulator"),
    [
        ("CartPole-v1", "length=1.5", True, {"length": 1.5, "polemass_length": 0.1 * 1.5}, "arrays"),
        ("CartPole-v1", "length=1.5", False, {"length": 1.5}, "arrays"),
        ("CartPole-v1", "masscart=3", True, {"masscart": 3.0, "total_mass": 3.1}, "arrays"),
        (
            "CartPole-v1",
            ["masspole=2", "length=1"],
            True,
            {"masspole": 2.0, "length": 1.0, "total_mass": 3.0, "polemass_length": 2.0},
            "arrays",
        ),
        ("CartPole-v1", "force_mag=4", True, {"force_mag": 4.0}, "arrays"),
        ("Pendulum-v1", "g=3.7", True, {"g": 3.7}, None),
        ("Pendulum-v1", "max_torque=0.5", True, {"max_torque": 0.5}, "arrays"),
        ("MountainCar-v0", "gravity=0.001", True, {"gravity": 0.001}, "arrays"),
        ("Acrobot-v1", "LINK_MASS_2=2", True, {"LINK_MASS_2": 2.0}, "arrays"),
        # Our array version has no such noise, and must notice.
        ("Acrobot-v1", "torque_noise_max=0.5", True, {"torque_noise_max": 0.5}, None),
        ("LunarLander-v3", "gravity=-4", True, {"gravity": -4.0}, None),
    ],
)
def test_attributes_and_arguments(env_id, vary, derived, attributes, simulator):
    found = ours(env_id, vary, derived=derived)
    assert found[1].simulator == simulator
    assert_equal(found, plain_loop(env_id, setting(**attributes)), env_id)


@pytest.mark.parametrize(
    ("env_id", "module", "name"),
    [
        ("LunarLander-v3", "lunar_lander", "SIDE_ENGINE_POWER"),
        ("BipedalWalker-v3", "bipedal_walker", "FRICTION"),
    ],
)
def test_a_box2d_constant_changes_that_env_and_no_other(env_id, module, name, monkeypatch):
    home = pytest.importorskip(f"gymnasium.envs.box2d.{module}")
    usual, found = getattr(home, name), ours(env_id, f"{name}=0.1")
    assert getattr(home, name) == usual
    with monkeypatch.context() as patch:
        patch.setattr(home, name, 0.1)
        expected = plain_loop(env_id)
    assert_equal(found, expected, env_id)


def test_a_box2d_worlds_gravity():
    expected = plain_loop("BipedalWalker-v3", lambda env: setattr(env.world, "gravity", (0, -3)))
    assert_equal(ours("BipedalWalker-v3", "gravity=-3"), expected, "BipedalWalker-v3")


def heavier(env):
    import mujoco

    env.model.body_mass[:] *= 1.5
    env.model.body_inertia[:] *= 1.5
    mujoco.mj_setConst(env.model, env.data)


def scaled(name):
    return lambda env: np.multiply(part := getattr(env.model, name), 1.5, out=part)


@pytest.mark.parametrize("env_id", ["HalfCheetah-v5", pytest.param("Ant-v5", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("vary", "derived", "prepare"),
    [
        ("mass=1.5", True, heavier),
        ("mass=1.5", False, scaled("body_mass")),
        ("friction=1.5", True, scaled("geom_friction")),
        ("motor_strength=1.5", True, scaled("actuator_gear")),
        ("gravity=5", True, lambda env: env.model.opt.gravity.put(2, -5)),
    ],
)
def test_mujoco(env_id, vary, derived, prepare):
    found = ours(env_id, vary, derived=derived)
    assert found[1].simulator == ("mujoco-batch" if "Cheetah" in env_id else None)
    assert_equal(found, plain_loop(env_id, prepare), env_id)


def delayed(seed, env):
    queue = deque([np.zeros(env.action_space.shape, env.action_space.dtype)[()]] * 2)
    return {"act": lambda action: queue.append(action) or queue.popleft()}


def shaky(seed, env):
    rng = np.random.default_rng([seed, 11])
    if env.action_space.shape:
        return {"act": lambda action: np.clip(action + rng.normal(0, 0.5, 1), -2, 2).astype(np.float32)}
    return {
        "act": lambda action: [action, (draws := (rng.random(), rng.integers(2)))[1]][int(draws[0] < 0.5)]
    }


def noisy(seed, env):
    rng = np.random.default_rng([seed, 12])
    return {"see": lambda seen: (seen + rng.normal(0, 0.5, len(seen))).astype(np.float32)}


def patchy(seed, env):
    rng = np.random.default_rng([seed, 13])
    return {"see": lambda seen: np.where(rng.random(len(seen)) < 0.5, 0, seen)}


def dropped(seed, env):
    return {"see": lambda seen: np.where(np.arange(len(seen)) == 1, 0, seen)}


def stuck(seed, env):
    first = {}
    return {"see": lambda seen: np.where(np.arange(len(seen)) == 1, first.setdefault(0, seen[1]), seen)}


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize(
    ("vary", "each"),
    [
        ("action_delay=2", delayed),
        ("action_noise=0.5", shaky),
        ("observation_noise=0.5", noisy),
        ("observation_dropout=0.5", patchy),
        ("dropped_sensor=1", dropped),
        ("stuck_sensor=1", stuck),
    ],
)
def test_motors_and_sensors(env_id, vary, each):
    assert_equal(ours(env_id, vary), plain_loop(env_id, each=each), env_id)


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "HalfCheetah-v5", "LunarLander-v3"])
def test_pushes(env_id):
    def each(seed, env):
        rng, bare = np.random.default_rng([seed, 14]), env.unwrapped

        def before(step):
            if step in (25, 75):
                push = 1.5 if rng.random() < 0.5 else -1.5
                if env_id == "LunarLander-v3":
                    bare.lander.linearVelocity = (
                        bare.lander.linearVelocity.x + push,
                        bare.lander.linearVelocity.y,
                    )
                elif env_id == "Pendulum-v1":
                    bare.state[1] += push
                else:
                    bare.data.qvel[0] += push

        return {"before": before}

    assert_equal(found := ours(env_id, "push=1.5"), plain_loop(env_id, each=each), env_id)
    assert np.flatnonzero(found[0][0].signals["push"])[0] == 25


@pytest.mark.slow
def test_atari_is_delayed_alike_on_both_paths_and_its_noise_reaches_the_frames():
    env = EnvSpec(id="BreakoutNoFrameskip-v4", wrappers=(WrapperSpec(name="baselines_atari"),))
    plan = plan_env(
        env, read_vary(["action_delay=2", "observation_noise=30"]), StressOptions(one_at_a_time=True)
    )
    late, noisy = plan.alone
    assert (late.simulator, noisy.simulator, plan.unproven) == ("ale-direct", None, ())
    spec = RolloutSpec(policy=PolicySpec(kind="python"), env=late.env, max_steps=STEPS)
    policy = FunctionPolicy(lambda frames: int(frames.sum()) % 4)
    slow, fast = (
        run_episodes(policy, replace(spec, code=code), [0])[0] for code in ({}, {"simulator": "ale-direct"})
    )
    np.testing.assert_array_equal(slow.actions, fast.actions)
    assert len(set(fast.actions)) > 1 and not fast.actions[:2].any()


def test_the_policys_choice_is_kept_beside_what_the_env_got():
    episode = ours("Pendulum-v1", "action_delay=3")[0][0]
    assert not episode.actions[:3].any()
    np.testing.assert_array_equal(episode.actions[3:], episode.signals["chosen_action"][:-3])


def test_action_noise_is_in_the_envs_units_under_a_wrapper_that_rescales():
    rescaled = (WrapperSpec(name="rescale_action", kwargs={"min_action": -1, "max_action": 1}),)
    gaps = [
        (episode.actions - episode.signals["chosen_action"])[np.abs(episode.actions) < 1]
        for episode in ours("Pendulum-v1", "action_noise=0.02", wrappers=rescaled)[0]
    ]
    assert np.concatenate(gaps).std() == pytest.approx(0.01, rel=0.35)


def test_faults_lie_beneath_a_frame_stack_and_keep_a_dicts_types():
    noise = (Variation(name="observation_noise", value=20, kind="sensor"),)
    stack = (WrapperSpec(name="frame_stack", kwargs={"n_stack": 2}),)
    with closing(make_env(EnvSpec(id="Pendulum-v1", wrappers=stack, variations=noise))) as env:
        first, second = env.reset(seed=0)[0], env.step(np.zeros(1))[0]
    assert not first[:3].any() and np.array_equal(first[3:], second[:3]) and np.abs(first).max() > 1

    camera = EnvSpec(id="PlantedCamera-v0", variations=noise)
    with closing(make_env(camera)) as env:
        seen = [env.reset(seed=seed)[0] for seed in range(9)]
        assert all(map(env.observation_space.contains, seen)) and {one["mode"] for one in seen} == {1}
    assert 150 < np.min([one["image"] for one in seen]) < 250
    with closing(
        make_env(replace(camera, variations=(Variation(name="stuck_sensor", value=5, kind="sensor"),)))
    ) as env:
        env.reset(seed=0)
        assert env.step(0)[0]["speed"].tolist() == [2, 1]


@pytest.mark.parametrize("vary", ["action_delay=0", "observation_noise=0", "length=0.5", "push=0"])
def test_a_nominal_value_is_the_plain_env_itself(vary):
    assert ours("CartPole-v1", vary)[1].env == EnvSpec(id="CartPole-v1")


@pytest.mark.parametrize(
    ("env_id", "vary", "facts"),
    [
        ("CartPole-v1", "lenght=1", ["lenght", "length", "force_mag", "action_delay"]),
        ("CartPole-v1", "action_noise=0:2:3", ["action_noise", "2", "chance"]),
        ("CartPole-v1", "dropped_sensor=4", ["dropped_sensor", "to 3"]),
        ("CartPole-v1", "length=1:2", ["LOW:HIGH:N"]),
        ("CartPole-v1", "length=nan", ["length", "finite"]),
        ("CartPole-v1", "length=long", ["length", "number"]),
        ("CartPole-v1", ["length=1", "length=2"], ["length", "twice"]),
        ("FrozenLake-v1", "observation_noise=1", ["observation_noise", "is_slippery"]),
        ("FrozenLake-v1", "map_name=8x8", ["8x8", "Discrete(64)"]),
        ("LunarLander-v3", "gravity=-20", ["gravity=-20", "-12"]),
    ],
)
def test_refusals(env_id, vary, facts):
    with pytest.raises(UsageError) as refusal:
        ours(env_id, vary)
    assert all(fact in str(refusal.value) for fact in facts)


def test_the_usual_variations_suit_the_env():
    def usual(env_id):
        return {axis.name: axis.values for axis in plan_env(EnvSpec(id=env_id), {}, StressOptions()).axes}

    cart = usual("CartPole-v1")
    assert {"action_delay", "observation_noise", "push", "length", "gravity"} < set(cart)
    assert min(cart["length"]) < 0.5 < max(cart["length"]) and max(cart["action_noise"]) <= 1
    assert {"mass", "friction", "gravity", "motor_strength", "push"} < set(usual("Hopper-v5"))
    assert not {"observation_noise", "push"} & set(usual("FrozenLake-v1"))
