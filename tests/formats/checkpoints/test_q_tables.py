import pickle
from collections import defaultdict
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest

from rollscope.errors import FormatError, MismatchError
from rollscope.formats.plan import QuestionError
from rollscope.formats.scan import scan_paths
from tests.formats.checkpoints.agents import Payload, plan, play

SEEDS = range(12)


def solved(env_id, **kwargs):
    """By value iteration."""
    moves = gym.make(env_id, **kwargs).unwrapped.P
    table = np.zeros((len(moves), len(moves[0])))
    for _ in range(60):
        best = table.max(axis=1)
        for state, action in np.ndindex(table.shape):
            outcomes = moves[state][action]
            table[state, action] = sum(p * (r + 0.95 * best[to] * (not end)) for p, to, r, end in outcomes)
    return table


def assert_plays_as_a_plain_loop(planned, table, env_id, **kwargs):
    env = gym.make(env_id, **kwargs)
    for seed, episode in zip(SEEDS, play(planned, SEEDS), strict=True):
        (state, _), actions, total, ended = env.reset(seed=seed), [], 0, False
        while not ended:
            actions.append(np.argmax(table[state]))
            state, reward, *ends, _ = env.step(actions[-1])
            total, ended = total + reward, any(ends)
        assert (episode.actions.tolist(), episode.true_return) == (actions, total)


def test_every_way_of_saving_a_table_plays_as_a_plain_loop(tmp_path):
    table = solved("FrozenLake-v1")
    rows = {state: row for state, row in enumerate(table) if row.any()}
    forms = {
        "array": table,
        "lists": table.tolist(),
        "rows": defaultdict(lambda: np.zeros(4), rows),
        "nested": {state: dict(enumerate(row)) for state, row in rows.items()},
        "pairs": {(np.int64(s), a): value for s, row in rows.items() for a, value in enumerate(row)},
    }
    for name, form in forms.items():
        (tmp_path / f"{name}_q_table.pkl").write_bytes(cloudpickle.dumps(form))
    np.save(tmp_path / "Q.npy", np.asfortranarray(table))
    np.save(tmp_path / "frozenlake.npy", rows)
    for path in tmp_path.iterdir():
        assert_plays_as_a_plain_loop(plan(path, env="FrozenLake-v1"), table, "FrozenLake-v1")


def test_blackjack_has_tuples_for_states(tmp_path):
    table = np.random.default_rng(0).normal(size=(32, 11, 2, 2))
    table[22:] = table[:, 5] = 0
    rows = {(s, d, bool(ace)): table[s, d, ace] for s, d, ace in np.ndindex(22, 11, 2) if d != 5}
    (tmp_path / "blackjack_agent.pkl").write_bytes(pickle.dumps(rows))
    np.save(tmp_path / "blackjack.npy", table)
    for path in tmp_path.iterdir():
        assert_plays_as_a_plain_loop(plan(path), table, "Blackjack-v1")


def test_whether_the_lake_is_slippery_is_read_or_asked(tmp_path):
    lake = {"map_name": "8x8", "is_slippery": False}
    table = solved("FrozenLake-v1", **lake)
    course = {
        "env_id": "FrozenLake-v1",
        "max_steps": 99,
        "qtable": table,
        "map_name": "8x8",
        "slippery": False,
    }
    (tmp_path / "q-learning.pkl").write_bytes(pickle.dumps(course))
    assert_plays_as_a_plain_loop(plan(tmp_path / "q-learning.pkl"), table, "FrozenLake-v1", **lake)
    np.save(tmp_path / "q_table.npy", table)
    with pytest.raises(QuestionError, match="is_slippery") as question:
        plan(tmp_path / "q_table.npy", env="FrozenLake-v1")
    assert plan(tmp_path / "q_table.npy", **question.value.answers[0].overrides.changed()).env.kwargs == lake


def test_tables_over_bins_and_pickles_with_code_are_refused(tmp_path):
    np.save(tmp_path / "qtable.npy", np.ones((20, 20, 3)))
    with pytest.raises(MismatchError, match="bins"):
        plan(tmp_path / "qtable.npy", env="MountainCar-v0")
    for content, fact in (({(0.1, -0.2): [0.0, 1.0]}, "bins"), ({0: Payload(tmp_path / "made")}, "mkdir")):
        (tmp_path / "q_table.pkl").write_bytes(pickle.dumps(content))
        with pytest.raises(FormatError, match=fact):
            plan(tmp_path / "q_table.pkl", env="MountainCar-v0")
    assert not (tmp_path / "made").exists()


def test_a_scan_takes_no_curve_or_demonstration_for_a_table(tmp_path):
    shapes = {"TD3_Hopper-v1_0": (201,), "sarsa": (10, 500), "q_learning": (300, 5), "taxi_returns": (500, 6)}
    shapes |= {"expert_observations": (64, 4), "q_table_rewards": (100, 4), "q_table": (25, 4)}
    for name, shape in shapes.items():
        np.save(tmp_path / name, np.ones(shape))
    (tmp_path / "sarsa.pkl").write_bytes(pickle.dumps({seed: [1.0] * 50 for seed in range(10)}))
    assert [Path(item.path).name for item in scan_paths([tmp_path]) if item.format == "q-table"] == [
        "q_table.npy"
    ]
