import shutil

import numpy as np
import pytest

from rollscope import compare, roll_out
from rollscope.files import DEMO_FOLDER
from rollscope.seeds.api import compare_runs, load_runs
from rollscope.seeds.evaluation import CHOOSING_EPISODES
from rollscope.seeds.options import CompareOptions, EvaluationOptions


@pytest.fixture
def runs(tmp_path):
    """Two real runs, cut down to an early and the final checkpoint. The second has no logs."""
    for number in (1, 2):
        run = tmp_path / "ppo" / f"CartPole-v1_{number}"
        shutil.copytree(DEMO_FOLDER / "runs" / "ppo" / run.name, run)
        for path in sorted(run.glob("rl_model_*.zip"), key=lambda path: int(path.name.split("_")[2]))[1:]:
            path.unlink()
    for path in (*run.glob("*.csv"), run / "evaluations.npz"):
        path.unlink()
    return tmp_path


def test_evaluation_runs_score_the_final_checkpoint_afresh_and_notice_a_new_one(runs):
    comparison = compare(runs, metric="evaluation_runs", episodes=3)
    finals = sorted(runs.glob("*/*/CartPole-v1.zip"))
    assert [run["score"] for run in comparison.runs] == [
        np.mean(each.returns) for each in roll_out(*finals, episodes=3)
    ]

    shutil.copy(next(finals[0].parent.glob("rl_model_*.zip")), finals[0])
    stale = compare_runs(
        load_runs([runs]), CompareOptions(metric="evaluation_runs"), EvaluationOptions(episodes=3)
    )
    assert [run["score"] is None for run in stale.runs] == [True, False]


def test_the_best_checkpoint_is_reported_on_episodes_that_did_not_choose_it(runs):
    run = runs / "ppo" / "CartPole-v1_1"
    comparison = compare(run, checkpoint="best", episodes=4)
    (found,) = comparison.evaluations.values()
    assert found.reported.seeds == [0, 1, 2, 3]
    assert not set(found.reported.seeds) & set(found.chosen_on.seeds)
    best = roll_out(run, seed=found.chosen_on.seeds[0], episodes=CHOOSING_EPISODES).best()
    (row,) = comparison.runs
    assert (row["checkpoint"], row["score_when_chosen"]) == (best.policy, best.mean.value)
    assert row["score"] == np.mean(found.reported.returns)


def test_a_broken_checkpoint_fails_alone(runs):
    (runs / "ppo" / "CartPole-v1_1" / "CartPole-v1.zip").write_bytes(b"cut")
    comparison = compare(runs, aggregate="evaluation_runs", episodes=3)
    assert [run["score"] is None for run in comparison.runs] == [True, False]
    assert "CartPole-v1.zip" in comparison.problems[0]


def test_rollouts_of_one_training_run_count_as_one_seed(runs):
    rollouts = roll_out(runs, episodes=3)
    comparison = compare(rollouts, aggregate="avg")
    assert (len(rollouts), comparison.groups[0]["n"]) == (4, 2)
    assert comparison.runs[0]["score"] == pytest.approx(np.mean(rollouts[0].returns + rollouts[1].returns))
