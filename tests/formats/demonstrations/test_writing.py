import errno
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import blosc
import lmdb
import minari
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollscope.demos.results import with_pairs
from rollscope.errors import UsageError
from rollscope.formats.demonstrations import drex_pickles
from rollscope.formats.demonstrations.babyai_pickles import to_old_codes
from rollscope.formats.demonstrations.companion import companion_of
from rollscope.formats.demonstrations.reading import open_demonstrations
from rollscope.formats.demonstrations.recording import Demonstration, Demonstrations
from rollscope.formats.demonstrations.writing import TARGETS, choose_format, write_demonstrations
from rollscope.outputs import Output

SHAPES = {"grids": (7, 7, 3), "frames": (84, 84, 4), "vectors": (3,)}
CASES = [(form, kind) for form, target in TARGETS.items() for kind in SHAPES if kind in target.holds]


def write(demos, path, form):
    return write_demonstrations(demos, Output.at(path, overwrite=True), form)


def made_up(kind, lengths, seed=0, env=None):
    rng = np.random.default_rng(seed)
    episodes = []
    for index, steps in enumerate(lengths):
        seen = rng.integers(1, 255, (steps + 1, *SHAPES[kind]), dtype=np.uint8)
        grid = {"mission": f"gö to {index}", "directions": rng.integers(4, size=steps)}
        episode = Demonstration(
            seed=2**62 + index,
            observations=seen / 7 if kind == "vectors" else seen,
            actions=rng.integers(7, size=steps),
            rewards=rng.integers(-1, 2, steps).astype(float),
            noise=index / 8,
            terminated=True,
            **(grid if kind == "grids" else {}),
        )
        episodes.append(episode)
    return Demonstrations(episodes=tuple(episodes), timing="both", action_count=7, env=env)


@pytest.mark.parametrize(("form", "kind"), [case for case in CASES if case[0] != "lmdb-pairs"])
@settings(max_examples=4)
@given(lengths=st.lists(st.integers(1, 7), min_size=1, max_size=3), seed=st.integers(0, 99))
def test_every_format_gives_back_what_it_can_hold(form, kind, lengths, seed):
    demos = made_up(kind, lengths, seed)
    rows = {"before": slice(-1), "after": slice(1, None), "both": slice(None)}[TARGETS[form].timing]
    with tempfile.TemporaryDirectory() as folder:
        write(demos, path := Path(folder, f"set{TARGETS[form].suffix}"), form)
        found = open_demonstrations(path)
        assert (found.format, found.problems, found.has_actions) == (form, (), form != "npy")
        for ours, read in zip(demos.episodes, found.episodes, strict=True):
            seen = np.asarray(read.observations)[1 if found.timing == "after" else 0 :]
            assert np.array_equal(seen, ours.observations[rows])
            assert form == "npy" or np.array_equal(read.actions, ours.actions)
            assert form in ("npy", "babyai") or np.array_equal(read.rewards, ours.rewards)
            assert np.array_equal(read.directions, ours.directions)
            for fact in ("seed", "mission", "noise", "true_return"):
                assert getattr(read, fact) == getattr(ours, fact)


def test_a_babyai_file_unpacks_with_plain_pickle_and_blosc(corpus, tmp_path):
    demos = open_demonstrations(corpus / "babyai/BabyAI-GoToLocal-v0_agent.pkl")
    assert write(demos, tmp_path / "copy.pkl", "babyai") == []
    entries = pickle.loads((tmp_path / "copy.pkl").read_bytes())
    assert type(entries) is list
    for (mission, images, directions, actions), ours in zip(entries, demos.episodes, strict=True):
        assert (mission, directions, actions) == (ours.mission, [*ours.directions], [*ours.actions])
        assert np.array_equal(blosc.unpack_array(images), to_old_codes(ours.observations))
    # One episode may be too few to tell the codes by.
    for index in range(8):
        write(demos.take([index]), tmp_path / "one.pkl", "babyai")
        (read,) = open_demonstrations(tmp_path / "one.pkl").episodes
        assert np.array_equal(read.observations, demos.episodes[index].observations)


