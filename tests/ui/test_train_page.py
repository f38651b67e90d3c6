import json
import shlex
from unittest.mock import patch

import pytest
from streamlit.testing.v1 import AppTest

from rollscope.files import APP_FOLDER
from rollscope.library.api import add_demo, remove_folder
from rollscope.training.api import TRAINING_JOB, own_training_folder, recent_trainings
from rollscope.training.options import FAMILY_TITLES, METHODS
from rollscope.ui.library import rescan
from rollscope.workspace.access import READ_ONLY_VARIABLE
from tests.training.test_request import parsed
from tests.ui.shown import open_page


def opened(**query):
    add_demo()
    rescan()
    page = AppTest.from_file(str(APP_FOLDER / "pages/train.py"), default_timeout=200)
    page.query_params.update(query)
    assert not page.run().exception
    return page


def lead(page):
    return next(one.proto.body for one in page.get("html") if "rollscope-headline" in one.proto.body)


def shown_request(page):
    # The page itself may show a run that an earlier test made crash.
    assert not page.exception and not page.sidebar.error
    return parsed(shlex.split(page.sidebar.code[0].value.replace("\\\n", "")))


def choose(page, method):
    page.selectbox(key="train.0.method").select(
        f"{method.title} · {FAMILY_TITLES[method.family].lower()}"
    ).run()


def test_it_opens_on_the_demos_example_with_that_request_in_the_form():
    from rollscope.training.api import EXAMPLE, load_training

    example = load_training(EXAMPLE)
    page = opened(training=example.id)
    assert "PPO on CartPole-v1 ended highest with learning rate" in lead(page)
    assert len(json.loads(page.get("plotly_chart")[0].proto.spec)["data"]) == 9
    assert shown_request(page).variants() == example.request.variants()


def test_every_config_has_a_form_that_is_ready_to_launch_and_takes_no_typed_env_or_path():
    page = opened()
    for method in {method.config: method for method in METHODS}.values():
        choose(page, method)
        assert shown_request(page).method_name == method.name
        typed = {box.key.rpartition(".")[2] for box in page.sidebar.text_input}
        assert not typed & {"env", "reward", "chain", "maze", "demos", "low", "high", "expert", "out"}
        assert not any(box.proto.accept_new_options for box in (*page.selectbox, *page.multiselect))


def test_a_team_is_offered_only_the_options_of_its_task():
    page = opened()
    choose(page, next(method for method in METHODS if method.name == "maddpg"))
    page.selectbox(key="train.0.maddpg.env").select("spread").run()
    page.text_input(key="train.0.maddpg.n_agents").set_value("4").run()
    assert shown_request(page).settings == {"env": "spread", "n_agents": 4}
    page.selectbox(key="train.0.maddpg.env").select("chase").run()
    assert shown_request(page).settings == {"env": "chase"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("steps", "many", "Give a whole number"),
        ("seeds", "5-1", "The seeds are"),
        ("grid.learning_rate", "", "no values"),
    ],
)
def test_a_mistake_is_named_and_disables_the_button(name, text, message):
    page = opened()
    page.text_input(key=f"train.0.ppo.{name}").set_value(text).run()
    assert message in page.sidebar.error[0].value and page.button(key="train").disabled


def test_what_is_launched_is_what_the_command_said_and_read_only_hides_all_launching(monkeypatch):
    page = opened()
    for name, text in {
        "steps": "64",
        "seeds": "3",
        "checkpoints": "1",
        "grid.learning_rate": "1e-3, 2e-3",
    }.items():
        page.text_input(key=f"train.0.ppo.{name}").set_value(text)
    page.text_area(key="train.0.ppo.hyperparameters").set_value('{"n_steps": 16}').run()
    wanted = shown_request(page)
    page.button(key="train").click().run()
    try:
        launched = recent_trainings()[0]
        assert launched.request == wanted and launched.path.parent == own_training_folder()
        TRAINING_JOB.job(launched.id).wait()
        assert "learning rate 0.001" in lead(page.run())
        page.button(key=f"train.log.{launched.id}.1").click().run()
        assert "Starting ppo, seed 3" in page.main.code[0].value
        assert {"train.to.library", "train.to.rollouts", "train.to.seeds"} <= {one.key for one in page.button}
        with patch("rollscope.ui.train.views.go_to") as go_to:
            page.button(key="train.to.library").click().run()
        paths = open_page(*go_to.call_args.args, **go_to.call_args.kwargs).app.dataframe[0].value["path"]
        assert len(paths) >= 2 and all(launched.path.name in path for path in paths)

        monkeypatch.setenv(READ_ONLY_VARIABLE, "1")
        kinds = {one.key.split(".")[1] for one in page.run().button}
        assert kinds == {"log", "curves", "to"} and not page.sidebar.text_input and not page.exception
        assert "train.to.rollouts" not in {one.key for one in page.button}
    finally:
        monkeypatch.delenv(READ_ONLY_VARIABLE, raising=False)
        remove_folder(own_training_folder())
