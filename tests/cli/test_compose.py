import csv

import numpy as np
import pytest
from PIL import Image, ImageSequence

import rollscope
from rollscope import find_rollout
from rollscope.errors import UsageError
from rollscope.media.video import read_frames, video_fps
from tests.hierarchy.runs import MAZE_HIGH, POINT_LOW, RAIL, WAYPOINT_HIGH, bot_transfer_run, copy_run

PAIR = ("--low", POINT_LOW, "--high", MAZE_HIGH)
QUICK = ("--episodes", 2, "--workers", 1)


@pytest.fixture
def compose(command):
    return lambda *arguments: command("compose", *QUICK, *arguments, "--json")


def seed_folder(folder, source, seeds):
    for seed in seeds:
        copy_run(source, folder / f"run_s{seed}", seed=seed)
    return folder


@pytest.fixture
def slider_runs(tmp_path):
    """A low level at full throttle towards its subgoal, under a high level that always asks for 4 east."""
    low = bot_transfer_run(
        tmp_path / "output/day/low",
        "Slider_Low",
        kernel=50 * np.eye(2),
        bias=[0, 0],
        env_args={"k": 5, "gear": 0.5},
    )
    high = bot_transfer_run(
        tmp_path / "output/day/high",
        "PointMass_High",
        kernel=np.zeros((4, 2)),
        bias=[50, 0],
        limit=4.0,
        env_args={"k": 2, "delta_max": 4, "gear": 9},
        env_wrapper_args={"policy": "day/low"},
    )
    return low, high


