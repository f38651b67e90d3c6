import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rollscope
from rollscope.files import DEMO_FOLDER
from rollscope.hierarchy import views as hierarchy
from rollscope.rewards import views as rewards
from rollscope.rewards.options import BoundOptions
from rollscope.rollouts import views as rollouts
from rollscope.rollouts.results import Rollouts
from rollscope.seeds import views as seeds
from rollscope.views.source import Code, call
from tests.logged_runs import monitor
from tests.ui.shown import content_of, pinned_content, run_snippet, without_films

RUN = "demo/runs/ppo/Pendulum-v1_1"
EARLY, FINAL = (f"{RUN}/{name}" for name in ("rl_model_8000_steps.zip", "Pendulum-v1.zip"))
TREX = "demo/rewards/pendulum-trex.reward"


@pytest.fixture(autouse=True)
def no_films():
    with without_films():
        yield


@pytest.fixture
def rerun(command):
    """Runs a view's Python, which must give the same again, and then its command, for its JSON."""

    def run(view):
        assert content_of(run_snippet(view.provenance.python)) == pinned_content(view)
        program, *words = view.provenance.command
        code, out, err = command(*words, "--json")
        assert (program, code) == ("rollscope", 0), err
        return out

    return run


def test_a_rollouts_protocol_and_command_hold_every_option(rerun, tmp_path):
    awkward = shutil.copy(DEMO_FOLDER.parent / FINAL, tmp_path / """it's "$(mine)".zip""")
    options = {"episodes": 2, "seed": 7, "mode": "sample", "epsilon": 0.25, "max_steps": 30}
    results = rollscope.roll_out("noop", awkward, env="Pendulum-v1", env_kwargs={"g": 3.5}, **options)
    chart = rollouts.returns_chart(results)
    out = rerun(chart)
    assert [(one["id"], one["returns"]) for one in out["rollouts"]] == [
        (one.id, one.returns) for one in results
    ]
    protocol = chart.provenance
    assert [file.sha256 for file in protocol.files] == [hashlib.sha256(awkward.read_bytes()).hexdigest()]
    assert protocol.env.startswith("Pendulum-v1 (gymnasium ")
    assert (protocol.seeds, protocol.episodes) == ("7 to 8", "2 for each policy")
    assert protocol.actions == "no-op, ε = 0.25; sampled, ε = 0.25"
    assert any("capped at 30 steps" in note for note in protocol.notes)


def test_a_whole_run_is_named_by_its_folder_and_a_part_by_its_files():
    run = rollscope.roll_out(RUN, "random")
    assert rollouts.verdict(run).provenance.command[2:5] == [RUN, "random", "--episodes"]
    assert rollouts.verdict(run[0] + run[2]).provenance.command[2:4] == [run[0].policy, run[2].policy]


def test_what_no_request_can_repeat_is_found_by_its_id(tmp_path):
    gone = shutil.copy(DEMO_FOLDER.parent / FINAL, tmp_path / "gone.zip")
    results = rollscope.roll_out(gone, lambda _: np.zeros(1), env="Pendulum-v1", episodes=2, max_steps=5)
    gone.unlink()
    for group in (results, Rollouts((results[0],))):
        for view in (
            rollouts.returns_chart(group),
            rollouts.episode_film([group[0]], 0),
            rollouts.policy_table(group),
        ):
            assert content_of(run_snippet(view.provenance.python)) == pinned_content(view)
            assert not view.provenance.command


def test_each_clip_plays_the_episode_of_its_dot():
    results = rollscope.roll_out(EARLY, FINAL, "random")
    chart = rollouts.returns_chart(results)
    dots = {
        tuple(data): x
        for trace in chart.figure.data
        if trace.customdata is not None
        for data, x in zip(trace.customdata, trace.x, strict=True)
    }
    assert len(chart.clips) == 9 and chart.clips[0].label == f"{results.best().name}, median"
    for clip in chart.clips:
        (track,) = clip.tracks()
        assert track.curves[0].values.sum() == pytest.approx(dots[tuple(clip.point)], rel=1e-5)


@pytest.mark.parametrize("mode", ["greedy", "sample"], ids=["by its flags", "by its ids"])
def test_an_audits_command_gives_its_correlation(rerun, mode):
    played = rollscope.roll_out(EARLY, FINAL, episodes=3, seed=4, mode=mode)
    audit = rollscope.audit_reward(TREX, played, transform="sigmoid", demonstrations=[played[0]])
    chart = rewards.agreement_chart(audit)
    out = rerun(chart)
    assert (EARLY in chart.provenance.command) == (mode == "greedy")
    assert pd.DataFrame(out["episodes"]).equals(audit.to_frame().drop(columns=["reward", "transform"]))
    assert chart.provenance.files[0].name == "pendulum-trex"


def test_bounds_from_count_files(rerun, tmp_path):
    brex = DEMO_FOLDER / "rewards/pendulum-brex.reward"
    files = rollscope.audit_reward(brex, EARLY, FINAL).export_counts(tmp_path)
    options = {"alpha": 0.2, "pooled": True, "relative": True}
    bounds = rollscope.bound_counts(brex, *files, **options)
    out = rerun(rewards.stored_bounds(bounds, brex, files, BoundOptions(**options), "table"))
    assert [row["var"] for row in out["policies"]] == bounds.to_frame()["var"].tolist()


def test_a_comparisons_command_keeps_its_options_and_brings_its_reference_table(rerun, tmp_path, monkeypatch):
    for name, mean in (("ppo", 0), ("sac", 100)):
        for seed in range(3):
            monitor(tmp_path / "runs" / name / f"seed{seed}", [mean * 2, mean + seed**2])
    options = {"aggregate": "max", "statistic": "median", "lower_is_better": True, "confidence": 0.8}
    comparison = rollscope.compare(tmp_path / "runs", reference={"Hopper-v4": (-10, 400)}, **options)
    chart = seeds.overview(comparison)[0]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reference.csv").write_text(chart.provenance.more["reference.csv"])
    out = rerun(chart)
    assert (out["verdict"], out["groups"]) == (chart.headline, comparison.groups)
    assert (chart.provenance.seeds, len(chart.provenance.files)) == ("3 training seeds for each", 6)


def test_a_sweeps_command_keeps_its_options_and_brings_its_maze(rerun, tmp_path, monkeypatch):
    levels = ("demo/hierarchy/low/point-low_s0", "demo/hierarchy/high/point-maze-high_s0")
    maze = {"layout": "G.\nS.", "sample_goals": True}
    sweep = rollscope.compose(*levels, task="maze", task_options=maze, k=7, pairing="all", episodes=2, seed=3)
    chart, film = hierarchy.overview(sweep)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "maze.txt").write_text(chart.provenance.more["maze.txt"])
    assert rerun(chart)["cells"][0]["pairs"][0]["rollout"] == sweep.cells[0].pairs[0].rollout
    assert [file.name for file in film.provenance.files] == ["point-low_s0", "point-maze-high_s0"]


VALUES = st.recursive(
    st.text() | st.floats(allow_nan=False) | st.integers() | st.booleans(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(st.text(), inner, max_size=2)
    ),
    max_leaves=6,
)


@given(VALUES, VALUES)
def test_any_value_comes_back_from_a_snippet_as_itself(first, second):
    nested = call("echo", Code(call("echo", first)), key=second)
    assert eval(nested, {"echo": lambda *given, **named: (given, named)}) == (
        (((first,), {}),),
        {"key": second},
    )
