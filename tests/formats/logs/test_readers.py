import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import PPO
from stable_baselines3.common.atari_wrappers import MaxAndSkipEnv
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import load_results

from rollscope import compare
from rollscope.errors import FormatError
from rollscope.formats.logs.readers.evaluations import read_evaluations
from rollscope.formats.logs.readers.monitor import read_monitors
from rollscope.formats.logs.readers.progress import read_progress
from rollscope.formats.logs.readers.recorder import read_recorder
from rollscope.formats.logs.readers.tensorboard import read_events
from rollscope.formats.logs.scores import logged_score
from tests.logged_runs import evaluations, monitor, write

EVENTS = Path(__file__).with_name("events")
SIMPLE = (EVENTS / "simple_values.bin").read_bytes()
RETURNS = {step: step / 8 - 100 for step in range(100, 2001, 100)}


def points(reading, name):
    series = reading.series[name]
    return list(zip(series.steps.tolist(), series.values.tolist(), strict=True))


def test_a_runs_monitors_merge_in_the_order_that_episodes_ended(tmp_path):
    paths = [monitor(tmp_path, [1, 3]), monitor(tmp_path, [2, 4], length=5, name="1.monitor.csv", start=0.5)]
    assert points(read_monitors(paths), "train_return") == [(10, 1), (15, 2), (25, 3), (30, 4)]


def test_published_monitors_read_as_stable_baselines_reads_them(corpus):
    folder = corpus / "zoo" / "ppo" / "LunarLander-v2_1"
    theirs = load_results(str(folder))
    ours = read_monitors(sorted(folder.glob("*.monitor.csv"))).series["train_return"]
    np.testing.assert_allclose(ours.values, theirs.r)
    np.testing.assert_array_equal(ours.steps, theirs.l.cumsum())


def test_atari_monitors_count_frames_and_are_put_on_agent_steps(corpus):
    paths = sorted((corpus / "zoo" / "ppo" / "BreakoutNoFrameskip-v4_1").glob("*.monitor.csv"))
    assert read_monitors(paths).series["train_return"].steps[-1] == pytest.approx(1e7, rel=0.02)


@pytest.mark.parametrize(
    ("tail", "returns", "skipped"),
    [
        pytest.param("3,1", [1, 2], 1, id="cut in a row"),
        pytest.param("\0" * 50 + "3,10,3\n", [1, 2, 3], 0, id="zeros from a crash"),
        pytest.param("3,13,10,3\n4,10,4\n", [1, 2, 4], 1, id="appended to a cut row"),
        pytest.param('#{"t_start": 9}\nr,l,t\n3,10,0.5\n', [1, 2, 3], 0, id="appended, with a new clock"),
        pytest.param("nan,10,3\n4,10,4\n", [1, 2, 4], 1, id="a return that is not a number"),
    ],
)
def test_a_damaged_monitor_keeps_its_good_rows(tmp_path, tail, returns, skipped):
    path = monitor(tmp_path, [1, 2])
    reading = read_monitors([write(path, path.read_text() + tail)])
    assert (reading.series["train_return"].values.tolist(), reading.skipped) == (returns, skipped)


@pytest.mark.parametrize(
    ("skip", "calls", "evidence"),
    [(2, 1, "progress"), (4, 1, "checkpoint"), (1, 2, "checkpoint"), (1, 2, "progress")],
)
def test_a_monitor_beneath_any_frame_skip_is_put_on_the_steps_that_the_trainer_counted(
    tmp_path, skip, calls, evidence
):
    skipping = {"wrapper_class": MaxAndSkipEnv, "wrapper_kwargs": {"skip": skip}}
    env = make_vec_env(
        "Pendulum-v1", monitor_dir=str(tmp_path), env_kwargs={"max_episode_steps": 20}, **skipping
    )
    model = PPO("MlpPolicy", env, n_steps=20, batch_size=20, n_epochs=1, policy_kwargs={"net_arch": []})
    if evidence == "progress":
        model.set_logger(configure(str(tmp_path), ["csv"]))
    for _ in range(calls):
        model.learn(60)
    if evidence == "checkpoint":
        model.save(tmp_path / "model")
    assert compare(tmp_path).analysis.runs[0].curve.steps[-1] == 60 * calls


