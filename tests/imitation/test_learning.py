"""Cloning and AIRL in this process, on tasks whose right answer is known."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec as GymSpec
from torch.optim.optimizer import register_optimizer_step_post_hook

from rollscope import load_imitator, load_reward, scan
from rollscope.engine.policy_loaders import load_policy
from rollscope.engine.running import run_episodes
from rollscope.envs.resolve import resolve_env
from rollscope.episode import Episode
from rollscope.errors import CancelledError, FormatError, MismatchError, UsageError
from rollscope.formats.checkpoints.planning import agent_facts, plan_agent
from rollscope.formats.checkpoints.policy_files import FILE_NAMES
from rollscope.formats.reward_files.fitted import read_fitted
from rollscope.imitation import airl as airl_training
from rollscope.imitation import options as configs
from rollscope.imitation.airl import Discriminator, Transitions, VectorReward
from rollscope.imitation.dataset import Dataset, gather_dataset
from rollscope.imitation.results import Trial
from rollscope.imitation.runs import check_dataset, learn_from
from rollscope.learning.episode_sets import EpisodeSet
from rollscope.learning.protocol import DivergedError, Run
from rollscope.learning.saved_state import load_state
from rollscope.policies.protocol import PolicyInput
from rollscope.progress import no_progress
from rollscope.rewards.models.networks import FrameDesign, FrameReward, fit_encoder
from rollscope.rollout_options import Overrides
from rollscope.specs import EnvSpec, RolloutSpec
from rollscope.stats.intervals import mean_interval

AirlOptions, CloneOptions = (
    partial(one, demos="dataset") for one in (configs.AirlOptions, configs.CloneOptions)
)
STEPS = 10
SMALL = {
    "n_envs": 2,
    "n_steps": 4,
    "steps": 16,
    "max_steps": 5,
    "checks": 1,
    "check_episodes": 1,
    "epochs": 1,
}
SMALL |= {"minibatches": 1, "discriminator_steps": 2, "discriminator_batch_size": 4}


class FollowTheSign(gym.Env):
    """Pays `pay` for action 1 when the first number is positive, and for action 0 otherwise."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)

    def __init__(self, pay=1):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        reward = self.pay * float(action == (self.shown[0] > 0))
        return self.show(), reward, False, False, {}

    def show(self):
        self.shown = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.shown


@pytest.fixture(scope="module")
def signs():
    gym.register("FollowTheSign-v0", FollowTheSign, max_episode_steps=STEPS)
    seen = np.random.default_rng(0).uniform(-1, 1, (40, STEPS + 1, 2)).astype(np.float32)
    episodes = [
        Episode(observations=o, actions=(o[:-1, 0] > 0).astype(int), rewards=np.ones(STEPS)) for o in seen
    ]
    env = EnvSpec(id="FollowTheSign-v0")
    yield Dataset(sets=[EpisodeSet(name="signs", source="signs", episodes=episodes, env=env)], env=env)
    del gym.registry["FollowTheSign-v0"]


@pytest.fixture(scope="module")
def frames():
    """The action is 3 when the bright square is on the left, and 2 when it is on the right."""
    actions = np.random.default_rng(0).integers(2, 4, (4, 8))
    seen = np.zeros((4, 8, 84, 84, 4), np.uint8)
    seen[actions == 3, 40:60, 10:30], seen[actions == 2, 40:60, 54:74] = 255, 255
    episodes = [Episode(observations=o, actions=a, rewards=None) for o, a in zip(seen, actions, strict=True)]
    return Dataset(
        sets=[EpisodeSet(name="f", source="f", episodes=episodes)],
        env=resolve_env("BreakoutNoFrameskip-v4")[0],
    )


@pytest.fixture(scope="module")
def airl(signs, tmp_path_factory):
    options = AirlOptions(
        steps=2048, n_envs=1, n_steps=256, gamma=0.5, checks=2, check_episodes=4, width=16, learning_rate=0.01
    )
    return load_imitator(
        train(signs, replace(options, discriminator_learning_rate=0.01), tmp_path_factory.mktemp("airl"))
    )


