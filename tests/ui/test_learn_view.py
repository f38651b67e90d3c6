import json

from streamlit.testing.v1 import AppTest

from rollscope.api.catalog import add_demo, remove_folder
from rollscope.api.demo_generation import generate_demos
from rollscope.api.imitation_trials import TRIAL_JOB
from rollscope.api.rollouts import recent_jobs
from rollscope.api.training.launching import own_training_folder
from rollscope.api.training.results import TRAINING_JOB
from rollscope.files import APP_FOLDER
from rollscope.ui.library import rescan
from rollscope.workspace.home import open_workspace


def view(path):
    from rollscope.formats.demonstrations.reading import open_demonstrations
    from rollscope.ui.demos.learning import show_learning

    show_learning(path, open_demonstrations(path))


def opened(path):
    add_demo()
    rescan()
    page = AppTest.from_function(view, args=(path,), default_timeout=120).run()
    assert not page.exception and not page.error
    return page


def lead(page):
    return next(one.proto.body for one in page.get("html") if "rollscope-headline" in one.proto.body)


def test_the_demos_page_opens_its_learn_view_on_the_demos_clone():
    add_demo()
    rescan()
    page = AppTest.from_file(str(APP_FOLDER / "pages/demos.py"), default_timeout=120)
    page.query_params["view"] = "Learn"
    assert not page.run().exception
    assert "of 50 missions, and" in lead(page)
    rows = json.loads(page.get("plotly_chart")[0].proto.spec)["layout"]["yaxis"]["ticktext"]
    assert rows == ["Clone", "Bot", "Clone, wrong mission", "random"]
    assert page.markdown[0].value.startswith("Mission: **go to ")


def test_a_clone_is_trained_from_the_form_and_then_tried(tmp_path):
    generate_demos(
        env="CartPole-v1", model="random", path=tmp_path / "poles.pkl", episodes=6, valid_episodes=0
    )
    page = opened(tmp_path / "poles.pkl")
    assert "Nothing has been trained" in lead(page)
    page.number_input(key="learn.steps.bc.vectors").set_value(5)
    page.button(key="learn.train").click().run()
    for kind in (TRAINING_JOB, TRIAL_JOB):
        open_workspace().runner.result(recent_jobs(kind)[0].id)
        page.run()
    remove_folder(own_training_folder())
    assert "The clone scores" in lead(page) and "6 episodes of poles.pkl" in lead(page)