def test_the_hopper_set_goes_through_minari_and_back(corpus, tmp_path, monkeypatch):
    original = corpus / "drex/hopper/dataset.pkl"
    losses = write(open_demonstrations(original), tmp_path / "hopper-v0", "minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    assert minari.load_dataset("hopper-v0").total_steps == 295 + 337 + 299 + 393
    assert "stands in" in losses[0]
    write(open_demonstrations(tmp_path / "hopper-v0"), tmp_path / "dataset.pkl", "drex")
    before, after = (pickle.loads(path.read_bytes()) for path in (original, tmp_path / "dataset.pkl"))
    for theirs, ours in zip(before, after, strict=True):
        assert all(np.array_equal(a, b) and a.dtype == b.dtype for a, b in zip(theirs, ours, strict=True))


def test_masking_and_clipping_are_reported_and_tracked(tmp_path):
    demos = made_up("frames", [5], env="BreakoutNoFrameskip-v4")
    demos = replace(demos, episodes=(replace(demos.episodes[0], rewards=np.array([0, 4, 0, 7, -2.0])),))
    said = write(demos, tmp_path / "a.lmdb", "lmdb")
    with lmdb.open(str(tmp_path / "a.lmdb"), readonly=True) as env, env.begin() as transaction:
        assert pickle.loads(transaction.get(b"__keys__")) == [b"breakout_00000_0"]
        value = pickle.loads(transaction.get(b"breakout_00000_0"))
    assert (value["return"], value["length"], value["actions"].shape) == (9, 5, (5, 1))
    assert (value["states"][:, :10].any(), value["states"][:, 10:].all()) == (False, True)
    said += write(open_demonstrations(tmp_path / "a.lmdb"), tmp_path / "b.pkl", "atari-irl")
    said += write(open_demonstrations(tmp_path / "b.pkl"), tmp_path / "c", "minari")
    found = open_demonstrations(tmp_path / "c")
    assert (found.masked, found.rewards, found.episodes[0].true_return) == (True, "clipped", 1)
    assert pickle.loads((tmp_path / "b.pkl").read_bytes())[0]["actions"].shape == (5, 7)
    for words in ("were zeroed", "clipped to their sign", "stay masked", "stay clipped", "first observation"):
        assert words in " ".join(said)


def test_absent_rewards_stay_absent_without_the_companion(tmp_path):
    demos = made_up("vectors", [3])
    demos = replace(demos, episodes=(replace(demos.episodes[0], rewards=None),), rewards="absent")
    assert "NaN" in write(demos, tmp_path / "a.pkl", "drex")[-1]
    companion_of(tmp_path / "a.pkl").unlink()
    assert open_demonstrations(tmp_path / "a.pkl").rewards == "absent"


def test_a_companion_of_other_episodes_is_ignored(tmp_path):
    write(made_up("vectors", [3], seed=1), tmp_path / "a.pkl", "drex")
    write(made_up("vectors", [3], seed=2), tmp_path / "b.pkl", "drex")
    (tmp_path / "b.pkl").replace(tmp_path / "a.pkl")
    found = open_demonstrations(tmp_path / "a.pkl")
    assert (found.episodes[0].seed, "was ignored" in found.notes[0]) == (None, True)


def test_drawn_pairs_prefer_the_higher_return_and_survive_a_pair_set(tmp_path):
    demos = with_pairs(made_up("frames", [60, 70, 9], seed=1), 20, 5, np.random.default_rng(0))
    write(demos, tmp_path / "pairs.lmdb", "lmdb-pairs")
    found = open_demonstrations(tmp_path / "pairs.lmdb")
    assert (found.pairs, len(found.pairs)) == (demos.pairs, 25)
    for index, (*sides, label) in enumerate(found.pairs):
        better, worse = sides[label], sides[1 - label]
        assert found.episodes[better.episode].true_return > found.episodes[worse.episode].true_return
        assert index < 5 or better.steps.start >= worse.steps.start


def test_a_full_disk_leaves_the_old_file_as_it_was(tmp_path, monkeypatch):
    def fill_up(entries, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "dataset.pkl").write_bytes(b"old")
    monkeypatch.setattr(drex_pickles, "dump_list", fill_up)
    with pytest.raises(UsageError, match=r"dataset\.pkl.*No space"):
        write(made_up("vectors", [3]), path, "drex")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])


def test_boolean_observations_go_through_minari_and_back(tmp_path):
    demos = made_up("vectors", [3])
    seen = demos.episodes[0].observations > 18
    demos = replace(demos, episodes=(replace(demos.episodes[0], observations=seen),))
    write(demos, tmp_path / "switches-v0", "minari")
    (read,) = open_demonstrations(tmp_path / "switches-v0").episodes
    assert np.array_equal(read.observations, seen)


def test_what_cannot_be_held_or_replaced_is_refused(tmp_path):
    with pytest.raises(UsageError, match="babyai or minari"):
        choose_format(Path("a.lmdb"), "grids", asked=None, ladder=False)
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UsageError, match="folder"):
        write(made_up("vectors", [3]), tmp_path, "minari")
