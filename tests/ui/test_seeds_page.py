import shutil

import pytest
from streamlit.testing.v1 import AppTest

from rollscope import compare
from rollscope.files import APP_FOLDER, DEMO_FOLDER
from rollscope.ui.seeds import views
from rollscope.workspace.home import open_workspace
from tests.logged_runs import monitor, scores_of, write

VIEWS = ("Curves", "Bars", "Across tasks", "Head to head", "Runs", "Hyperparameters")


def open_page(folder=None, **query):
    if folder is not None:
        open_workspace().catalog.add_folder(folder)
    page = AppTest.from_file(APP_FOLDER / "pages" / "seeds.py", default_timeout=60)
    page.query_params.update(query)
    return run(page)


def run(page):
    page.run()
    assert not page.exception
    return page


def lead(page):
    return page.get("html")[0].proto.body


@pytest.fixture
def runs(tmp_path, home):
    for name, mean in (("ppo", 0), ("sac", 100)):
        for seed in range(3):
            monitor(tmp_path / "runs" / name / f"seed{seed}", [0, mean + seed])
    return tmp_path / "runs"


def test_every_view_draws_under_the_verdict(runs):
    page = open_page(runs)
    charts = {}
    for view in VIEWS:
        page.query_params["view"] = view
        charts[view] = len(run(page).get("plotly_chart"))
        assert "SAC beats PPO on Hopper-v4." in lead(page)
    assert list(charts.values()) == [2, 1, 3, 2, 0, 0]


def test_a_new_run_and_a_changed_option_show_at_the_next_redraw(runs):
    page = open_page(runs)
    for seed in range(3):
        monitor(runs / "td3" / f"seed{seed}", [0, 200 + seed])
    assert "TD3 beats PPO and SAC" in lead(run(page))
    page.selectbox("aggregate").select("min")
    assert "cannot tell" in lead(run(page))


def test_the_page_scales_as_compare_does(runs, monkeypatch):
    shown = []
    monkeypatch.setattr("rollscope.ui.seeds.views.show_views", shown.append)
    open_page(runs)
    assert shown[0].groups == compare(runs).groups and shown[0].groups[1]["estimate"] == 101


def test_unequal_budgets_are_cut_back_unless_whole_runs_are_asked_for(runs):
    for seed in range(3):
        monitor(runs / "ppo" / f"seed{seed}", [0, seed, 100 + seed, 500 + seed])
    page = open_page(runs)
    assert "SAC beats PPO" in lead(page)
    page.toggle("whole_runs").set_value(True)
    assert "PPO beats SAC" in lead(run(page))


def test_a_reference_table_sets_the_scale(runs, monkeypatch):
    shown = []
    monkeypatch.setattr("rollscope.ui.seeds.views.show_views", shown.append)
    table = write(runs.parent / "reference.csv", "task,low,high\nHopper-v4,1,201\n")
    open_page(runs, normalise="Reference scores", reference=str(table))
    assert [group["estimate"] for group in shown[0].groups] == [0, 0.5]


def test_a_single_run_is_offered_in_the_singular(tmp_path, home):
    run = monitor(tmp_path / "ppo" / "seed0", [0, 1], env="CartPole-v1").parent
    shutil.copy(DEMO_FOLDER / "runs/ppo/CartPole-v1_1/CartPole-v1.zip", run)
    assert open_page(run.parent, metric="Fresh episodes").button("evaluate").label == "Roll out 1 run"


def test_a_link_may_name_a_folder_inside_the_librarys_and_no_other(runs):
    monitor(runs.parent / "elsewhere" / "td3" / "seed0", [0, 1])
    inside, outside = str(runs / "ppo"), str(runs / ".." / "elsewhere")
    assert open_page(runs, runs_from=[inside, outside]).multiselect("runs_from").value == [inside]


def test_an_edit_in_the_table_of_runs_is_kept(runs, monkeypatch):
    state = {"table": {"edited_rows": {0: {"algorithm": "a2c", "seed": "9"}}}}
    monkeypatch.setattr(views.st, "session_state", state)
    views.keep_edits("table", [str(runs / "ppo" / "seed1")])
    assert scores_of(compare(runs))["a2c", "Hopper-v4", 9] == 1


def test_an_empty_library_and_a_bad_file_say_what_to_do(tmp_path, home):
    assert "Add a folder of logs" in lead(open_page())
    page = open_page(write(tmp_path / "bad" / "seed0" / "evaluations.npz", "cut").parents[1])
    assert "cannot be read" in page.warning[0].value


def test_the_guessed_layout_is_shown_and_one_edit_corrects_every_run(tmp_path, home):
    for name, seed in (("ppo", 1), ("ppo", 2), ("sac", 1), ("sac", 2)):
        monitor(tmp_path / "runs" / "Ant-v4" / f"{name}_{seed}_64", [0, seed], env=None)
    page = open_page(tmp_path / "runs")
    field = next(each for each in page.text_input if each.label.startswith("Layout"))
    assert field.value == "{task}/{algorithm}_{seed}"
    assert any("seed: 64" in each.value for each in page.sidebar.markdown)
    field.set_value("{task}/{algorithm}_{seed}_*")
    next(button for button in page.button if button.label == "Apply").click()
    assert any("seed: 2" in each.value for each in run(page).sidebar.markdown)
    assert set(scores_of(compare(tmp_path / "runs"))) == {
        (a, "Ant-v4", s) for a in ("ppo", "sac") for s in (1, 2)
    }


def test_an_answer_about_names_is_kept_for_the_folder_and_for_python(tmp_path, home):
    for name, mean in (("north", 0), ("south", 100)):
        for seed in range(3):
            monitor(tmp_path / "runs" / name / f"seed{seed}", [0, mean + seed], env=None)
    page = open_page(tmp_path / "runs")
    assert "north" in page.warning[0].value
    page.radio[0].set_value("algorithms")
    next(button for button in page.button if button.label == "Apply").click()
    assert "south beats north" in lead(run(page))
    assert compare(tmp_path / "runs").headline() == "south beats north."
