"""Logs that trackers and trainers keep in layouts of their own. `trackers/make.py` wrote the archives."""

import json
import shutil
from pathlib import Path

import pytest

from rollscope import compare
from rollscope.formats.logs.scores import checkpoint_score
from tests.logged_runs import scores_of, write

LAST = {
    (name, "Hopper-v4", seed): level + seed for name, level in (("ppo", 150), ("sac", 250)) for seed in (1, 2)
}
FAILED = {("ppo", "Hopper-v4", 3): None}


def unpacked(tool, folder):
    shutil.unpack_archive(Path(__file__).with_name("trackers") / f"{tool}.zip", folder / "lab")
    return folder / "lab"


@pytest.mark.parametrize(
    "tool", ["mlflow", "mlflow_db", "wandb", "alfred", "hydra", "d3rlpy", "rlkit", "garage"]
)
def test_runs_have_the_names_and_curves_that_were_logged(tool, tmp_path):
    comparison = compare(unpacked(tool, tmp_path))
    assert scores_of(comparison) == LAST | (FAILED if tool.startswith(("mlflow", "wandb", "alfred")) else {})
    assert [group["n"] for group in comparison.groups] == [2, 2]
    for run in comparison.run_set.runs:
        assert run.series["eval_return"].steps.tolist() == [1000, 2000, 3000, 4000, 5000]
        assert not run.skipped


def test_rllabs_classes_name_the_algorithm_and_the_env(tmp_path):
    scores = scores_of(compare(unpacked("rllab", tmp_path)))
    assert scores == {(name.upper(), *rest): score for (name, *rest), score in LAST.items()}


def test_alfreds_own_scores_are_those_that_its_recorders_give(tmp_path):
    summary = next(unpacked("alfred", tmp_path).glob("storage/*sac*/benchmark/*.pkl"))
    runs = compare(summary).runs
    assert {(run["algorithm"], run["task"]) for run in runs} == {("sac", "Hopper-v4")}
    assert sorted(run["score"] for run in runs) == [251, 252]


def test_rlkits_runs_all_count_when_none_was_given_a_seed(tmp_path):
    for run in list(unpacked("rlkit", tmp_path).glob("data/*/*")):
        run.rename(run.with_name(f"{run.name[:-12]}{run.name[-1]}_0000--s-0"))
    assert sorted(run["score"] for run in compare(tmp_path).runs) == sorted(LAST.values())


def test_a_log_txt_is_a_run_only_if_it_is_a_table_of_returns(tmp_path):
    for seed in (1, 2):
        write(tmp_path / f"{seed}/log.txt", f"Time\tIteration\tAverageReturn\n1.5\t0\t3\n2.5\t1\t{seed}0\n")
        write(
            tmp_path / f"{seed}/params.json",
            json.dumps({"env_name": "Hopper-v4", "exp_name": "pg", "seed": seed, "logdir": seed}),
        )
    write(tmp_path / "3/log.txt", "Epoch\tloss\n1\t0.5\n")
    comparison = compare(tmp_path)
    assert scores_of(comparison) == {("pg", "Hopper-v4", 1): 10, ("pg", "Hopper-v4", 2): 20}
    assert "logdir" not in str(comparison.notes)


def test_a_cut_wandb_record_is_unfinished_and_a_broken_one_stops_no_other(tmp_path):
    cut, broken, *_ = sorted(unpacked("wandb", tmp_path).rglob("*.wandb"))
    cut.write_bytes(cut.read_bytes()[:-700])
    broken.write_text("text")
    comparison = compare(tmp_path)
    assert {run["path"]: run["status"] for run in comparison.runs}[str(cut.parent)] == "unfinished"
    assert any(broken.name in problem for problem in comparison.problems)


def test_a_running_mlflow_job_is_read_again_as_it_grows(tmp_path):
    folder = unpacked("mlflow", tmp_path)
    compare(folder)
    for path in folder.rglob("mean_reward"):
        path.write_text(path.read_text() + "1 7.0 6000\n1 8")
    assert set(scores_of(compare(folder, aggregate="last")).values()) == {7, None}


@pytest.mark.parametrize("name", ["PPO_Hopper-v4_a1b2c_0000{0}_{0}_seed={0}_", "PPO_Hopper-v4_{0}_"])
def test_rays_trials_are_seeds_and_its_late_evaluations_count(name, tmp_path):
    for seed in (1, 2):
        trial = tmp_path / "sweep" / f"{name.format(seed)}2025-01-0{seed}_10-00-00x{seed}_k"
        rows = [
            {"training_iteration": at, "num_env_steps_sampled_lifetime": 4000 * at}
            | {"env_runners": {"episode_return_mean": at}}
            | ({} if at % 2 else {"evaluation": {"env_runners": {"episode_return_mean": 10 * at + seed}}})
            for at in range(1, 6)
        ]
        write(trial / "result.json", "".join(json.dumps(row) + "\n" for row in rows))
        write(trial / "params.json", json.dumps({"env": "Hopper-v4", "seed": seed}))
    assert scores_of(compare(tmp_path)) == {("PPO", "Hopper-v4", 1): 41, ("PPO", "Hopper-v4", 2): 42}


@pytest.mark.parametrize(
    "header",
    [
        "Epoch,evaluation/Average Returns,exploration/num steps total",
        "Epoch,eval/Average Returns,expl/num steps total",
        "Evaluation/Iteration,Evaluation/AverageReturn,TotalEnvSteps",
    ],
)
def test_rlkit_and_garage_curves_go_against_env_steps(header, tmp_path):
    for seed in (1, 2):
        name = f"sac_2019_06_01_12_00_0{seed}_000{seed}"
        write(tmp_path / name / "progress.csv", f"{header}\n0,1,100\n1,2,200\n2,{seed},300\n")
        write(tmp_path / name / "variant.json", json.dumps({"exp_name": name, "env": "Ant-v2", "seed": seed}))
    comparison = compare(tmp_path)
    assert scores_of(comparison) == {("sac", "Ant-v2", 1): 1, ("sac", "Ant-v2", 2): 2}
    assert comparison.run_set.runs[0].series["eval_return"].steps[-1] == 300


def test_a_seeds_own_tables_are_one_run(tmp_path):
    for seed in (1, 2):
        for name, score in (("train", 0), ("eval", seed)):
            path = tmp_path / "drq" / "walker_walk" / f"seed{seed}" / f"{name}.csv"
            write(path, f"step,episode_reward\n10,0\n20,{score}\n")
    assert scores_of(compare(tmp_path)) == {("drq", "walker_walk", 1): 1, ("drq", "walker_walk", 2): 2}


@pytest.mark.parametrize(
    ("step", "best", "mean", "chosen"),
    [(2100, False, 9, "nearest"), (None, False, 5, "last"), (None, True, 9, "best"), (30, False, 5, "last")],
)
def test_a_table_beside_a_checkpoint_is_its_logged_mean(step, best, mean, chosen, tmp_path):
    write(tmp_path / "eval.csv", "step,reward\n1000,1\n2000,9\n3000,5\n")
    score = checkpoint_score(tmp_path, step, best=best)
    assert (score.kind, score.returns.tolist(), score.means.chosen) == ("evaluation", [mean], chosen)
