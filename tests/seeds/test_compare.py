import json
import pickle

import numpy as np
import pytest

from rollscope import RollscopeError, compare
from rollscope.seeds.api import correct_run, forget_logs
from tests.logged_runs import alfred, configured, monitor, score_frame, scores_of, write

NOISE = np.array([-1.0, -0.5, 0, 0.5, 1])


def spread(**tasks):
    """Five seeds around each mean: `Ant={"sac": 10}`."""
    return score_frame(
        {(name, task): mean + NOISE for task, means in tasks.items() for name, mean in means.items()}
    )


WIN, CLOSE, LOSS = {"sac": 10, "ppo": 0}, {"sac": 1, "ppo": 0}, {"sac": 0, "ppo": 10}


@pytest.mark.parametrize(
    ("frame", "verdict"),
    [
        (
            spread(Ant=WIN, Cheetah=WIN, Walker=WIN, Hopper=CLOSE),
            "SAC beats PPO on 3 of 4 tasks; on Hopper, five seeds cannot tell them apart.",
        ),
        (spread(Ant=WIN, Hopper=WIN), "SAC beats PPO on both tasks."),
        (
            spread(Ant=WIN, Cheetah=WIN, Hopper=LOSS),
            "SAC beats PPO on 2 of 3 tasks; PPO beats SAC on Hopper.",
        ),
        (spread(Hopper=CLOSE), "Five seeds cannot tell PPO and SAC apart on Hopper."),
        (
            spread(**dict.fromkeys("abcdef", CLOSE)),
            "SAC beats PPO over 6 tasks taken together; task by task, five seeds cannot tell them apart.",
        ),
        (spread(Ant=WIN | {"ours": 20}), "ours beats PPO and SAC on Ant."),
        (spread(Ant=WIN | {"ours": 10.5}), "ours beats PPO on Ant; five seeds cannot tell ours from SAC."),
        (spread(Ant={"sac": 9}, Hopper={"ppo": 0}), "No two algorithms share a task, so none can be ranked."),
        (spread(Ant={"sac": 9}), "Only SAC has scores, so there is nothing to compare it with."),
        (
            score_frame({("sac", "Ant"): [9], ("ppo", "Ant"): [0]}),
            "One seed each cannot say which algorithm is better, so none is ranked.",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_verdict_says_what_the_seeds_support(frame, verdict):
    assert compare(frame).headline() == verdict


def test_a_gap_that_would_pass_alone_stays_open_among_many_and_gets_a_seed_count():
    gap = {"sac": 1.3, "ppo": 0}
    alone = compare(spread(Ant=gap), statistic="mean")
    assert alone.duels[0]["decided"]
    among = compare(spread(Ant=gap, **{task: {"sac": 0, "ppo": 0} for task in "abcde"}), statistic="mean")
    assert not any(duel["decided"] for duel in among.duels)
    # A gap of 1.64 standard deviations, at a seventh of 5%, takes 11 a side.
    assert among.advice.startswith("About 6 more seeds each would settle Ant")


def test_lower_is_better_turns_the_verdict_round():
    comparison = compare(spread(Ant=WIN), lower_is_better=True)
    assert comparison.headline() == "PPO beats SAC on Ant."
    assert comparison.improvements[0]["name"] == "ppo"


def test_aggregates_never_cover_different_sets_of_tasks():
    comparison = compare(spread(Ant=WIN, Hopper=WIN, Easy={"ppo": 1e6}), statistic="mean", normalise="none")
    assert [(group["name"], group["estimate"], group["tasks"]) for group in comparison.groups] == [
        ("ppo", 0, ["Ant", "Hopper"]),
        ("sac", 10, ["Ant", "Hopper"]),
    ]
    assert any("leave out Easy" in note for note in comparison.notes)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"normalise": "min-max"}, [0.125, 0.875]),
        ({"baseline": "PPO"}, [1, 1 + 300 / 450]),
        ({"reference": {"pendulum": (-1000, 0)}}, [0.55, 0.85]),
    ],
)
def test_normalisation_keeps_the_order_of_negative_returns(options, expected):
    frame = score_frame({("ppo", "Pendulum"): [-500, -400], ("sac", "Pendulum"): [-200, -100]})
    assert [group["estimate"] for group in compare(frame, **options).groups] == pytest.approx(expected)


def test_a_task_without_reference_scores_leaves_the_aggregate(tmp_path):
    table = write(tmp_path / "human.csv", "Game;Random;Human\nAnt;0;20,0\n")
    comparison = compare(spread(Ant=WIN, Hopper=LOSS), reference=table)
    assert [group["estimate"] for group in comparison.groups] == pytest.approx([0, 0.5])
    assert any("leave out Hopper" in note for note in comparison.notes)


