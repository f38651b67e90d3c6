"""Files are built here as their own projects write them, with plain pickle, blosc and lmdb."""

import json
import os
import pickle
import pickletools

import blosc
import cv2
import lmdb
import numpy as np
import pytest
from minigrid.core.constants import IDX_TO_OBJECT
from PIL import Image

from rollscope.errors import FormatError
from rollscope.formats.demonstrations.babyai_pickles import to_current_codes, to_old_codes
from rollscope.formats.demonstrations.lazy_arrays import LazyArray
from rollscope.formats.demonstrations.reading import open_demonstrations
from rollscope.formats.scan import scan_paths
from rollscope.learning.episode_sets import Transitions, stream_transitions


def triple(steps):
    return [np.ones((steps, 3)), np.zeros((steps, 2)), np.arange(steps, dtype=float)]


def babyai(steps=3, **changes):
    images = blosc.pack_array(np.ones((steps, 7, 7, 3), np.uint8))
    parts = {"mission": "go", "images": images, "directions": [0] * steps, "actions": [2] * steps}
    return tuple((parts | changes).values())


def frames(steps):
    return np.broadcast_to(np.arange(steps, dtype=np.uint8)[:, None, None, None], (steps, 84, 84, 4)).copy()


def read_pickled(folder, content, name="dataset.pkl", protocol=None):
    (folder / name).write_bytes(pickle.dumps(content, protocol))
    return open_demonstrations(folder / name)


def store(path, values):
    path.parent.mkdir(exist_ok=True)
    with lmdb.open(str(path), map_size=10**8) as env, env.begin(write=True) as transaction:
        for key, value in values.items():
            transaction.put(key, pickle.dumps(value, 3))
    return path


def stored_episode(steps):
    return {"states": frames(steps), "actions": np.ones((steps, 1), int), "rewards": np.ones(steps)}


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_the_published_hopper_set_matches_plain_pickle(corpus):
    path = corpus / "drex/hopper/dataset.pkl"
    found, expected = open_demonstrations(path), pickle.loads(path.read_bytes())
    assert [one.true_return for one in found.episodes] == pytest.approx([np.sum(e[2]) for e in expected])
    assert np.array_equal(found.episodes[0].observations, expected[0][0])
    assert (found.env, found.timing) == ("Hopper-v4", "before")


def test_the_published_babyai_set_opens_without_its_enum(corpus):
    path = corpus / "babyai/BabyAI-GoToLocal-v0_agent.pkl"
    found = open_demonstrations(path)
    first = found.episodes[0]
    packed = next(value for _, value, _ in pickletools.genops(path.read_bytes()) if isinstance(value, bytes))
    assert (len(found.episodes), found.env, found.rewards) == (1000, "BabyAI-GoToLocal-v0", "absent")
    assert (first.mission, first.directions.tolist()) == ("go to the red box", [2, 3, 0, 0, 0, 1])
    assert first.actions.tolist() == [1, 1, 2, 2, 1, 2]
    assert np.array_equal(to_old_codes(first.observations), blosc.unpack_array(packed))
    # The file has early MiniGrid's codes. Read into today's, a last step forward faces what was asked for.
    faced = {
        (one.mission.split()[-1], IDX_TO_OBJECT[one.observations[-1, 3, 4, 0]])
        for one in found.episodes
        if one.actions[-1] == 2
    }
    assert faced == {("key", "key"), ("ball", "ball"), ("box", "box")}


def test_early_door_codes_become_states():
    old = np.uint8([[4, 1, 1], [4, 1, 0], [5, 2, 0], [6, 2, 0], [2, 5, 0]])
    assert to_current_codes(old).tolist() == [[4, 1, 0], [4, 1, 1], [4, 2, 2], [5, 2, 0], [2, 5, 0]]
    assert np.array_equal(to_old_codes(to_current_codes(old)), old)


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        (triple(4), [*triple(4)[:2], np.zeros(3)], "3 rewards"),
        (triple(4), [np.full((4, 3), np.inf), *triple(4)[1:]], "not finite"),
        (babyai(), babyai(actions=[2, 2]), "3 images, 3 directions and 2 actions"),
        (babyai(), babyai(actions=[2, 7, 2]), "outside 0 to 6"),
        (babyai(), babyai(images=babyai()[1][:-5]), "cut short"),
        (babyai(), babyai(images=blosc.compress(bytes(10**7))), "far more than"),
        (babyai(), None, "is not (mission"),
    ],
)
def test_one_bad_episode_is_named_and_left_out(tmp_path, good, bad, cause):
    found = read_pickled(tmp_path, [good, bad, good])
    assert len(found.episodes) == 2
    assert "Episode 1" in found.problems[0]
    assert cause in found.problems[0]