def train(dataset, options, out, progress=no_progress):
    method = "bc" if isinstance(options, configs.CloneOptions) else "airl"
    check_dataset(dataset, options)
    learn_from(dataset, options, Run(method=method), out, progress)
    return out / FILE_NAMES[method]


def opened(path, **options):
    plan = plan_agent(scan(path)[0], Overrides())
    spec = RolloutSpec(policy=replace(plan.policy, options=options), env=plan.env, max_steps=64)
    return load_policy(spec), spec


def decide(policy, observations):
    size = len(observations["image"] if isinstance(observations, dict) else observations)
    rngs = [np.random.default_rng(row) for row in range(size)]
    return policy.act(
        PolicyInput(observations=observations, starts=np.ones(size, bool), rngs=rngs, greedy=True)
    )


def mean_return(path):
    return np.mean([episode.true_return for episode in run_episodes(*opened(path), range(20))])


def test_a_clone_learns_the_rule_and_a_temperature_flattens_it(signs, tmp_path):
    path = train(signs, CloneOptions(steps=150), tmp_path)
    (item,) = scan(tmp_path)
    assert (item.kind, item.algorithm, item.env, item.seed) == ("checkpoint", "BC", "FollowTheSign-v0", 0)
    assert mean_return(path) > 9.5
    assert "40 of signs" in [fact.value for fact in agent_facts(item, Overrides())]
    near = np.float32([[0.02, 0.3], [-0.05, -0.5]])
    plain, warm = (
        decide(opened(path, **more)[0], near).signals["probabilities"] for more in ({}, {"temperature": 3})
    )
    np.testing.assert_allclose(
        warm, plain ** (1 / 3) / (plain ** (1 / 3)).sum(axis=1, keepdims=True), rtol=1e-4
    )
    with pytest.raises(MismatchError, match="CartPole-v1"):
        plan_agent(item, Overrides(env="CartPole-v1"))


def test_the_best_weights_are_kept_and_not_the_last(signs, tmp_path):
    (only,) = signs.sets
    rng = np.random.default_rng(1)
    noise = [replace(episode, actions=rng.integers(2, size=STEPS)) for episode in only.episodes[:4]]
    dataset = replace(signs, sets=[replace(only, episodes=noise)])
    path = train(dataset, CloneOptions(steps=200, learning_rate=0.01), tmp_path)
    losses = [loss for _, loss in load_imitator(path).record.history["clone_validation_loss"]]
    assert losses[-1] > 2 * min(losses)
    policy, costs = opened(path)[0], []
    for episode in noise:
        probabilities = decide(policy, episode.observations[:-1]).signals["probabilities"]
        costs.append(-np.log(probabilities[range(STEPS), episode.actions]).mean())
    assert pytest.approx(min(losses), rel=1e-3) in costs


