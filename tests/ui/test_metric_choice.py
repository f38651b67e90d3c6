"""Choosing a metric on the Rollouts and Seeds pages."""

import shutil
from dataclasses import replace

import pytest

import rollscope
from rollscope.files import DEMO_FOLDER
from rollscope.workspace.home import open_workspace
from rollscope.workspace.payloads import EpisodeSummary, encode_episodes
from tests.ui.shown import open_page, picker, without_films


@pytest.fixture(autouse=True)
def no_films():
    with without_films():
        yield


def lead(app):
    assert not app.run().exception
    return next(one.proto.body for one in app.get("html") if "rollscope-headline" in one.proto.body)


def test_the_headline_follows_the_metric_its_reduction_and_its_direction(home, no_imports):
    results = rollscope.roll_out("noop", "random", env="Courier-v0", imports="tests.rollouts.metric_envs")
    app = open_page("rollouts", metric="cost").app
    assert "noop leads" in lead(app)
    app.query_params["better"] = "higher"
    assert "random leads" in lead(app)
    app.query_params["reduce"] = "mean"
    assert f"with {results[1].estimate('cost:mean').value:.3g}," in lead(app)
    picker(app.selectbox, "metric").select("distance")
    assert "distance (last), where lower is better" in lead(app)


@pytest.mark.slow
def test_a_button_replays_episodes_that_were_stored_without_info(home):
    whole = rollscope.roll_out("random", env="FrozenLake-v1", episodes=2)[0]
    store, record = open_workspace().episodes, whole.record
    episodes = [replace(one, info=None) for one in whole.episodes()]
    store.delete(record.key)
    store.add(record.key, encode_episodes(record.spec, episodes), list(map(EpisodeSummary.of, episodes)))
    app = open_page("rollouts").app
    assert "prob" not in picker(app.selectbox, "metric").options
    app.button("fill_in").click()
    assert lead(app) and "prob" in picker(app.selectbox, "metric").options


@pytest.mark.slow
def test_fresh_episodes_of_seeds_are_scored_by_the_chosen_metric(home, tmp_path):
    run = shutil.copytree(DEMO_FOLDER / "runs/ppo/Pendulum-v1_1", tmp_path / "runs/ppo/Pendulum-v1_1")
    open_workspace().catalog.add_folder(run.parents[1])
    rollscope.compare(run.parents[1], aggregate="evaluation_runs", episodes=2)
    page = open_page("seeds", metric="Fresh episodes", fresh_episodes=2, score_by="length", view="Runs")
    [table] = [one.element.value for one in page.drawn if one.kind == "table"][:1]
    assert 200 in table.to_numpy()