def test_demo_sweeps_three_bodies_against_both_tasks(compose):
    code, out, _ = compose("demo")
    cells = {(cell["low"], cell["task"]): cell for cell in out["cells"]}
    assert code == 0
    assert set(cells) == {
        (f"{body}-low", task) for body in ("point", "car", "ant") for task in ("maze", "waypoints")
    }
    point = cells["point-low", "maze"]
    assert [point[key] for key in ("high", "mean_return", "success_rate", "seeds")] == [
        "point-maze-high",
        1000,
        1,
        3,
    ]
    assert compose("demo")[1]["episodes_run"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(("body", "least"), [("point", 0.95), ("ant", 0.8)])
def test_the_point_masss_high_level_takes_each_body_through_the_maze(compose, body, least):
    out = compose("--low", f"demo/hierarchy/low/{body}-low_s0", "--high", MAZE_HIGH, "--episodes", 100)[1]
    assert out["cells"][0]["success_rate"] >= least


def test_bot_transfer_runs_need_their_body_and_then_score_as_worked_out_by_hand(compose, slider_runs):
    low, high = slider_runs
    stranger = bot_transfer_run(low.parent / "ant", "Ant_Low", kernel=np.eye(2), bias=[0, 0])
    assert "register_body('Ant'" in compose("--low", stranger, "--high", high)[2]

    code, out, _ = compose("--high", high, "--task", "finish", "--import", RAIL, "--diagnose")
    (cell,) = out["cells"]
    (pair,) = cell["pairs"]
    # The low level's gear moves it 0.5 a step, so 13 steps pay -1 and the 14th pays 10: a negative success.
    assert (code, cell["low"], cell["mean_return"], cell["success_rate"]) == (0, "Slider-low", -3, 1)
    assert find_rollout(pair["rollout"]).episode(0).signals["decision"].nonzero()[0].tolist() == [0, 5, 10]
    assert [setting["source"] for setting in pair["settings"][:2]] == ["the low level", "the high level"]
    assert (pair["tracking"]["error"], pair["culprit"]) == (1.5, "neither")


def test_a_normalised_level_is_not_run_without_its_statistics(compose, tmp_path):
    low = bot_transfer_run(tmp_path / "low", "Slider_Low", kernel=np.eye(2), bias=[0, 0], normalize=True)
    code, _, err = compose("--low", low, "--high", MAZE_HIGH, "--import", RAIL)
    assert code == 2 and "has no statistics" in err


def test_a_high_level_on_the_wrong_task_gets_the_blame(compose):
    out = compose("--low", POINT_LOW, "--high", WAYPOINT_HIGH, "--task", "Maze", "--diagnose")[1]
    (pair,) = out["cells"][0]["pairs"]
    assert pair["verdict"].startswith("The high level is holding it back")
    assert "trained on waypoints" in out["notes"][0]


def test_folders_pair_by_seed_or_all_against_all(compose, tmp_path):
    lows, highs = (
        seed_folder(tmp_path / "l", POINT_LOW, [10, 2]),
        seed_folder(tmp_path / "h", MAZE_HIGH, [2, 10]),
    )
    (highs / "run_s2").rename(highs / "run_s99")

    def seeds(*more):
        (cell,) = compose("--low", lows, "--high", highs, *more)[1]["cells"]
        return [(pair["low_seed"], pair["high_seed"]) for pair in cell["pairs"]]

    assert seeds() == [(2, 2), (10, 10)]
    assert seeds("--pair", "all") == [(2, 2), (2, 10), (10, 2), (10, 10)]


def test_seeds_that_do_not_match_up_are_named(compose, tmp_path):
    lows, highs = (
        seed_folder(tmp_path / "l", POINT_LOW, [0, 1]),
        seed_folder(tmp_path / "h", MAZE_HIGH, [0, 2]),
    )
    code, _, err = compose("--low", lows, "--high", highs)
    assert code == 2 and "has 0, 1" in err and "has 0, 2" in err


@pytest.mark.parametrize("damaged", ["best_model.zip", "level.json"])
def test_a_broken_run_spoils_only_its_own_cells(compose, tmp_path, damaged):
    broken = copy_run(POINT_LOW, tmp_path / "=broken")
    (broken / damaged).write_bytes((broken / damaged).read_bytes()[:40])
    code, out, err = compose("--low", broken, *PAIR, "--csv", tmp_path / "table.csv")
    assert code == 1 and damaged in err
    assert [cell["success_rate"] for cell in out["cells"]] == [None, 1]
    rows = list(csv.DictReader((tmp_path / "table.csv").open()))
    assert [row["mean_return"] for row in rows] == ["", "1000.0"] and rows[0]["low"][0] != "="


def test_a_partner_that_has_moved_is_fatal_only_where_it_is_needed(compose, tmp_path):
    high = copy_run(MAZE_HIGH, tmp_path / "high", partners={"low": "../gone"})
    code, _, err = compose("--high", high)
    assert code == 2 and str(tmp_path / "gone") in err
    code, out, _ = compose("--low", POINT_LOW, "--high", high)
    assert code == 0 and "no longer there" in out["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--low", MAZE_HIGH, "--high", POINT_LOW), "wrong way round"),
        ((*PAIR, "--k", 0), "k is 0"),
        ((*PAIR, "--episodes", -1), "episodes"),
        ((*PAIR, "--task", "maize"), "waypoints, maze"),
        ((*PAIR, "--video", "film.avi"), ".gif or .mp4"),
        (("--low", "demo/runs", "--high", MAZE_HIGH), "no low level"),
        (("demo", "--transfer", "worm"), "None of these runs"),
        ((), "compose demo"),
    ],
)
def test_bad_input_is_named(compose, arguments, cause):
    code, _, err = compose(*arguments)
    assert code == 2 and cause in err


def test_a_maze_drawn_in_a_file(compose, tmp_path):
    maze = tmp_path / "maze.txt"
    maze.write_text("S.G\r\n", encoding="utf-16")
    code, _, err = compose(*PAIR, "--maze", maze)
    assert code == 2 and "maze.txt" in err and "UTF-8" in err
    maze.write_text("S.G\r\n", encoding="utf-8-sig")
    out = compose("--low", POINT_LOW, "--high", WAYPOINT_HIGH, "--maze", maze)[1]
    assert find_rollout(out["cells"][0]["pairs"][0]["rollout"]).episode(0).poses[0, 2:4].tolist() == [16, 0]
    maze.write_text("S#G")
    code, _, err = compose(*PAIR, "--maze", maze)
    assert code == 2 and "maze.txt" in err and "no route" in err