def test_whole_episodes_are_held_out_and_stand_in_observations_are_skipped(signs):
    dataset = replace(signs, stand_ins=[0, 3])
    with dataset.steps(no_progress) as steps:
        training, validation = dataset.split(steps, 0.25, np.random.default_rng(0))
    assert len(set(validation // STEPS)) == 10 and not set(validation // STEPS) & set(training // STEPS)
    assert set(range(400)) - {*training, *validation} == {0, 30}


def test_a_clone_on_frames_is_blind_to_masked_rows(frames, tmp_path):
    path = train(replace(frames, masked_rows=[[0, 10]]), CloneOptions(steps=12, batch_size=8), tmp_path)
    episode, policy = frames.sets[0].episodes[0], opened(path)[0]
    scored = episode.observations.copy()
    scored[:, :10] = 200
    plain, with_score = decide(policy, episode.observations), decide(policy, scored)
    assert np.array_equal(plain.actions, episode.actions)
    assert np.array_equal(plain.signals["probabilities"], with_score.signals["probabilities"])


def test_a_babyai_clone_steps_as_it_was_trained_and_reads_its_mission(corpus, tmp_path):
    from rollscope.policies.mission_network import encode_missions

    dataset = gather_dataset([], list((corpus / "babyai").glob("*.pkl")), None)
    # Dropout and the schedule carry on too.
    assert resumes_exactly(dataset, CloneOptions(steps=8, batch_size=8), tmp_path)
    path = tmp_path / "resumed" / "clone.policy"
    policy, record = opened(path)[0], load_imitator(path).record
    episodes = [episode for episode in dataset.sets[0].episodes if episode.length > 3][:2]
    missions = encode_missions([episode.mission for episode in episodes], record.vocabulary)
    images = np.concatenate([episode.observations for episode in episodes])
    whole = policy._net(*map(torch.tensor, (missions, images, [episode.length for episode in episodes])))
    state, stepped = None, []
    for episode in episodes:
        for time, image in enumerate(episode.observations):
            seen = {"image": image[None], "mission": np.array([episode.mission], object)}
            step = PolicyInput(
                observations=seen, starts=np.array([time == 0]), rngs=[None], greedy=True, state=state
            )
            state = (output := policy.act(step)).state
            stepped.append(output.signals["probabilities"][0])
    np.testing.assert_allclose(stepped, whole.softmax(dim=1).detach(), atol=1e-5)
    right, wrong = (
        decide(opened(path, wrong_mission=flag)[0], seen).signals["probabilities"] for flag in (0, 1)
    )
    assert not np.allclose(right, wrong)
    with pytest.raises(UsageError, match=dataset.env.id):
        train(dataset, AirlOptions(), tmp_path)


def test_airl_learns_the_rule_and_a_reward_that_prefers_it(airl):
    returns = [value for _, value in airl.record.history["true_return"]]
    assert mean_return(airl.path) > 9 and returns[0] < 8 < returns[-1]
    states = np.float32([[0.8, 0], [0.8, 0], [-0.8, 0], [-0.8, 0]])
    paid = airl.reward()(states, np.array([1, 0, 0, 1]), states)
    assert paid[0] > paid[1] and paid[2] > paid[3]


class StayOrLeave(FollowTheSign):
    """Action 1 may end the episode."""

    def step(self, action):
        ended = action == 1 and self.shown[0] > 0.6
        return self.show(), 1.0, ended, False, {}


@pytest.mark.slow
@pytest.mark.parametrize("sign", [-1, 1], ids=["stays", "leaves"])
def test_airl_pays_for_ending_an_episode_as_the_demonstrator_does(tmp_path, monkeypatch, sign):
    monkeypatch.setitem(gym.registry, "Stay-v0", GymSpec("Stay-v0", StayOrLeave, max_episode_steps=STEPS))
    counts = [STEPS if sign < 0 else 2] * 20
    episodes = [
        Episode(observations=np.zeros((n + 1, 2), np.float32), actions=np.zeros(n, int), rewards=None)
        for n in counts
    ]
    dataset = Dataset(sets=[EpisodeSet(name="s", source="s", episodes=episodes)], env=EnvSpec(id="Stay-v0"))
    paid = []
    monkeypatch.setattr(
        airl_training, "ppo_update", lambda _, __, batch, pay, *___: paid.append((batch, pay))
    )
    train(dataset, AirlOptions(**{**SMALL, "n_steps": 32, "steps": 128, "max_steps": STEPS}), tmp_path)
    ((batch, rewards),) = paid
    # One step is paid 3 at most, either way. An end is paid for all the time after it.
    assert (sign * rewards[batch.terminated] > 3).all() and (abs(rewards[~batch.terminated]) <= 3).all()


def test_the_shaped_reward_is_the_discriminators_f(airl):
    states, later = np.random.default_rng(0).uniform(-1, 1, (2, 6, 2)).astype(np.float32)
    transitions = Transitions(torch.tensor(states), torch.tensor([0, 1] * 3), torch.tensor(later))
    g, h = VectorReward(transitions, 2, 16), VectorReward(transitions, 0, 16)
    for net, weights in zip(
        (g, h), read_fitted(airl.path.with_name("airl-shaped.reward")).members, strict=True
    ):
        net.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    with torch.no_grad():
        unshaped = g(transitions.states, transitions.actions)
        shaped = unshaped + 0.5 * h(transitions.next_states, None) - h(transitions.states, None)
    for is_shaped, expected in ((False, unshaped), (True, shaped)):
        found = airl.reward(shaped=is_shaped)(states, transitions.actions.numpy(), later)
        np.testing.assert_allclose(found, expected, atol=1e-5)
    loss, _ = Discriminator(g, h, gamma=0.5, learning_rate=0.1).learn(
        transitions, torch.full((6,), np.log(0.25))
    )
    d = (shaped.exp() / (shaped.exp() + 0.25)).numpy()
    assert loss == pytest.approx(-np.log([*(1 - d[:3]), *d[3:]]).mean(), rel=1e-4)
    with pytest.raises(UsageError, match="dropout"):
        load_reward(airl.path.with_name("airl-shaped.reward"), dropout=True)


@pytest.mark.slow
def test_airl_never_sees_the_envs_reward(signs, tmp_path):
    runs = []
    for pay in (1, -5):
        dataset = replace(signs, env=replace(signs.env, kwargs={"pay": pay}))
        runs.append(load_imitator(train(dataset, AirlOptions(**SMALL, state_only=True), tmp_path / str(pay))))
    first, second = (
        decide(opened(run.path)[0], np.float32([[0.3, 0.1]])).signals["probabilities"] for run in runs
    )
    assert np.array_equal(first, second) and first[0, 0] != 0.5
    states = np.zeros((2, 2), np.float32)
    assert np.ptp(runs[0].reward(shaped=True)(states, np.array([0, 1]), states)) == 0


@pytest.mark.slow
def test_stopped_airl_keeps_its_last_check_and_carries_on_from_it(signs, tmp_path):
    def stop_late(done, total, **metrics):
        if metrics and done == total:
            raise CancelledError

    options = AirlOptions(**{**SMALL, "checks": 2, "score_discrim": False})
    with pytest.raises(CancelledError):
        train(signs, options, tmp_path, stop_late)
    (item,) = (item for item in scan(tmp_path) if item.kind == "checkpoint")
    assert "8 steps" in " ".join(plan_agent(item, Overrides()).notes)
    before = load_state(tmp_path)["parts"]
    run = load_imitator(train(signs, options, tmp_path))
    assert [step for step, _ in run.record.history["discriminator_loss"]] == [8, 16]
    # Adam counts its steps: two of the discriminator in each iteration.
    counts = [
        parts["judge_optimiser"]["state"][0]["step"] for parts in (before, load_state(tmp_path)["parts"])
    ]
    assert (run.record.finished, counts) == (True, [2, 4])


def resumes_exactly(dataset, options, out):
    def stop(done, total, **metrics):
        if total == options.steps and done > options.steps // 2:
            raise CancelledError

    whole = train(dataset, options, out / "whole")
    with pytest.raises(CancelledError):
        train(dataset, options, out / "resumed", stop)
    assert not load_imitator(out / "resumed").record.finished
    steps = []
    resumed = train(
        dataset, options, out / "resumed", lambda done, total, **metrics: metrics and steps.append(done)
    )
    assert steps[0] > options.steps // 2
    return resumed.read_bytes() == whole.read_bytes()


def test_a_resumed_clone_is_the_very_same_clone(signs, tmp_path):
    assert resumes_exactly(signs, CloneOptions(steps=14), tmp_path)


@pytest.mark.parametrize(
    "options",
    [CloneOptions(steps=16), pytest.param(AirlOptions(**{**SMALL, "checks": 2}), marks=pytest.mark.slow)],
)
def test_a_loss_that_turns_nan_stops_the_run_and_keeps_its_last_check(signs, tmp_path, options):
    def poison(optimiser, *_):
        if any(tmp_path.glob("*.policy")):
            optimiser.param_groups[0]["params"][0].data.fill_(torch.nan)

    with (
        register_optimizer_step_post_hook(poison),
        pytest.raises(DivergedError),
    ):
        train(signs, options, tmp_path)
    run = load_imitator(tmp_path)
    assert (
        not run.record.finished
        and np.isfinite(decide(opened(run.path)[0], np.ones((1, 2), "f4")).signals["probabilities"]).all()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "changed", "is_blind"),
    [
        ({}, np.s_[:, 30:50, :, 0], False),
        ({"newest_frame": True, "mlp": True}, np.s_[..., :3], True),
        ({"score_only": True, "vae_steps": 1, "state_only": True}, np.s_[:, 10:], True),
    ],
)
def test_airl_on_frames_shows_its_reward_only_what_was_asked(frames, tmp_path, options, changed, is_blind):
    reward = load_imitator(train(frames, AirlOptions(**SMALL, **options), tmp_path)).reward(shaped=True)
    seen = np.random.default_rng(0).integers(256, size=(1, 84, 84, 4), dtype=np.uint8)
    altered, everywhere = seen.copy(), 255 - seen
    altered[changed] = 0
    plain, partly, wholly = (
        reward(states, np.array([1]), states)[0] for states in (seen, altered, everywhere)
    )
    assert (plain == partly) == is_blind and plain != wholly
    with pytest.raises(MismatchError, match="Atari frames"):
        reward(np.zeros((1, 3)), np.array([1]), np.zeros((1, 3)))


def test_the_vae_trains_the_encoder_and_leaves_it_frozen(frames):
    net = FrameReward(FrameDesign(actions=0, newest_frame=True, hidden_rows=[], mlp=False, vae=True, width=4))
    before = net.body[0].weight.clone()
    fit_encoder(
        net, frames.sets[0].episodes[0].observations, np.arange(8), 2, np.random.default_rng(0), no_progress
    )
    assert not torch.equal(before, net.body[0].weight) and not net.body[0].weight.requires_grad


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steps": 0}, "steps is 0"),
        ({"gamma": float("nan")}, "gamma is nan"),
        ({"n_envs": 1.5}, "n_envs is 1.5"),
        ({"n_envs": 1, "n_steps": 2}, "4 minibatches"),
        ({"mlp": True}, "mlp.*FollowTheSign-v0"),
    ],
)
def test_bad_options_are_named(signs, tmp_path, settings, message):
    with pytest.raises(UsageError, match=message):
        train(signs, AirlOptions(**settings), tmp_path)


