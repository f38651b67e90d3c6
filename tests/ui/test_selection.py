"""A page answers about what was chosen, and about nothing else."""

import json
import shutil

import pytest

from rollscope.files import DEMO_FOLDER
from rollscope.library.api import add_demo, add_folder, remove_folder
from rollscope.ui import report
from tests.logged_runs import monitor
from tests.report.small_views import board_of, verdict
from tests.ui.shown import open_page, picker


def lead(page):
    assert not page.exception
    return next(one.proto.body for one in page.get("html") if "rollscope-headline" in one.proto.body)


@pytest.fixture
def folders(tmp_path, home):
    """In each, SAC's numbers are the higher."""
    for folder in ("returns", "costs"):
        for name, mean in (("ppo", 0), ("sac", 12345)):
            for seed in range(3):
                monitor(tmp_path / folder / name / f"seed{seed}", [0, mean + seed])
        add_folder(tmp_path / folder)
    return tmp_path


def test_lower_is_better_holds_for_the_runs_that_it_was_ticked_for(folders):
    page = open_page("seeds", lower_is_better="true").app
    assert "PPO beats SAC" in lead(page)
    assert "lower_is_better" not in [box.key for one in page.expander for box in one.toggle]
    page.toggle("pool").set_value(True).run()
    assert "PPO beats SAC" in lead(page) and any("In use: Pool" in one.value for one in page.sidebar.caption)
    page.multiselect("runs_from").set_value([str(folders / "returns")]).run()
    assert "SAC beats PPO" in lead(page) and not picker(page.toggle, "pool").value


def test_the_table_of_means_is_in_the_tasks_own_units(folders):
    rows = open_page("seeds", view="Table", normalise="min-max").views["means"].frame.set_index("algorithm")
    assert rows.loc["SAC", ["seeds", "mean", "sd", "min", "max"]].tolist() == [3, 12346, 1, 12345, 12347]
    # Student's t with two degrees of freedom.
    assert rows.loc["SAC", "mean_high"] == pytest.approx(12346 + 4.3027 / 3**0.5, abs=1e-3)
    bars = open_page("seeds", view="Bars", normalise="min-max").app.get("plotly_chart")[0]
    assert [bar["y"] for bar in json.loads(bars.proto.spec)["data"] if bar["type"] == "bar"] == [[1], [12346]]


def test_a_choice_names_its_data_and_does_not_outlive_them(folders):
    page = open_page("seeds").app
    page.toggle("lower_is_better").set_value(True).run()
    assert page.query_params["runs_from"] == str(folders / "costs")
    page = open_page("seeds", runs_from="gone", lower_is_better="true").app
    assert "SAC beats PPO" in lead(page)


def test_runs_of_one_name_are_told_apart(folders):
    names = open_page("library", **{"in": "All folders", "show": "Runs"}).app.dataframe[0].value["name"]
    assert names.is_unique and {"costs/ppo/seed0", "returns/ppo/seed0"} <= set(names)


def test_the_runs_table_keeps_every_whole_digit(folders):
    (table,) = open_page("seeds", view="Runs").app.dataframe
    form = json.loads(table.proto.columns)["Score"]["type_config"]["format"]
    assert (form.replace(",", "") % 12345).startswith("12345")


def test_the_librarys_search_stays_with_its_folder(folders):
    page = open_page("library", search="sac").app
    assert len(page.dataframe[0].value) == 3
    page.selectbox("in").select("returns").run()
    assert picker(page.text_input, "search").value == "" and len(page.dataframe[0].value) == 6


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("library", "in"),
        ("rollouts", "job"),
        ("rewards", "reward"),
        ("seeds", "runs_from"),
        ("demos", "set"),
        ("train", "training"),
        ("report", "board"),
    ],
)
def test_a_link_to_what_is_not_there_says_so(name, parameter, tmp_path):
    add_demo()
    add_folder(monitor(tmp_path / "ppo" / "seed0", [0, 1]).parent)
    try:
        assert ["**gone**" in one.value for one in open_page(name, **{parameter: "gone"}).app.toast] == [True]
    finally:
        remove_folder(tmp_path / "ppo" / "seed0")


def test_how_sure_is_about_the_chosen_reward_or_says_why_not(tmp_path):
    add_demo()
    for kind in ("trex", "dropout"):
        shutil.copy(DEMO_FOLDER / f"rewards/pendulum-{kind}.reward", tmp_path / f"my-{kind}.reward")
    add_folder(tmp_path)
    try:
        page = open_page("rewards", view="How sure?", reward="my-trex", transform="Sigmoid").app
        assert "my-trex is a single reward" in lead(page) and not page.get("plotly_chart")
        page.button(f"uncertain.{tmp_path / 'my-dropout.reward'}").click().run()
        assert "Under my-dropout (raw)" in lead(page) and page.multiselect("beside").value == []
    finally:
        remove_folder(tmp_path)


def test_no_download_is_on_offer_while_another_format_is_written(home, monkeypatch):
    board_of(verdict())
    page = open_page("report").app
    page.button("export").click().run()
    (html,) = page.get("download_button")
    assert "HTML" in html.proto.label
    # Stopped here, the run has drawn what a browser would show meanwhile.
    monkeypatch.setattr(report, "check_format", lambda *_, **__: report.st.stop())
    page.session_state["format"] = ".pptx"
    page.run()
    assert "PowerPoint" in page.get("progress")[0].proto.text and not page.get("download_button")