def test_a_gif_loops_in_real_time_and_is_named_for_both_levels(compose, tmp_path):
    out = compose(*PAIR, "--episodes", 1, "--video", tmp_path)[1]
    (length,) = find_rollout(out["cells"][0]["pairs"][0]["rollout"]).lengths
    with Image.open(tmp_path / "point-low_s0__point-maze-high_s0__seed0.gif") as gif:
        milliseconds = sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif))
        assert gif.info["loop"] == 0
    # The last frame is held for a second.
    assert milliseconds == pytest.approx(50 * length + 1000, abs=100)


def test_several_pairs_share_one_mp4(compose, slider_runs, tmp_path):
    low, high = slider_runs
    other = bot_transfer_run(low.parent / "other", "Slider_Low", kernel=50 * np.eye(2), bias=[0, 0])
    compose(
        "--low",
        low,
        other,
        "--high",
        high,
        "--task",
        "finish",
        "--import",
        RAIL,
        "--video",
        tmp_path / "both.mp4",
    )
    frames = list(read_frames(tmp_path / "both.mp4"))
    assert (len(frames), video_fps(tmp_path / "both.mp4")) == (14 + 2, 2)
    assert frames[0].shape[1] > 2 * 480


def test_scores_survive_a_failed_film(compose, tmp_path):
    code, out, _ = compose(*PAIR, "--camera", "3d", "--video", tmp_path / "film.gif")
    assert (code, out["cells"][0]["success_rate"]) == (1, 1) and "MuJoCo" in out["output_errors"][0]


def test_transfer_compares_every_method_on_the_same_episodes(compose):
    code, out, _ = compose("demo", "--transfer", "car")
    assert code == 0
    assert [(cell["label"], cell["low"], cell["high"], cell["seeds"]) for cell in out["cells"]] == [
        ("Zero-shot", "car-low", "point-waypoints-high", 3),
        ("Discriminator imitation", "car-dsac", "point-waypoints-high", 3),
        ("KL fine-tuning", "car-low", "car-waypoints-kl", 3),
        ("Low-level fine-tuning", "car-waypoints-low-finetune", "point-waypoints-high", 3),
        ("High level from scratch", "car-low", "car-waypoints-high", 3),
        ("Flat policy from scratch", "none", "car-waypoints-flat", 3),
    ]
    starts = [find_rollout(cell["pairs"][0]["rollout"]).episode(1).poses[0] for cell in out["cells"]]
    assert all(np.array_equal(start, starts[0]) for start in starts)


def test_zero_shot_is_with_the_high_level_that_the_repairs_began_from(compose):
    first = compose("demo", "--transfer", "ant")[1]["cells"][0]
    assert (first["label"], first["high"], first["seeds"]) == ("Zero-shot", "point-waypoints-high", 1)


def test_train_gives_one_run_a_seed_that_composes(command, compose, tmp_path):
    tiny = ("--steps", 64, "--time-limit", 3, "--hyperparameters", '{"n_envs": 8, "learning_starts": 8}')
    arguments = (
        "train",
        "DSAC",
        "--env",
        "Car_Low",
        "--seed",
        1,
        *tiny,
        "--discrim-offline",
        "--out",
        tmp_path,
    )
    code, out, _ = command(*arguments, "--json")
    assert (code, [run["path"] for run in out["runs"]]) == (0, [str(tmp_path / "car-dsac_s1")])
    assert '"discrim_online": false' in (tmp_path / "car-dsac_s1/level.json").read_text()
    assert compose("--low", tmp_path, "--high", WAYPOINT_HIGH)[1]["cells"][0]["low"] == "car-dsac"
    code, _, error = command(*arguments, "--discrim-decay")
    assert code == 2 and "discrim_decay" in error


@pytest.mark.parametrize(
    ("path", "episode", "message"),
    [
        ("film.gif", -1, "seed is -1"),
        ("~no-such-user/film.avi", 0, r"/~no-such-user/film\.avi is not a film's name"),
    ],
)
def test_a_film_with_a_bad_seed_or_name_is_refused(path, episode, message, tmp_path, monkeypatch):
    sweep = rollscope.compose(POINT_LOW, MAZE_HIGH, episodes=2, workers=1)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=message):
        sweep.cells[0].pairs[0].save_film(path, episode)
