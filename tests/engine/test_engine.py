import gymnasium as gym
import numpy as np
import pytest

from rollscope.engine.running import run_episodes
from rollscope.errors import EpisodeError, MismatchError
from rollscope.policies.baselines import FunctionPolicy, NoopPolicy, RandomPolicy
from rollscope.policies.protocol import PolicyOutput
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec, WrapperSpec
from rollscope.user_code import import_modules
from tests.tiny_envs import Count

BINARY = gym.spaces.Discrete(2)


@pytest.fixture(autouse=True)
def _tiny_envs():
    import_modules(["tests.tiny_envs"])


def spec(env="TinyCount-v0", max_steps=1000, epsilon=0.0, wrappers=(), **kwargs):
    env = EnvSpec(id=env, kwargs=kwargs, wrappers=wrappers)
    return RolloutSpec(policy=PolicySpec(kind="test"), env=env, max_steps=max_steps, epsilon=epsilon)


class Remembering:
    """Acts 1 on an episode's second step only, which it knows from memory. Values a state at 10 x count."""

    batch_size = 2

    def act(self, step):
        seen = np.where(step.starts, 0, 0 if step.state is None else step.state)
        return PolicyOutput(
            actions=(seen == 1).astype(int), signals={"value": 10 * step.observations[:, 0]}, state=seen + 1
        )


def test_every_episode_has_its_own_steps_and_its_real_last_observation():
    for episode in run_episodes(NoopPolicy(BINARY), spec(), range(40)):
        assert episode.rewards.tolist() == [1, 1, 1]
        assert episode.observations[:, 0].tolist() == [0, 1, 2, 3]
        assert (episode.terminated, episode.truncated, episode.success) == (True, False, True)


def test_long_episodes_are_not_crowded_out_by_short_ones():
    episodes = run_episodes(NoopPolicy(BINARY), spec(length=1, spread=600), [599, 0, 600, 1200, 23])
    assert [(episode.seed, episode.length) for episode in episodes] == [
        *[(599, 600), (0, 1), (600, 1), (1200, 1), (23, 24)]
    ]
    assert episodes[0].observations[:, 0].tolist() == list(range(601))


def test_memory_is_cleared_between_episodes_of_one_row():
    episodes = run_episodes(Remembering(), spec(spread=3), range(6))
    assert [episode.actions.tolist() for episode in episodes] == 2 * [
        [0, 1, 0],
        [0, 1, 0, 0],
        [0, 1, 0, 0, 0],
    ]


def test_a_cap_runs_exactly_that_many_steps_and_values_the_last_state():
    capped, finished = run_episodes(Remembering(), spec(max_steps=3, spread=2), [1, 2])
    assert (capped.length, capped.capped, capped.truncated, capped.final_value) == (3, True, True, 30)
    assert capped.signals["value"].tolist() == [0, 10, 20]
    assert (finished.length, finished.capped, finished.terminated, finished.final_value) == (
        3,
        False,
        True,
        None,
    )


def test_the_envs_own_time_limit_is_not_a_cap():
    [episode] = run_episodes(NoopPolicy(BINARY), spec(max_steps=2, max_episode_steps=2), [0])
    assert (episode.length, episode.truncated, episode.capped) == (2, True, False)


def test_reward_is_read_beneath_the_wrappers():
    clipped = spec(wrappers=(WrapperSpec(name="tests.tiny_envs:ClipReward"),))
    assert run_episodes(FunctionPolicy(lambda _: 1), clipped, [0])[0].true_return == 6


def test_a_plain_gymnasium_loop_gives_the_same_episodes():
    def balance(observation):
        return int(observation[2] > 0)

    for episode in run_episodes(FunctionPolicy(balance), spec("CartPole-v1"), range(5, 9)):
        env = gym.make("CartPole-v1")
        observations, done = [env.reset(seed=episode.seed)[0]], False
        while not done:
            observation, _, done, _, _ = env.step(balance(observations[-1]))
            observations.append(observation)
        np.testing.assert_array_equal(episode.observations, observations)


def test_random_streams_belong_to_the_episode_whatever_runs_beside_it():
    noisy, policy = spec("Pendulum-v1", max_steps=20, epsilon=0.3), RandomPolicy(gym.spaces.Box(-2, 2, (1,)))
    together = run_episodes(policy, noisy, range(20))
    for alone in run_episodes(policy, noisy, [19, 3]):
        np.testing.assert_array_equal(alone.actions, together[alone.seed].actions)
    assert len({episode.actions.tobytes() for episode in together}) == 20


def test_epsilon_is_the_share_of_uniform_actions():
    [episode] = run_episodes(NoopPolicy(BINARY), spec(length=4000, max_steps=4000, epsilon=0.4), [0])
    assert episode.actions.mean() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(("fault", "cause"), [("raise", "ValueError: out of fuel"), ("nan", "paid nan")])
def test_an_envs_failure_names_the_seed(fault, cause):
    with pytest.raises(EpisodeError, match=f"seed 2 .*{cause}"):
        run_episodes(NoopPolicy(BINARY), spec("TinyFaulty-v0", fault=fault), range(4))


@pytest.mark.parametrize("action", [[0, 1], 0.5, None, "left"])
def test_an_action_that_does_not_fit_is_refused_not_rounded(action):
    with pytest.raises(MismatchError, match=r"takes Discrete\(2\)"):
        run_episodes(FunctionPolicy(lambda _: action), spec(), [0])


def test_one_action_for_a_whole_batch_is_refused():
    class Unbatched:
        batch_size = 2

        def act(self, step):
            return PolicyOutput(actions=np.array(1))

    with pytest.raises(MismatchError, match=r"action .*1.*Discrete\(2\)"):
        run_episodes(Unbatched(), spec(), [0, 1])


def test_a_policy_sees_each_step_of_a_nested_dict_observation(monkeypatch):
    def nested():
        space = gym.spaces.Dict(arm=gym.spaces.Dict(count=Count.observation_space))
        return gym.wrappers.TransformObservation(Count(), lambda count: {"arm": {"count": count}}, space)

    monkeypatch.setitem(gym.registry, "Nested-v0", gym.envs.registration.EnvSpec("Nested-v0", nested))
    policy = FunctionPolicy(lambda observation: int(observation["arm"]["count"][0] == 1))
    [episode] = run_episodes(policy, spec("Nested-v0"), [0])
    assert episode.actions.tolist() == [0, 1, 0]


def test_a_nan_action_is_refused():
    with pytest.raises(EpisodeError, match=r"seed 7 .*action \[nan\]"):
        run_episodes(FunctionPolicy(lambda _: [np.nan]), spec("Pendulum-v1"), [7])
