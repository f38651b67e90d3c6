import re
import runpy
import subprocess
import sys
from importlib.metadata import version

import matplotlib as mpl
import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from PIL import Image

import rollscope
from rollscope.errors import OverwriteError, UsageError
from rollscope.report.api import view_paragraph
from rollscope.seeds import views as seed_views
from rollscope.views.inline import InlinePlayer
from rollscope.views.theme import chart_text
from rollscope.views.view import View
from tests.report.small_views import STEPS, board_of, chart, clip, film_file, table, track

AGENT = "demo/runs/ppo/Pendulum-v1_1/Pendulum-v1.zip"


@pytest.fixture(scope="module")
def results():
    return rollscope.roll_out(AGENT, "random", episodes=4, seed=7, mode="sample", max_steps=30)


@pytest.fixture(autouse=True)
def no_browser(tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "none"))


def redrawn(saved):
    with mpl.rc_context():
        return runpy.run_path(saved.path.with_suffix(".redraw.py"))["figure"]


def words_in(pdf):
    return "".join(subprocess.check_output(["pdftotext", "-layout", pdf, "-"], text=True).split())


def test_the_figure_and_its_table_hold_the_results_own_numbers(results, tmp_path):
    saved = rollscope.save_figure(results.plot("policy"), tmp_path / "returns.pdf")
    points = pd.read_csv(tmp_path / "returns.points.csv")
    [panel] = redrawn(saved).axes
    drawn = [line.get_xdata().tolist() for line in panel.lines]
    for rollout, ends in zip(results, panel.collections[0].get_segments(), strict=True):
        own = points[points.y_label == rollout.name]
        [mean] = own[own.series == "Mean, 95%"].itertuples()
        assert own.x.tolist()[:4] == list(rollout.returns) and list(rollout.returns) in drawn
        assert mean.x == pytest.approx(np.mean(rollout.returns))
        assert [mean.x_low, mean.x_high] == pytest.approx([rollout.score.low, rollout.score.high])
        assert ends[:, 0].tolist() == [mean.x_low, mean.x_high]
    content = saved.path.read_bytes()
    assert re.search(rb"/MediaBox \[ 0 0 234 ", content), "3.25 inches"
    assert b"/FontFile2" in content and b"/Type3" not in content


def test_its_python_redraws_the_same_picture_anywhere_without_rollscope(results, tmp_path):
    saved = rollscope.save_figure(
        results.plot("policy"), tmp_path / "a" / "f.png", width="page", font="serif"
    )
    first = np.asarray(Image.open(saved.path))
    saved.path.unlink()
    moved = saved.path.parent.rename(tmp_path / "b")
    assert "rollscope" not in (moved / "f.redraw.py").read_text(encoding="utf-8")
    subprocess.run([sys.executable, moved / "f.redraw.py"], check=True, cwd=tmp_path)
    assert first.shape[1] == 6.75 * 400 and np.array_equal(first, Image.open(moved / "f.png"))


def test_a_users_text_stays_text(tmp_path):
    names = ['=a"); raise SystemExit #\n"""', r"_$\frac$ <b> 5%"]
    figure = go.Figure([go.Bar(x=["-x", "b"], y=[1, 2], name=chart_text(name)) for name in names])
    saved = rollscope.save_figure(figure, tmp_path / 'it"s.svg', width=8, height=2)
    again = redrawn(saved)
    assert [text.get_text() for text in again.legends[0].texts] == names
    assert [bar.get_center()[0] for bar in again.axes[0].patches] == pytest.approx([-0.2, 0.8, 0.2, 1.2])
    assert again.get_size_inches().tolist() == [8, 2]
    assert pd.read_csv(saved.files[1]).series[0].startswith("'=a")


def test_a_band_and_a_heat_map_keep_their_numbers_and_places(tmp_path):
    band = go.Scatter(x=[0, 1, 1, 0], y=[3, 5, 2, 1], fill="toself", mode="lines")
    points = pd.read_csv(rollscope.save_figure(go.Figure(band), tmp_path / "band.svg").files[1])
    assert points[["x", "y_low", "y_high"]].to_numpy().tolist() == [[0, 1, 3], [1, 2, 5]]
    cells = [[1, None, 3], [4, 5, 6]]
    saved = rollscope.save_figure(go.Figure(go.Heatmap(z=cells)), tmp_path / "map.svg")
    assert redrawn(saved).axes[0].collections[0].get_array().tolist() == cells