def test_bad_demonstrations_are_named(signs, tmp_path):
    (only,) = signs.sets
    outside = [replace(episode, actions=episode.actions + 5) for episode in only.episodes]
    for episodes, message in (
        (only.episodes[:1], "validation"),
        (outside, "Discrete"),
    ):
        with pytest.raises((UsageError, MismatchError), match=message):
            train(replace(signs, sets=[replace(only, episodes=episodes)]), CloneOptions(steps=1), tmp_path)
    with pytest.raises(MismatchError, match=r"\[2\].*CartPole-v1"):
        gather_dataset([replace(only, env=EnvSpec(id="CartPole-v1"))], [], None)
    with pytest.raises(MismatchError, match=r"CartPole-v1.*FollowTheSign-v0"):
        gather_dataset([only], [], "CartPole-v1")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-9], "airl.policy.*damaged"),
        (lambda data: b"", "airl.policy.*damaged"),
        (lambda data: data.replace(b'version\\": 1', b'version\\": 2'), "Upgrade Rollscope"),
        (lambda data: data.replace(b'"2.weight"', b'"9.weight"'), "airl.policy.*damaged"),
    ],
)
def test_a_damaged_policy_file_is_named(airl, tmp_path, damage, message):
    (tmp_path / "airl.policy").write_bytes(damage(airl.path.read_bytes()))
    with pytest.raises(FormatError, match=message):
        plan_agent(scan(tmp_path)[0], Overrides())


@pytest.mark.parametrize(("played", "goal"), [([19, 21], "demonstrator's 20"), ([], "demonstrations' 10")])
def test_a_trial_says_whose_score_it_is_measured_against(played, goal):
    record = load_imitator("demo/imitation/airl/Pendulum-v1_0").record
    record = replace(record, teacher=replace(record.teacher, returns=[9, 11]))
    rollouts = {
        role: SimpleNamespace(mean=mean_interval(returns) if returns else None, summaries=returns)
        for role, returns in {"learner": [4, 6], "random": [-1, 1], "demonstrator": played}.items()
    }
    assert Trial(record, rollouts).headline().endswith(f"from random to its {goal}.")
