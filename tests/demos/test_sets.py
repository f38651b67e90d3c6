import re
from pathlib import Path

import numpy as np
import pytest

from rollscope import open_demos
from rollscope.demos.api import new_set_path, partner_of
from rollscope.demos.charts import distribution_figure
from rollscope.demos.results import DemoSet
from rollscope.errors import UsageError
from rollscope.formats.demonstrations.recording import GRID_ACTIONS, Demonstration, Demonstrations
from rollscope.media.video import read_frames


def grid_set(*rows):
    episodes = tuple(
        Demonstration(
            mission=mission,
            actions=np.array(actions),
            observations=np.ones((len(actions), 7, 7, 3), np.uint8),
            directions=np.zeros(len(actions), int),
            rewards=None,
        )
        for mission, actions in rows
    )
    contents = Demonstrations(episodes=episodes, action_count=7, rewards="absent")
    return DemoSet(Path("set.pkl"), contents, np.arange(len(rows)), GRID_ACTIONS)


DEMOS = grid_set(("red ball", [2, 2]), ("red box", [2, 2]), ("red ball", [2, 2]), ("ball, red", [0, 1, 1, 2]))


def test_counts_shares_and_duplicates():
    assert DEMOS.headline() == "4 demonstrations average 2.5 steps."
    assert DEMOS.duplicates == [2]
    assert list(DEMOS.action_shares.values()) == pytest.approx([0.1, 0.2, 0.7, 0, 0, 0, 0])
    (bars,) = distribution_figure({"a": DEMOS.lengths}, "Length").data
    assert (list(bars.x), list(bars.y), [data[1] for data in bars.customdata]) == (
        [2, 4],
        [0.75, 0.25],
        [0, 3],
    )


def test_filters_combine_and_keep_each_number():
    assert DEMOS.select(mission="BALL red", unique=True).numbers.tolist() == [0, 3]
    assert DEMOS.select(lengths=(2, 3), without=[0]).numbers.tolist() == [1, 2]
    with pytest.raises(UsageError, match=DEMOS.name):
        DEMOS.select(mission="key")


@pytest.mark.parametrize("place", [4, -1, 1.5])
def test_leaving_out_a_demonstration_that_is_not_there_is_refused(place):
    with pytest.raises(UsageError, match=f"{place}.*0 to 3"):
        DEMOS.select(without=[place])


def test_overlap_tells_a_copy_from_a_shared_start():
    shared = DEMOS.overlap(grid_set(("red box", [2, 2]), ("red ball", [1]), ("blue key", [2, 2])))
    assert (shared.identical, shared.same_start, shared.same_seed) == ([1], [0, 1, 2], [])


@pytest.mark.parametrize("name", ["babyai/BabyAI-GoToLocal-v0_agent.pkl", "drex/hopper/dataset.pkl"])
def test_published_sets_play(corpus, name):
    demos = open_demos(corpus / name)
    if demos.contents.kind == "vectors":
        whole = demos.episodes[0]
        short = Demonstration(
            observations=whole.observations[::60], actions=whole.actions[::60], rewards=None
        )
        demos = DemoSet(demos.path, Demonstrations(episodes=(short,), env=demos.contents.env), np.arange(1))
    track = demos.watch(0).tracks[0]
    frames = list(read_frames(track.film.future.result().path))
    assert len(frames) == track.steps + 1
    assert np.abs(frames[0].astype(int) - frames[-1]).mean() > 1


@pytest.mark.parametrize("name", ["../up", "/etc/x", "", ".hidden", "a\\b"])
def test_a_name_from_the_browser_stays_in_the_workspace(name):
    with pytest.raises(UsageError, match=re.escape(f"'{name}'")):
        new_set_path(name)


def test_the_bundled_set_keeps_its_returns_and_shares_nothing_with_its_validation_set():
    demos = open_demos("demo/demos/BabyAI-PutNextLocal-v0_agent.pkl")
    assert (demos.notes, demos.returns.min() > 0) == ([], True)
    other = open_demos(partner_of(demos.path))
    assert demos.overlap_sentence(other, demos.overlap(other)).endswith(
        "no demonstration, no start, no seed."
    )
