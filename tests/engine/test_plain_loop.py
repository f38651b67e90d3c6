"""Whatever an env keeps or shares, its episodes are those of one env in a plain loop."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import numpy as np
import pytest

import rollscope
from rollscope import user_code
from rollscope.engine.probe import probe_env
from rollscope.specs import EnvSpec, EnvTraits, WrapperSpec
from rollscope.workspace.chunks import ChunkResult
from rollscope.workspace.payloads import EpisodeSummary
from rollscope.workspace.scheduling import CheckedChunks, Chunk

MODULE = "tests.engine.unruly_envs"
slow = pytest.mark.slow
LOOP = """
import json, pkgutil, sys
env, returns = pkgutil.resolve_name(sys.argv[1])(), []
for seed in range(int(sys.argv[2]), int(sys.argv[3])):
    env.reset(seed=seed)
    total, done = 0.0, False
    while not done:
        _, reward, terminated, truncated, _ = env.step(0)
        total, done = total + reward, terminated or truncated
    returns.append(total)
print(json.dumps(returns))
"""


@pytest.fixture(autouse=True)
def _imported(monkeypatch):
    monkeypatch.setattr(user_code, "_source_hashes", {})
    user_code.import_modules([MODULE])


def plain_loop(name, episodes, seed=0, module=MODULE):
    command = [sys.executable, "-c", LOOP, f"{module}:{name}", str(seed), str(seed + episodes)]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


def rolled(name, episodes, policy="noop", **options):
    (rollout,) = rollscope.roll_out(policy, env=f"{MODULE}:{name}", episodes=episodes, **options)
    assert rollout.error is None
    return rollout


def test_a_simulator_that_all_instances_share_pays_what_it_pays_one():
    rollout = rolled("SharedSimulator", 20, workers=2)
    assert rollout.returns == [55] * 20 and rollout.record.seeds_pair


def test_levels_go_on_where_the_loop_left_off_and_begin_again_with_another_first_seed():
    assert rolled("NextLevel", 6).returns == [0, 10, 20, 30, 40, 50]
    longer = rolled("NextLevel", 20)
    assert np.mean(longer.returns) == 45 and not longer.record.seeds_pair
    assert rolled("NextLevel", 2, seed=3).returns == [0, 10]


def test_a_curriculum_that_the_probe_cannot_earn_is_caught_in_the_episodes():
    first = rolled("EarnedCurriculum", 6, workers=2)
    assert EnvTraits.of(first.record.spec).side_by_side and first.record.seeds_pair
    for episodes in (40, 45):
        later = rolled("EarnedCurriculum", episodes, workers=2)
        assert later.returns == [10 * max(0, seed - 6) for seed in range(episodes)]
        assert not later.record.seeds_pair


@slow
@pytest.mark.parametrize(
    "name",
    [
        *("Tidy", "NextLevelOfModule", "Numbered", "LateCurriculum", "EarnedCurriculumOfModule"),
        *("SeedsNumpy", "SeedsRandomOnce", "SeedsTorch", "shortened"),
    ],
)
def test_any_workers_and_any_extension_give_the_plain_loop(name):
    expected = plain_loop(name, 100, seed=2)
    assert rolled(name, 20, seed=2, workers=1).returns == pytest.approx(expected[:20])
    assert rolled(name, 100, seed=2, workers=3).returns == pytest.approx(expected)
    assert EnvTraits.of(rolled(name, 1, seed=2).record.spec).side_by_side == (
        name in ("Tidy", "EarnedCurriculumOfModule")
    )


@slow
@pytest.mark.parametrize("name", ["Ball", "TidyBall"])
def test_an_env_on_pybullets_default_client_gives_the_plain_loop(name):
    pytest.importorskip("pybullet")
    module = "tests.engine.bullet_envs"
    expected = plain_loop(name, 12, module=module)
    assert len(set(expected)) == 12
    for episodes in (5, 12):
        (rollout,) = rollscope.roll_out(
            "noop", env=f"{module}:{name}", imports=[module], episodes=episodes, workers=2
        )
        assert rollout.returns == pytest.approx(expected[:episodes])


@slow
def test_each_policy_finds_the_module_as_it_was_imported():
    for name in ("NextLevelOfModule", "EarnedCurriculumOfModule"):
        both = rollscope.roll_out("random", "noop", env=f"{MODULE}:{name}", episodes=30, workers=1)
        assert both[1].returns == plain_loop(name, 30)


@slow
def test_an_env_that_ignores_its_seed_does_not_pair_and_is_filmed_as_it_runs():
    rollout = rolled("NeverSeeded", 3)
    assert not rollout.record.seeds_pair and rollout.episode(2).film is not None


@slow
def test_two_python_policies_take_turns_with_an_env_that_only_this_process_knows():
    clock = []

    class Local(sys.modules[MODULE].Tidy):
        def begin(self, seed):
            clock.append(0)
            return len(clock)

    gym.register("OnlyHere-v0", Local)
    try:
        first, second = rollscope.roll_out(lambda _: 0, lambda _: 1, env="OnlyHere-v0", episodes=9)
    finally:
        del gym.registry["OnlyHere-v0"]
    assert [*first.returns, *second.returns] == list(range(10, 190, 10))


@slow
@pytest.mark.parametrize(
    ("name", "level"), [("NextScenery", 7), ("NextLevelOfModule", 8), ("EarnedCurriculum", 1)]
)
def test_a_film_shows_the_level_that_was_scored(name, level, tmp_path):
    film = rolled(name, 9).watch(7).save(tmp_path / "film.mp4")
    middles = np.array([frame[-4, frame.shape[1] // 2] for frame in iio.imiter(film)])
    assert np.abs(middles.astype(int) - (20 + 20 * level)).max() < 8


@slow
def test_a_wrapper_of_the_users_is_probed_around_a_known_env():
    bonus = EnvSpec(id="CartPole-v1", wrappers=(WrapperSpec(name=f"{MODULE}:Bonus"),))
    assert probe_env(bonus) == EnvTraits()


@pytest.mark.parametrize(
    "env", ["CartPole-v1", "MiniGrid-Empty-5x5-v0", "ALE/Pong-v5", "rollscope/Spread-v0"]
)
def test_known_envs_are_not_probed(env):
    assert probe_env(EnvSpec(id=env, wrappers=(WrapperSpec(name="flatten"),))) is None


def test_a_chunk_counts_only_after_all_that_come_before_it():
    def arrival(*seeds):
        facts = {"true_return": 0, "length": 1, "capped": False, "success": None, "filmed_live": False}
        summaries = [EpisodeSummary(seed=seed, fingerprint="", **facts) for seed in seeds]
        return Chunk("key", seeds), ChunkResult(payload=b"", summaries=summaries, error=None)

    chunks = CheckedChunks(range(2, 9))
    released = [
        [chunk.seeds for chunk, _ in chunks.add(*arrival(*seeds))] for seeds in ((7, 8), (2, 3), (4, 6), (5,))
    ]
    assert released == [[], [(2, 3)], [], [(7, 8), (4, 6), (5,)]]