def test_no_pickle_runs_code_not_even_a_nested_one(tmp_path):
    trap = MakesFolder(tmp_path / "ran")
    nested = read_pickled(tmp_path, [babyai(), babyai(images=blosc.compress(pickle.dumps(trap), 1))])
    in_store = open_demonstrations(store(tmp_path / "a.lmdb", {b"a": stored_episode(1), b"b": trap}))
    assert "never runs code" in nested.problems[0]
    assert "never runs code" in in_store.problems[1]
    for name in ("dataset.pkl", "clone.log"):
        with pytest.raises(FormatError, match="never runs code"):
            read_pickled(tmp_path, [trap], name)
    assert not (tmp_path / "ran").exists()


def test_getattr_reaches_nothing_but_the_actions(tmp_path):
    (tmp_path / "a.pkl").write_bytes(b"cbuiltins\ngetattr\n(cbuiltins\ndict\nV__class__\ntR.")
    with pytest.raises(FormatError, match="getattr"):
        open_demonstrations(tmp_path / "a.pkl")


def test_prebuilt_files_keep_their_noise_levels(tmp_path):
    found = read_pickled(tmp_path, [(0.0, [triple(2), triple(2)]), (0.5, [triple(3)])])
    assert [(one.episodes[0].noise, len(one.episodes)) for one in found.by_noise()] == [(0.0, 2), (0.5, 1)]


@pytest.mark.parametrize("content", [[], {"a": 1}, [["x", "y", "z"]], [3], [(0.5, [])]])
def test_other_pickles_are_refused(tmp_path, content):
    with pytest.raises(FormatError, match=r"dataset\.pkl"):
        read_pickled(tmp_path, content)


@pytest.mark.parametrize("kept", [0, 0.3, 0.999])
def test_a_cut_off_file_is_named(tmp_path, kept):
    data = pickle.dumps([{"observations": frames(6), "actions": np.ones(6, int), "rewards": np.ones(6)}])
    (tmp_path / "trajectories.pkl").write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(FormatError, match=r"trajectories\.pkl is cut short"):
        open_demonstrations(tmp_path / "trajectories.pkl")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("actions", [np.eye(4)[[3, 0, 1, 1, 2]], np.array([[3], [0], [1], [1], [2]])])
def test_atari_irl_frames_stay_on_disk_and_actions_become_integers(tmp_path, protocol, actions):
    entry = {"observations": frames(5), "actions": actions, "rewards": np.ones(5)}
    found = read_pickled(tmp_path, [entry, dict(entry)], "trajectories.pkl", protocol)
    episode = found.episodes[1]
    assert (found.rewards, found.masked, episode.actions.tolist()) == ("clipped", False, [3, 0, 1, 1, 2])
    assert isinstance(episode.observations, LazyArray) == (protocol > 2)
    assert np.array_equal(episode.observations[np.array([4, 1, 2])], frames(5)[[4, 1, 2]])


def test_a_store_and_its_pairs_open_and_are_only_read(tmp_path):
    episodes = {b"pong_00050_0": stored_episode(6), b"pong_00100_0": stored_episode(9)}
    path = store(tmp_path / "demos/pong.lmdb", {**episodes, b"__keys__": [*episodes, b"pong_00150_0"]})
    (path / "lock.mdb").unlink()
    sides = ((b"pong_00100_0", slice(1, 5, 2)), (b"pong_00050_0", slice(0, 4, 2)))
    pairs = {b"t_0": {"trajectories": sides, "label": 0}, b"t_1": {"trajectories": sides, "label": 2}}
    about = {b"__demo_path__": "demos/pong.lmdb", b"__keys__": list(pairs)}
    found = open_demonstrations(store(tmp_path / "datasets/pong_2_0.lmdb", pairs | about))
    assert (found.env, found.masked, found.timing) == ("PongNoFrameskip-v4", True, "after")
    assert found.pairs == (((1, slice(1, 5, 2)), (0, slice(0, 4, 2)), 0),)
    assert ["pong_00150_0" in found.problems[0], "t_1" in found.problems[1]] == [True, True]
    sent_to_a_worker = pickle.loads(pickle.dumps(found.episodes[1]))
    assert np.array_equal(
        Transitions.join(list(stream_transitions(sent_to_a_worker, None))).next_states, frames(9)
    )
    assert [file.name for file in path.iterdir()] == ["data.mdb"]


def test_a_store_without_a_key_list_keeps_its_episodes_and_a_cut_one_is_refused(tmp_path):
    path = store(tmp_path / "pong.lmdb", {b"pong_1_0": stored_episode(6)})
    found = open_demonstrations(path)
    assert (found.episodes[0].true_return, "no readable key list" in found.problems[0]) == (6, True)
    os.truncate(path / "data.mdb", 40_000)
    with pytest.raises(FormatError, match=r"pong\.lmdb"):
        open_demonstrations(path)


