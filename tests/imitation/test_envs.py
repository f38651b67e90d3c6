"""A learner plays in the env that its demonstrations were made in."""

import shutil
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import yaml

import rollscope
from rollscope.episode import Episode
from rollscope.errors import MismatchError, UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations
from rollscope.formats.demonstrations.writing import write_demonstrations
from rollscope.imitation.dataset import gather_dataset
from rollscope.learning.episode_sets import EpisodeSet
from rollscope.outputs import Output
from rollscope.specs import EnvSpec, WrapperSpec

RUN = DEMO_FOLDER / "runs" / "ppo" / "Pendulum-v1_1"
SKIP = WrapperSpec(name="frame_skip", kwargs={"skip": 4})


class Doubled(gym.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


class Halved(gym.ActionWrapper):
    def action(self, action):
        return action / 2


class Both(Halved):
    def step(self, action):
        observation, *rest = super().step(action)
        return 2 * observation, *rest


@pytest.fixture
def skipping(tmp_path):
    """The demo's agent, as if it had been trained under another gravity, acting on every fourth step."""
    run = shutil.copytree(RUN, tmp_path / "ppo" / RUN.name)
    (config,) = run.rglob("config.yml")
    more = {"env_kwargs": {"g": 5.0}, "env_wrapper": [{"rl_zoo3.wrappers.FrameSkip": {"skip": 4}}]}
    config.write_text(yaml.safe_dump(more))
    return run / "Pendulum-v1.zip"


def played_through(*wrappers):
    episode = Episode(observations=np.zeros((3, 3)), actions=np.zeros((2, 1)), rewards=None)
    env = EnvSpec(id="Pendulum-v1", wrappers=wrappers)
    return EpisodeSet(name="played", source="played", episodes=[episode], env=env)


@pytest.mark.slow
def test_a_clone_of_a_generated_file_is_tried_with_its_demonstrators_arguments_and_wrappers(
    skipping, tmp_path
):
    rollscope.generate_demos(model=skipping, path=tmp_path / "skips.pkl", episodes=3, jobs=1)
    rollscope.open_demos(tmp_path / "skips.pkl").save(copy := tmp_path / "copy.pkl")
    (run,) = rollscope.train("bc", demos=copy, steps=2, out=tmp_path / "learned")
    clone = rollscope.load_imitator(run)
    assert clone.record.env == EnvSpec(id="Pendulum-v1", kwargs={"g": 5.0}, wrappers=(SKIP,))
    rollouts = clone.evaluate(episodes=1, demonstrator=skipping).rollouts
    assert [one.summaries[0].length for one in rollouts.values()] == [50, 50, 50]
    with pytest.raises(MismatchError, match="frame_skip"):
        clone.evaluate(episodes=1, demonstrator=RUN / "Pendulum-v1.zip")
    with pytest.raises(MismatchError, match="frame_skip"):
        rollscope.generate_demos(model=[skipping, RUN / "Pendulum-v1.zip"], path=tmp_path / "mixed.pkl")


def test_a_file_keeps_the_wrappers_that_its_policy_played_through(tmp_path):
    episodes = tuple(Demonstration(**vars(one)) for one in played_through().episodes)
    demos = Demonstrations(episodes=episodes, env="Pendulum-v1", env_kwargs={"g": 5.0}, wrappers=(SKIP,))
    write_demonstrations(demos, Output.at(path := tmp_path / "skips.pkl", overwrite=False), "drex")
    assert gather_dataset([], [path], None).env == EnvSpec(
        id="Pendulum-v1", kwargs={"g": 5.0}, wrappers=(SKIP,)
    )


def test_wrappers_that_change_the_task_stay_and_those_that_change_the_view_go():
    rescale = WrapperSpec(name="rescale_action", kwargs={"min_action": -1, "max_action": 1})
    dataset = gather_dataset([played_through(rescale, WrapperSpec(name="time_feature"), SKIP)], [], None)
    assert (dataset.env.wrappers, dataset.action_space.high[0]) == ((rescale, SKIP), 1)
    assert "time_feature" in dataset.notes[0]
    with pytest.raises(MismatchError, match='"skip": 2'):
        gather_dataset([played_through(SKIP), played_through(replace(SKIP, kwargs={"skip": 2}))], [], None)


def test_a_users_wrapper_stays_goes_or_is_refused_by_what_it_changes(monkeypatch):
    monkeypatch.setattr("rollscope.user_code.resolve", lambda name: globals()[name.partition(":")[2]])
    doubled, halved, both = (WrapperSpec(name=f"lab:{name}") for name in ("Doubled", "Halved", "Both"))
    assert gather_dataset([played_through(doubled, halved)], [], None).env.wrappers == (halved,)
    with pytest.raises(UsageError, match="lab:Both"):
        gather_dataset([played_through(both)], [], None)
