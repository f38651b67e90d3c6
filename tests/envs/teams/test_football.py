"""Google Research Football. `make test-football` builds it and runs these."""

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from rollscope.envs.packages import GFOOTBALL
from rollscope.envs.teams.catalog import make_team_batch, team_env
from rollscope.media.video import read_frames
from rollscope.teams.api import parallel_env

pytestmark = [
    pytest.mark.football,
    pytest.mark.skipif(not GFOOTBALL.installed, reason="run make test-football"),
]
IDLE, TOP_RIGHT, RIGHT, BOTTOM_RIGHT, PASS, SHOT = 0, 4, 5, 6, 11, 12
TINY = [
    "--steps",
    300,
    "--n-worlds",
    2,
    "--batch-size",
    16,
    "--warmup",
    2,
    "--buffer-length",
    400,
    "--n-evaluation-episodes",
    1,
]


def attack(view, step):
    """Whoever has the ball runs at the goal and shoots."""
    x, y = view[:8].reshape(4, 2)[view[33:].argmax()]
    if step < 6:
        return TOP_RIGHT if step < 4 else PASS
    if np.hypot(x - view[24], y - view[25]) > 0.04:
        return IDLE
    return SHOT if x > 0.72 else BOTTOM_RIGHT if y < -0.08 else RIGHT


def play(env, seed):
    views, _ = env.reset(seed=seed)
    history = []
    while env.agents and len(history) < 60:
        history.append(views["attacker_0"])
        views, rewards, _, _, infos = env.step(
            {agent: attack(views[agent], len(history)) for agent in env.agents}
        )
    return np.array(history), rewards["attacker_2"], infos["attacker_2"]["is_success"]


def test_pettingzoos_api_and_seed_tests_pass():
    parallel_api_test(parallel_env("3v2football"), num_cycles=400)
    parallel_seed_test(lambda: parallel_env("3v2football"))


def test_the_three_representations():
    names = ("simple115", "simple37", "extracted")
    envs = [parallel_env("3v2football", representation=name) for name in names]
    long, short, minimaps = views = [env.reset(seed=0)[0]["attacker_1"] for env in envs]
    assert all(
        env.observation_space("attacker_1").contains(view) for env, view in zip(envs, views, strict=True)
    )
    np.testing.assert_array_equal(short, np.delete(long, [*range(24, 88), *range(101, 115)]))
    assert (long[24:88] == -1).all()
    assert minimaps.shape == (72, 96, 16)
    assert np.count_nonzero(minimaps, axis=(0, 1)).tolist() == [4, 2, 1, 1] * 4


def test_an_episode_depends_on_its_seed_alone_and_a_goal_is_a_success():
    env = parallel_env("3v2football")
    episodes = [play(env, seed) for seed in [*range(5), 0]]
    np.testing.assert_array_equal(episodes[0][0], episodes[-1][0])
    assert len({history.tobytes() for history, _, _ in episodes}) > 2
    assert {(reward, success) for _, reward, success in episodes} == {(0, False), (1, True)}


def test_every_nth_episode_of_the_first_world_is_dumped(tmp_path):
    batch = make_team_batch(team_env("3v2football", {"dump_freq": 2}), 2, tmp_path)
    for episode in range(3):
        active = np.ones(2, dtype=bool)
        for row in range(2):
            batch.reset(row, np.random.default_rng([episode, row]))
        while active.any():
            step = batch.step([np.full(2, RIGHT)] * 3, active)
            active &= ~(step.terminated | step.truncated)
    batch.close()
    assert len(list(tmp_path.glob("*.dump"))) == 2


@pytest.mark.parametrize("representation", ["simple37", "extracted"])
def test_a_team_is_trained_rolled_out_and_filmed(representation, command, tmp_path):
    runs, film = tmp_path / "runs", tmp_path / "film.mp4"
    task = ["--env", "3v2football", "--representation", representation, "--dump-freq", 2]
    code, _, error = command("train", "MADDPG", *task, *TINY, "--out", runs)
    assert code == 0, error
    assert list(runs.rglob("*.dump"))
    model = next(runs.rglob("*exploit_best.pt"))
    code, result, error = command(
        "rollout", model, "--episodes", 1, "--max-steps", 60, "--video", film, "--json"
    )
    assert code == 0, error
    assert len(list(read_frames(film))) - 1 in result["rollouts"][0]["lengths"]