@pytest.mark.parametrize("scaled", [False, True])
def test_each_frame_of_a_stack_is_the_next_state_of_one_step(tmp_path, scaled):
    np.save(tmp_path / "demo.npy", np.float32(frames(130)[:, None] / 255) if scaled else frames(130)[:, None])
    (episode,) = open_demonstrations(tmp_path / "demo.npy").episodes
    steps = Transitions.join(list(stream_transitions(episode, None)))
    assert np.array_equal(steps.next_states, frames(130))
    assert episode.true_return is None


@pytest.mark.parametrize("array", [np.zeros((3, 4)), np.zeros((0, 84, 84, 4)), np.array([{}], dtype=object)])
def test_other_arrays_are_refused(tmp_path, array):
    np.save(tmp_path / "demo.npy", array)
    with pytest.raises(FormatError, match=r"demo\.npy"):
        open_demonstrations(tmp_path / "demo.npy")


def test_an_evaluation_log_gives_lengths_and_returns(tmp_path):
    found = read_pickled(tmp_path, [[120, 0, 80], [np.float64(3), 1.0, -2.0]], "clone.log")
    assert [(one.length, one.true_return) for one in found.episodes] == [(120, 3), (80, -2)]
    assert (found.kind, len(found.problems)) == ("none", 1)
    with pytest.raises(FormatError, match=r"2 lengths.*1 returns"):
        read_pickled(tmp_path, [[1, 2], [3.0]], "clone.log")


def human_game(root, game, number, score, *, finished=True, screens=True, count=22):
    rows = [
        f"{f},0, {score * f // (count - 1)}, {finished and f == count - 1}, {f % 18}" for f in range(count)
    ]
    (folder := root / "trajectories" / game).mkdir(parents=True, exist_ok=True)
    (folder / f"{number}.txt").write_text(
        "\n".join(["db traj id : 1", "frame,reward,score,terminal,action", *rows])
    )
    (pictures := root / "screens" / game / str(number)).mkdir(parents=True)
    for frame in range(count if screens else 0):
        Image.new("RGB", (16, 21), (10 * frame, 250 - 10 * frame, 0)).save(pictures / f"{frame}.png")
    return folder


def test_human_games_are_selected_by_score_and_missing_screens_are_named(tmp_path):
    for number, score in enumerate([70, 10, 10, 20, 30, 40, 50, 60, 80]):
        human_game(tmp_path, "qbert", number, score, screens=score in (10, 70))
    found = open_demonstrations(human_game(tmp_path, "qbert", 9, 5, finished=False, screens=False))
    assert [(one.name, one.true_return) for one in found.episodes] == [("1", 10), ("0", 70)]
    assert "Episode 5" in found.problems[0]
    assert "screens are missing" in found.problems[0]


def test_human_frames_are_pooled_stacked_and_masked(tmp_path):
    (episode,) = open_demonstrations(human_game(tmp_path, "revenge", 1, 42, finished=False)).episodes
    stacks = np.asarray(episode.observations)[1:]
    pooled = np.uint8([[(10 * (4 * k + 3), 250 - 10 * (4 * k + 2), 0) for k in range(5)]])
    grey = cv2.cvtColor(pooled, cv2.COLOR_RGB2GRAY)[0].tolist()
    assert stacks[:, 10, 0].tolist() == [grey[:4], grey[1:]]
    assert not stacks[:, :10].any()
    assert (episode.actions.tolist(), episode.rewards.tolist()) == ([12, 16], [30, 12])


def test_a_minari_file_cannot_have_its_env_made(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/main_data.hdf5").touch()
    spec = {"id": "A-v0", "entry_point": "os:mkdir", "kwargs": {"path": str(tmp_path / "ran")}}
    metadata = {"total_episodes": 1, "data_format": "hdf5", "env_spec": json.dumps(spec)}
    (tmp_path / "data/metadata.json").write_text(json.dumps(metadata))
    with pytest.raises(FormatError, match="spaces"):
        open_demonstrations(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_scan_lists_sets_by_their_opening_and_passes_other_files_by(tmp_path):
    others = {"other.pkl": ["a", "b"], "mine.pkl": [babyai()], "clone.log": [[5, 6], [1.0, 2.0]]}
    for name, content in others.items():
        (tmp_path / name).write_bytes(pickle.dumps(content))
    (tmp_path / "train.log").write_text("step 1\n")
    store(tmp_path / "pong.lmdb", {})
    found = {os.path.basename(item.path): item.format for item in scan_paths([tmp_path])}  # noqa: PTH119
    assert found == {"mine.pkl": "babyai", "clone.log": "log", "pong.lmdb": "lmdb"}
