import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from rollscope import compare
from rollscope.formats.logs.path_names import guess_names
from rollscope.formats.scan import scan_paths
from tests.logged_runs import alfred, configured, evaluations, monitor, scores_of, write

EVENTS = Path(__file__).with_name("events")
TENSOR_EVENTS = (EVENTS / "tensor_values.bin").read_bytes()
STEPS = np.arange(100, 501, 100)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("logs/ppo/CartPole-v1_2", ("ppo", "CartPole-v1", 2)),
        ("runs/Hopper-v4/ours/seed_3", ("ours", "Hopper-v4", 3)),
        ("runs/Hopper-v4__ppo_continuous_action__7__1700000000", ("ppo_continuous_action", "Hopper-v4", 7)),
        ("results/sac-Ant-v4-s1", ("sac", "Ant-v4", 1)),
        ("runs/DQN-CartPole_S0_ 2024-01-08 20_37", ("DQN", "CartPole", 0)),
        ("runs/DuelDDQN-CPV1_S4_ 2024-01-08 21_41", ("DuelDDQN", None, 4)),
        ("runs/ppo-CartPole-v1/lr_1e-3", ("ppo", "CartPole-v1", None)),
        ("runs/ours-v2/walker/stand/seed1", ("ours-v2", "walker-stand", 1)),
        ("data/TD3_env_Hopper-v2_seed_10", ("TD3", "Hopper-v2", 10)),
        ("results/td3_walker_seed10_2024-05-01_12-30-00", ("td3", "walker", 10)),
        ("results/cheetah/SAC/0", ("SAC", "cheetah", 0)),
        ("results/sac/cheetah/run4", ("sac", "cheetah", 4)),
        ("tb/PPO_3", ("PPO", None, 3)),
        ("storage/Ju1_7e3d5b6_a1b2c3d_MADDPG_spread_grid/experiment2/seed5", ("MADDPG", "spread", 5)),
    ],
)
def test_names_are_guessed_from_the_path(path, expected):
    guess = guess_names(tuple(path.split("/")))
    assert (guess.algorithm, guess.task, guess.seed) == expected


def test_a_run_that_logs_in_several_formats_and_folders_counts_once(tmp_path):
    run = tmp_path / "sac" / "seed0"
    monitor(run / "monitor", [1] * 50)
    monitor(run / "eval", [1000] * 9)
    evaluations(run / "eval", STEPS, STEPS[:, None] / 8)
    write(run / "progress.csv", "time/total_timesteps,rollout/ep_rew_mean\n500,77\n")
    write(run / "tb" / "SAC_1" / "events.out.tfevents.1", TENSOR_EVENTS)
    assert scores_of(compare(tmp_path)) == {("sac", "Hopper-v4", 0): 62.5}
    assert scores_of(compare(tmp_path, metric="train_return")) == {("sac", "Hopper-v4", 0): 1}
    listed = [(item.run, item.algorithm, item.seed) for item in scan_paths([tmp_path]) if item.kind == "log"]
    assert listed == [(str(run), "SAC", 0)]


def test_events_kept_in_a_tree_of_their_own_are_matched_by_their_curve(tmp_path):
    run = tmp_path / "logs" / "ppo" / "Hopper-v4_1"
    write(run / "Hopper-v4" / "args.yml", "algo: ppo\nenv: Hopper-v4\nseed: 123\n")
    evaluations(run, STEPS, STEPS[:, None] / 8)
    write(tmp_path / "boards" / "Hopper-v4" / "PPO_1" / "events.out.tfevents.1", TENSOR_EVENTS)
    comparison = compare(tmp_path)
    assert [(run["seed"], run["score"]) for run in comparison.runs] == [(123, 62.5)]
    assert any("counts once" in note for note in comparison.notes)


def test_numbered_event_folders_side_by_side_are_separate_runs(tmp_path):
    for number in (1, 2):
        write(tmp_path / "logs" / f"PPO_{number}" / "events.out.tfevents.1", TENSOR_EVENTS)
    assert [(run["algorithm"], run["seed"]) for run in compare(tmp_path).runs] == [("PPO", 1), ("PPO", 2)]


def test_an_alfred_tree_scores_finished_runs_and_lists_the_rest(tmp_path):
    storage = tmp_path / "Ju1_abc1234_wrong_name_grid"
    for seed, flag in enumerate(["COMPLETED", "COMPLETED", "CRASH.txt", "OPENED"]):
        tape = {"episode": [1, 2, 3, 4, 5], "eval_return": [0, None, 0, None, 10.0 + seed]}
        alfred(
            storage / "experiment1" / f"seed{seed}", tape, flag, alg_name="ppo", task_name="pong", seed=seed
        )
    write(storage / "experiment1" / "seed4" / "UNHATCHED", "")
    write(storage / "summary" / "summary_seed_scores.pkl", pickle.dumps({"ppo": {"1": np.zeros(4)}}))
    runs = [run for run in compare(tmp_path).runs if run["algorithm"] == "ppo"]
    assert [(run["status"], run["score"]) for run in runs] == [
        ("finished", 10),
        ("finished", 11),
        ("crashed", None),
        ("unfinished", None),
    ]
    asked = compare(tmp_path, include_unfinished=True)
    assert [run["score"] for run in asked.runs] == [10, 11, 12, 13, None]


def test_a_log_that_stops_short_of_its_budget_or_its_peers_is_unfinished(tmp_path):
    configured(tmp_path / "a", [1] * 4, algo="ppo", seed=0, total_timesteps=100)
    for seed, episodes in enumerate([10, 10, 3]):
        monitor(tmp_path / "sac" / f"seed{seed}", [1] * episodes)
    reasons = [run["left_out"] for run in compare(tmp_path).runs]
    assert reasons == [
        "unfinished: its log stops at 40 of 100 steps",
        None,
        None,
        "unfinished: it stops at 30 env steps, and others reach 100",
    ]


def test_a_run_on_a_learned_reward_is_not_a_seed_of_the_plain_algorithm(tmp_path):
    configured(tmp_path / "a", [1], algo="ppo", seed=0)
    configured(tmp_path / "b", [2], algo="ppo", seed=1, learned_reward={"name": "trex"})
    assert [cell["name"] for cell in compare(tmp_path).cells] == ["ppo", "ppo on trex"]


def test_a_folder_that_may_not_be_listed_is_reported(tmp_path, monkeypatch):
    monitor(tmp_path / "ppo" / "seed0", [3])
    locked = monitor(tmp_path / "ppo" / "seed1", [4]).parent
    scandir = os.scandir

    def guarded(path):
        if str(path) == str(locked):
            raise PermissionError
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    comparison = compare(tmp_path, metric="rollout/ep_rew_mean")
    assert [run["score"] for run in comparison.runs] == [3]
    assert str(locked) in comparison.problems[0]


def test_a_bad_file_fails_alone_and_other_tables_are_ignored(tmp_path):
    monitor(tmp_path / "ppo" / "seed0", [3])
    write(tmp_path / "ppo" / "seed0" / "evaluations.npz", "not a zip")
    write(tmp_path / "ppo" / "seed0" / "config.json", "{cut")
    write(tmp_path / "shopping.csv", "item,price\ntea,3\n")
    (tmp_path / "loop").symlink_to(tmp_path)
    comparison = compare(tmp_path)
    assert scores_of(comparison) == {("ppo", "Hopper-v4", 0): 3}
    assert ["evaluations.npz" in problem for problem in comparison.problems] == [True]
    assert any("config.json" in note for note in comparison.notes)
