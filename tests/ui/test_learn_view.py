import json
from pathlib import Path

import pytest

from rollscope import load_imitator
from rollscope.demos.api import DEMOS_JOB, generate_demos
from rollscope.imitation.results import TRIAL_JOB
from rollscope.library.api import add_demo, add_folder, remove_folder
from rollscope.training.api import RUN_JOB, TRAINING_JOB, own_training_folder
from rollscope.ui.library import rescan
from rollscope.workspace.jobs import recent_jobs
from tests.ui.shown import open_page, picker

GO_TO, PUT_NEXT = "BabyAI-GoToLocal-v0_agent.pkl", "BabyAI-PutNextLocal-v0_agent.pkl"


def opened(**query):
    add_demo()
    rescan()
    return open_page("demos", **query).app


def lead(page):
    assert not page.exception and not page.error
    return next(one.proto.body for one in page.get("html") if "rollscope-headline" in one.proto.body)


def test_the_demo_opens_on_a_policy_that_learned_from_the_set_in_view():
    page = opened(view="Learn")
    assert "policy scores" in lead(page) and "learned from 50 episodes" in lead(page) and not page.info


def test_learn_stays_on_the_chosen_set_and_shows_another_sets_clone_only_when_asked():
    page = opened(set=PUT_NEXT, view="Learn")
    assert page.selectbox("set").value == PUT_NEXT and "Nothing has been trained on this set" in lead(page)
    page.button("learn.other.bc/BabyAI-GoToLocal-v0_0").click().run()
    assert "of 50 missions, and" in lead(page) and "other demonstrations" in page.info[0].value
    rows = json.loads(page.get("plotly_chart")[0].proto.spec)["layout"]["yaxis"]["ticktext"]
    assert rows == ["Clone", "Bot", "Clone, wrong mission", "random"]
    assert page.markdown[0].value.startswith("Mission: **go to ")
    # This set has the name and the env of the one that the clone learned from, and other episodes.
    assert "Nothing has been trained" in lead(page.selectbox("set").select(GO_TO).run())


def test_a_filter_lasts_across_views_and_not_across_sets():
    page = opened(set=PUT_NEXT, mission="red", demo="0")
    whole = lead(page.text_input("mission").set_value("").run())
    assert lead(page.text_input("mission").set_value("red").run()) != whole
    page.query_params["view"] = "Learn"
    assert "trained on these " in lead(page.run())
    page.query_params["view"] = "Inspect"
    page.selectbox("set").select(GO_TO).run()
    assert picker(page.text_input, "mission").value == "" and "demo" not in page.query_params


@pytest.fixture
def poles(tmp_path):
    generate_demos(
        env="CartPole-v1", model="random", path=tmp_path / "poles.pkl", episodes=8, valid_episodes=0
    )
    add_folder(tmp_path)
    yield "poles.pkl"
    remove_folder(tmp_path)
    remove_folder(own_training_folder())


def test_a_clone_is_trained_on_what_the_filter_leaves_and_then_tried(poles):
    page = opened(set=poles, view="Learn")
    lengths = page.slider[0]
    shortest, longest = lengths.value
    lengths.set_value((shortest, longest - 1)).run()
    assert "Nothing has been trained on these 6 of 8" in lead(page)
    page.number_input(key="learn.steps.bc.vectors").set_value(5)
    page.button(key="learn.train").click().run()
    for kind in (RUN_JOB, TRIAL_JOB):
        kind.job(recent_jobs(kind)[0].id).wait()
        page.run()
    assert "The clone scores" in lead(page) and not page.info
    assert load_imitator(recent_jobs(TRAINING_JOB)[0].request["path"]).record.teacher.episodes == 6
    assert "Nothing has been trained on this set" in lead(page.slider[0].set_value((shortest, longest)).run())


def test_the_page_moves_to_the_set_that_it_generated():
    page = opened()
    page.session_state["generating"] = True
    page.run().number_input(key="demos.episodes.1000").set_value(2)
    page.number_input(key="demos.valid_episodes.200").set_value(0)
    page.session_state["generating"] = True
    page.button(key="generate").click().run()
    made = DEMOS_JOB.job(recent_jobs(DEMOS_JOB)[0].id).wait()
    try:
        assert "2 demonstrations of BabyAI-GoToObj-v0" in lead(page.run())
    finally:
        Path(made.path).unlink()