@pytest.mark.parametrize("head", ["", "r,l,t\n", '# {"t_start": 0}\n'])
def test_a_monitor_needs_no_header_lines(tmp_path, head):
    path = write(tmp_path / "monitor.csv", f"{head}-1.5,10,0.1\n2,20,0.2\n")
    assert points(read_monitors([path]), "train_return") == [(10, -1.5), (30, 2)]


def test_one_unreadable_monitor_does_not_lose_the_others(tmp_path):
    reading = read_monitors([write(tmp_path / "1.monitor.csv", ""), monitor(tmp_path, [5])])
    assert points(reading, "train_return") == [(10, 5)]
    assert "1.monitor.csv is empty" in reading.notes[0]


def test_progress_as_stable_baselines_writes_it(tmp_path):
    logger = configure(str(tmp_path), ["csv"])
    for step, name, value in [
        (10, "rollout/ep_rew_mean", 1),
        (20, "eval/mean_reward", 7),
        (30, "rollout/ep_rew_mean", 2),
    ]:
        logger.record(name, value)
        logger.record("time/total_timesteps", step)
        logger.dump(step)
    logger.close()
    reading = read_progress([tmp_path / "progress.csv"])
    assert points(reading, "rollout/ep_rew_mean") == [(10, 1), (30, 2)]
    assert (points(reading, "eval/mean_reward"), reading.skipped) == ([(20, 7)], 0)


def test_a_resumed_job_supersedes_the_steps_that_it_repeats_and_a_cut_number_is_dropped(tmp_path):
    text = "misc/total_timesteps,eprewmean\n10,1\n20,2\n30,3\n20,12\n30,13\n40,1"
    reading = read_progress([write(tmp_path / "progress.csv", text)])
    assert (points(reading, "eprewmean"), reading.skipped) == ([(10, 1), (20, 12), (30, 13)], 3)


def test_evaluations_offer_only_what_they_hold(tmp_path):
    reading = read_evaluations([evaluations(tmp_path, [10, 20], [[[1], [3]], [[5], [9]]])])
    assert list(reading.series) == ["eval_return"]
    assert points(reading, "eval_return") == [(10, 2), (20, 7)]


def test_cut_or_pickled_evaluations_are_refused_by_name(tmp_path):
    path = evaluations(tmp_path, [10], [[1]])
    with pytest.raises(FormatError, match=r"evaluations\.npz"):
        read_evaluations([write(path, path.read_bytes()[:-30])])
    with pytest.raises(FormatError, match="allow_pickle"):
        read_evaluations([evaluations(tmp_path, [10], np.array([{}]))])


def test_the_logged_score_is_the_nearest_evaluation_or_else_training(tmp_path):
    assert logged_score(tmp_path, 5) is None
    monitor(tmp_path, range(30))
    found = logged_score(tmp_path, 250)
    assert (found.kind, found.step, found.returns.tolist()) == ("training", 250, list(range(5, 25)))
    evaluations(tmp_path, [100, 200], [[1, 2], [3, 4]])
    assert [logged_score(tmp_path, step).returns.tolist() for step in (120, None)] == [[1, 2], [3, 4]]


def test_an_evaluation_envs_monitor_is_not_logged_training(tmp_path):
    monitor(tmp_path, [100, 200], name="eval.monitor.csv")
    assert logged_score(tmp_path, None) is None
    monitor(tmp_path, [1, 2, 3])
    assert logged_score(tmp_path, None).returns.tolist() == [1, 2, 3]


def test_events_from_real_writers():
    simple = read_events([EVENTS / "simple_values.bin"])
    assert set(simple.series) == {"charts/episodic_return", "losses/value_loss"}
    assert (dict(points(simple, "charts/episodic_return")), simple.skipped) == (RETURNS, 0)
    assert simple.config == {"gamma": "0.9", "total_timesteps": "2000"}
    tensors = read_events([EVENTS / "tensor_values.bin"])
    assert points(tensors, "eval/mean_reward") == [(step, step / 8) for step in range(100, 501, 100)]


