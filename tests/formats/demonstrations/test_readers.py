import os
import pickle

import numpy as np
import pytest

from rollscope.errors import FormatError
from rollscope.formats.demonstrations import read_demonstrations
from rollscope.rewards.experience import Transitions, stream_transitions


def triple(steps):
    return [np.ones((steps, 3)), np.zeros((steps, 2)), np.arange(steps, dtype=float)]


def read_pickled(folder, content):
    (folder / "dataset.pkl").write_bytes(pickle.dumps(content))
    return read_demonstrations(folder / "dataset.pkl")


def test_the_published_hopper_set_matches_plain_pickle(corpus):
    path = corpus / "drex/hopper/dataset.pkl"
    (found,) = read_demonstrations(path)
    expected = pickle.loads(path.read_bytes())
    assert [one.true_return for one in found.episodes] == pytest.approx(
        [np.sum(entry[2]) for entry in expected]
    )
    assert np.array_equal(found.episodes[0].observations, expected[0][0])


def test_one_bad_episode_is_left_out_with_a_note(tmp_path):
    (found,) = read_pickled(tmp_path, [triple(4), [*triple(4)[:2], np.zeros(3)], triple(3)])
    assert [one.true_return for one in found.episodes] == [6, 3]
    assert "Episode 1" in found.notes[0]


def test_prebuilt_files_keep_their_noise_levels(tmp_path):
    found = read_pickled(tmp_path, [(0.0, [triple(2), triple(2)]), (0.5, [triple(3)])])
    assert [(one.noise, len(one.episodes)) for one in found] == [(0.0, 2), (0.5, 1)]


@pytest.mark.parametrize("content", [[], {"a": 1}, [["x", "y", "z"]], [3], [os.getcwd]])
def test_other_pickles_are_refused(tmp_path, content):
    with pytest.raises(FormatError, match=r"dataset\.pkl"):
        read_pickled(tmp_path, content)


@pytest.mark.parametrize("scaled", [False, True])
def test_each_frame_of_a_stack_is_the_next_state_of_one_step(tmp_path, scaled):
    frames = np.broadcast_to(np.arange(130, dtype=np.uint8)[:, None, None, None, None], (130, 1, 84, 84, 4))
    np.save(tmp_path / "demo.npy", np.float32(frames / 255) if scaled else frames)
    (episode,) = read_demonstrations(tmp_path / "demo.npy")[0].episodes
    steps = Transitions.join(list(stream_transitions(episode, None)))
    assert np.array_equal(steps.next_states, frames[:, 0])
    assert episode.true_return is None


@pytest.mark.parametrize("array", [np.zeros((3, 4)), np.zeros((0, 84, 84, 4)), np.array([{}], dtype=object)])
def test_other_arrays_are_refused(tmp_path, array):
    np.save(tmp_path / "demo.npy", array)
    with pytest.raises(FormatError, match=r"demo\.npy"):
        read_demonstrations(tmp_path / "demo.npy")