@pytest.mark.parametrize(
    ("drawn", "name", "options", "named"),
    [
        (go.Figure(go.Pie(values=[1])), "f.pdf", {}, "pie"),
        (go.Figure(go.Scatter(y=[1], stackgroup="a")), "f.pdf", {}, "scatter"),
        ("text", "f.pdf", {}, "str"),
        (go.Figure(), "f.jpg", {}, "f.jpg"),
        (go.Figure(), "f.pdf", {"width": "wide"}, "column"),
        (go.Figure(), "f.pdf", {"width": 0.1}, "1.5"),
        (InlinePlayer([track(None)]), "f.pdf", {}, "cannot draw"),
    ],
)
def test_what_cannot_be_drawn_in_full_is_refused(tmp_path, drawn, name, options, named):
    with pytest.raises(UsageError, match=named):
        rollscope.save_figure(drawn, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_a_users_file_beside_the_figure_is_kept(tmp_path):
    (own := tmp_path / "f.redraw.py").write_text("# edited")
    with pytest.raises(OverwriteError, match=own.name):
        rollscope.save_figure(chart().figure, tmp_path / "f.svg")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["# edited"]


def test_a_strip_shows_the_frames_of_the_chosen_steps(tmp_path):
    """Frame t of this film is grey, at 6t."""
    player = InlinePlayer([track(film_file(tmp_path))])
    saved = rollscope.save_figure(player, tmp_path / "strip.png", steps=[30, 0, 11])
    picture = np.asarray(Image.open(saved.path).convert("L"))
    middles = picture[len(picture) // 2, (np.array([1, 3, 5]) * picture.shape[1]) // 6]
    assert middles == pytest.approx([0, 66, 180], abs=3)
    with pytest.raises(UsageError, match=str(STEPS)):
        rollscope.save_figure(player, tmp_path / "late.png", steps=[STEPS + 1])


def test_the_command_writes_each_chart_and_film_of_a_board_though_one_fails(command, home, tmp_path):
    film = film_file(tmp_path)
    board_of(
        chart(notes=["Borrowed /lab/SECRET/stats.pkl."]),
        View(title="Returns", figure=go.Figure(go.Scatter(y=[1, 2])), table=table().table),
        View(title="Pair", clips=[clip(track(film), track(film, "rival"))]),
        View(title="Broken", clips=[clip(track(None))]),
        table(),
    )
    code, output, errors = command("figures", "--out", out := tmp_path / "out", "--steps", 0, 25, "--json")
    assert code == 1 and "Broken: " in errors and "cannot draw" in errors
    assert [one["path"] for one in output["figures"]] == [
        str(out / f"{name}.pdf") for name in ("returns", "returns_2", "pair")
    ]
    assert words_in(out / "pair.pdf") == "walkert=0t=25rivalt=0t=25"
    assert pd.read_csv(out / "returns_2.table.csv").Mean[0] == 1234.5
    protocol = (out / "returns.protocol.txt").read_text(encoding="utf-8")
    assert all(fact in protocol for fact in ("Walk-v0", "0 to 2", "stats.pkl")) and "SECRET" not in protocol
    code, _, errors = command("figures", "--out", out, "--only", "nothing")
    assert code == 2 and "'Pair'" in errors


def test_the_paragraph_says_what_was_run(results):
    said = rollscope.protocol_paragraph(results).splitlines()[0]
    versions = f"gymnasium {version('gymnasium')}", f"Rollscope {version('rollscope')}"
    facts = ("Pendulum-v1", "4 episodes", "seeds 7 to 10", "sampled", "30 steps", "95%", "Student's t")
    assert not [fact for fact in (*facts, *versions) if fact not in said] and "greedy" not in said
    with pytest.raises(UsageError, match="Rollouts"):
        rollscope.protocol_paragraph(results.plot())


@pytest.mark.parametrize(
    ("interval", "view", "named"),
    [
        ("t", "bars", "90% (Student's t"),
        ("t", "improvement", "90% (score intervals"),
        ("percentile", "bars", "90% (stratified percentile bootstrap"),
        ("stderr", "bars", "one standard error"),
    ],
)
def test_the_paragraph_names_the_interval_that_the_chart_shows(interval, view, named):
    rows = [
        (name, task, seed, seed + len(name)) for name in ("a", "bb") for task in "xy" for seed in range(3)
    ]
    frame = pd.DataFrame(rows, columns=["algorithm", "task", "seed", "score"])
    said = view_paragraph(seed_views.chart(rollscope.compare(frame, interval=interval, confidence=0.9), view))
    assert named in said and "3 training seeds" in said and "episodes" not in said