def test_cleanrls_closing_evaluation_is_the_mean_of_all_its_episodes():
    """From `dqn.py --total-timesteps 600 --learning-starts 300 --save-model`, which printed these returns."""
    series = read_events([EVENTS / "cleanrl_saved_model.bin"]).series["eval/episodic_return"]
    assert series.values.tolist() == [np.mean([53, 60, 68, 46, 53, 54, 136, 49, 74, 56])]
    assert 500 <= series.steps[0] < 600


def test_more_than_ten_thousand_events_are_all_read(tmp_path):
    # Joined files restart their steps so often that they are taken for parallel writers, and all kept.
    many = (EVENTS / "tensor_values.bin").read_bytes() * 2100
    assert len(read_events([write(tmp_path / "events", many)]).series["eval/mean_reward"].values) == 10_500


@given(st.integers(0, len(SIMPLE) - 1), st.integers(1, 255))
def test_a_flipped_byte_costs_at_most_one_record_and_never_changes_a_value(tmp_path_factory, position, mask):
    damaged = bytearray(SIMPLE)
    damaged[position] ^= mask
    reading = read_events([write(tmp_path_factory.mktemp("flip") / "events", bytes(damaged))])
    kept = dict(points(reading, "charts/episodic_return"))
    assert kept.items() <= RETURNS.items()
    assert len(kept) >= len(RETURNS) - 1
    assert len(kept) + reading.skipped >= len(RETURNS)


def test_events_cut_in_a_record_keep_the_rest_and_say_so(tmp_path):
    reading = read_events([write(tmp_path / "events", SIMPLE[:-70])])
    assert len(points(reading, "charts/episodic_return")) == 19
    assert reading.notes == ["events: skipped 1 cut or damaged record(s)."]


def test_recorder_padding_is_not_data(tmp_path):
    tape = {"episode": [1, 2, None, 3], "eval_return": [None, np.float32(4), 5.0, None], "note": ["a"] * 4}
    reading = read_recorder([write(tmp_path / "r.pkl", pickle.dumps(tape))])
    assert list(reading.series) == ["eval_return"]
    assert (points(reading, "eval_return"), reading.skipped) == ([(2, 4), (2, 5)], 0)


def test_multi_agent_entries_are_averaged_over_agents_and_episodes(tmp_path):
    tape = {
        "total_reward": [np.array([1.0, 3]), np.array([2.0, 6]), np.array([0.0, 0])],
        "eval_episodes": [100, 200],
        "eval_total_reward_exploit": [np.array([[0.0, 2], [4, 10]]), np.full((2, 2), 7.0)],
        "agent_colors": [np.ones(3), np.ones(3)],
    }
    reading = read_recorder([write(tmp_path / "r.pkl", pickle.dumps(tape))])
    assert points(reading, "total_reward") == [(1, 2), (2, 4), (3, 0)]
    assert points(reading, "eval_total_reward_exploit") == [(100, 4), (200, 7)]
    assert "agent_colors" not in reading.series


def test_torch_values_and_unknown_objects_do_not_lose_a_recorder(tmp_path):
    tape = {
        "episode": [1, 2, 3],
        "eval_return": [1.0, torch.tensor(2.5, requires_grad=True), torch.arange(6.0)[2::2]],
        "device": [torch.device("cpu")] * 3,
    }
    reading = read_recorder([write(tmp_path / "r.pkl", pickle.dumps(tape))])
    assert points(reading, "eval_return") == [(1, 1), (2, 2.5), (3, 3)]


def test_a_recorder_never_runs_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(FormatError, match="mkdir"):
        read_recorder([write(tmp_path / "r.pkl", pickle.dumps({"a": [MakesAFolder()]}))])
    assert not (tmp_path / "made").exists()