@pytest.fixture
def sweep(tmp_path):
    for experiment, rate in ((1, 0.1), (2, 0.01)):
        for seed in range(3):
            folder = tmp_path / "grid" / f"experiment{experiment}" / f"seed{seed}"
            config = {
                "alg_name": "ppo",
                "task_name": "pong",
                "seed": seed,
                "lr": rate,
                "log_dir": str(folder),
            }
            alfred(folder, {"eval_return": [100.0 * experiment + seed]}, **config)
    return tmp_path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {("ppo (lr=0.1)", "pong"): 101, ("ppo (lr=0.01)", "pong"): 201}),
        ({"bar": "lr"}, {("lr=0.1", "pong"): 101, ("lr=0.01", "pong"): 201}),
        ({"group": "experiment"}, {("ppo", "experiment 1"): 101, ("ppo", "experiment 2"): 201}),
        ({"bar": "storage", "pool": True}, {("grid", "pong"): 151}),
    ],
)
def test_experiments_that_share_an_algorithm_stay_apart_unless_pooled(sweep, options, expected):
    comparison = compare(sweep, **options)
    assert {(cell["name"], cell["task"]): cell["estimate"] for cell in comparison.cells} == expected
    assert any("differ in lr" in note for note in comparison.notes) == (not options or "pool" in options)


def test_one_seed_run_twice_is_not_two_seeds(tmp_path):
    for number in (1, 2):
        configured(tmp_path / f"try_{number}", [number], algo="ppo", seed=7)
    comparison = compare(tmp_path)
    assert [run["score"] for run in comparison.runs] == [None, 2]
    assert comparison.groups[0]["low"] is None


def test_a_changed_log_a_new_run_or_another_metric_is_never_stale(tmp_path):
    monitor(tmp_path / "ppo" / "seed0", [1])
    first = compare(tmp_path)
    assert compare(tmp_path) is first
    assert compare(tmp_path, metric="train_length").runs[0]["score"] == 10
    monitor(tmp_path / "ppo" / "seed0", [2])
    monitor(tmp_path / "ppo" / "seed1", [3])
    second = compare(tmp_path)
    assert [run["score"] for run in second.runs] == [2, 3]
    forget_logs()
    assert compare(tmp_path).analysis.runs[0].log is not second.analysis.runs[0].log


def test_a_correction_is_kept_until_it_is_undone(tmp_path):
    run = monitor(tmp_path / "trial" / "mystery" / "seed0", [1]).parent
    assert compare(tmp_path).runs[0]["guessed"] == ["algorithm", "seed"]
    correct_run(str(run), algorithm="sac", seed="4")
    forget_logs()
    assert scores_of(compare(tmp_path)) == {("sac", "Hopper-v4", 4): 1}
    correct_run(str(run), algorithm="")
    assert scores_of(compare(tmp_path)) == {("mystery", "Hopper-v4", 4): 1}


def test_exports_read_back_and_carry_the_notes(tmp_path):
    comparison = compare(spread(Ant={"=cmd": 10, "a_b": 0}, Easy={"a_b": 1}))
    for name in ("out.csv", "out.md", "out.tex", "benchmark_seed_scores.pkl"):
        assert "leave out Easy" in comparison.save(tmp_path / name)[-1].read_text()
    assert scores_of(compare(tmp_path / "out.csv")) == scores_of(comparison)
    assert "\n'=cmd," in (tmp_path / "out.csv").read_text()
    assert r"task & =cmd & a\_b \\" in (tmp_path / "out.tex").read_text()
    pickled = pickle.loads((tmp_path / "benchmark_seed_scores.pkl").read_bytes())
    np.testing.assert_array_equal(pickled["a_b"]["Easy"], 1 + NOISE)
    assert compare(tmp_path / "benchmark_seed_scores.pkl").cells == comparison.cells
    info = json.loads((tmp_path / "benchmark_seed_scores_info.json").read_text())
    assert (info["n_eval_runs"], info["performance_metric"]) == (None, "score")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "scor"}, "'scor'.*score"),
        ({"aggregate": "best"}, "best.*mean_on_last_20_percents"),
        ({"bar": "algorithms"}, "'algorithms'.*algorithm"),
        ({"bar": "task"}, "'task'"),
        ({"baseline": "dqn"}, "dqn.*ppo, sac"),
        ({"normalise": "reference"}, "task, low and high"),
        ({"confidence": 95}, "confidence.*95"),
        ({"statistic": "optimality_gap", "lower_is_better": True}, "optimality gap"),
        ({"metric": "evaluation_runs"}, "no checkpoints"),
    ],
)
def test_a_bad_option_names_the_fix(options, message):
    with pytest.raises(RollscopeError, match=message):
        compare(spread(Ant=WIN), **options)


def test_a_tilde_that_names_no_user_is_a_folder_to_save_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    comparison = compare(spread(Ant=WIN))
    written = [*comparison.save("~no-such-user/runs.csv"), *comparison.save("~/runs.csv")]
    assert written == [tmp_path / "~no-such-user" / "runs.csv", tmp_path / "me" / "runs.csv"]
    assert all(path.is_file() for path in written)
