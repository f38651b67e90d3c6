"""A headline or a verdict claims only what the episodes and seeds show."""

import shutil

import numpy as np
import pandas as pd
import pytest

import rollscope
from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.rollouts.results import Rollout, Rollouts
from rollscope.rollouts.views import verdict
from tests.logged_runs import monitor, score_frame

RUN = "demo/runs/ppo/Pendulum-v1_{}/Pendulum-v1.zip"
TOO_FEW = "too few episodes to tell"


def cancelled(rollout, episodes):
    return Rollout(rollout.record, rollout.summaries[:episodes])


def curves(**runs):
    """Three seeds of each algorithm, from its steps and its score at each."""
    rows = [
        (name, "Hopper-v4", seed, step, score + seed)
        for name, (steps, scores) in runs.items()
        for seed in range(3)
        for step, score in zip(steps, scores, strict=True)
    ]
    return pd.DataFrame(rows, columns=["algorithm", "task", "seed", "step", "score"])


def test_a_policy_leads_only_beyond_noise():
    rollouts = rollscope.roll_out(RUN.format(1), RUN.format(4), "random")
    assert rollouts.headline().startswith("No clear leader")
    assert (rollouts[0] + rollouts[2]).headline().startswith(f"{rollouts[0].name} leads")
    assert "3 paired episodes" in (rollouts[0] + cancelled(rollouts[2], 3)).headline()


def test_a_protocol_names_the_seeds_that_were_played():
    [rollout] = rollscope.roll_out(RUN.format(1))
    provenance = verdict(Rollouts((cancelled(rollout, 7),))).provenance
    assert (provenance.seeds, provenance.episodes) == ("0 to 6", "7")


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"env": "CartPole-v1"}, "CartPole-v1"),
        ({"env": "Pendulum-v1", "env_kwargs": {"g": 1.0}}, "Pendulum-v1 (g=1)"),
        ({"env": "Pendulum-v1", "max_steps": 5}, "Pendulum-v1 (up to 5 steps)"),
    ],
)
def test_unlike_returns_are_never_ranked_together(options, key):
    both = rollscope.roll_out(RUN.format(1)) + rollscope.roll_out("noop", episodes=2, **options)
    assert list(both.by_env())[1] == key and "lead" not in both.headline()
    for compare in (both.best, both.watch, both.plot, lambda: both.watch(0, 1)):
        with pytest.raises(UsageError, match="by_env"):
            compare()


def test_an_unsettled_proof_reaches_check_and_reports():
    result = rollscope.check(RUN.format(3), reference=RUN.format(1))
    assert result.to_frame()["against_log"].tolist() == [TOO_FEW]
    for notes in (result.notes, verdict(Rollouts((result.candidates[0].rollout,))).provenance.notes):
        assert sum(TOO_FEW in note.lower() for note in notes) == 1


def test_another_time_limit_is_not_blamed_on_exploration(tmp_path):
    source = DEMO_FOLDER / "runs/trpo/Pendulum-v1_1"
    run = shutil.copytree(source, tmp_path / "run", ignore=shutil.ignore_patterns("*.npz", "*monitor.csv"))
    policy = run / "Pendulum-v1.zip"
    [short] = rollscope.roll_out(policy, env_kwargs={"max_episode_steps": 50})
    monitor(run, short.returns, length=50, env="Pendulum-v1")
    proof = rollscope.roll_out(policy)[0].proof
    [cause] = proof.causes
    assert proof.verdict == "differs" and all(fact in cause for fact in ("50", "200", "time limit"))
    [again] = rollscope.roll_out(policy, **proof.retries[0].arguments)
    assert again.returns == short.returns and again.proof.verdict != "differs"


def test_unlike_tasks_are_normalised_and_like_ones_are_not():
    def estimates(cells):
        return [group["estimate"] for group in rollscope.compare(score_frame(cells), statistic="mean").groups]

    assert estimates({("a", "x"): [500], ("b", "x"): [100], ("a", "y"): [-9], ("b", "y"): [-1]}) == [0.5, 0.5]
    assert estimates({("a", "x"): [1], ("b", "x"): [0.5], ("a", "y"): [0.5], ("b", "y"): [0]}) == [0.75, 0.25]
    assert estimates({("a", "x"): [500], ("b", "x"): [100]}) == [500, 100]
    assert estimates({("a", "x"): [500], ("a", "y"): [-9]}) == [500, -9]


def test_the_demos_intervals_and_bands_are_possible():
    comparison = rollscope.compare("demo/runs")
    for task, top in (("CartPole-v1", 500), ("Pendulum-v1", 0)):
        assert max(cell["high"] for cell in comparison.cells if cell["task"] == task) <= top
        assert max(np.nanmax(trace.y) for trace in comparison.plot("curves", task=task).data) <= top


def test_unequal_budgets_are_compared_at_a_shared_step():
    steps = np.arange(10, 501, 10)
    frame = curves(fast=(steps[:10], 2 * steps[:10]), long=(steps, steps))
    shared, whole = (rollscope.compare(frame, aggregate="last", whole_runs=way) for way in (False, True))
    assert [cell["estimate"] for cell in shared.cells] == [201, 101]
    assert shared.headline().lower().startswith("fast beats") and "100" in shared.headline()
    assert [cell["estimate"] for cell in whole.cells] == [201, 501] and "unequal budgets" in whole.headline()


def test_logs_that_share_no_step_keep_their_scores_and_say_so():
    comparison = rollscope.compare(curves(a=([50, 100], [1, 2]), b=([400, 500], [80, 90])), aggregate="last")
    assert [cell["estimate"] for cell in comparison.cells] == [3, 91]
    assert "unequal budgets" in comparison.headline()


def test_survivors_of_divergence_win_nothing(tmp_path):
    for seed in range(5):
        monitor(tmp_path / f"ppo/seed{seed}", [seed] * 40)
        monitor(tmp_path / f"sac/seed{seed}", [90 + seed] * 20 + [90 + seed if seed < 3 else "nan"] * 20)
    comparison = rollscope.compare(tmp_path)
    assert "beats" not in comparison.headline() and "2 runs of SAC diverged" in comparison.headline()
