import json
import shutil

import numpy as np
import pytest
from streamlit.testing.v1 import AppTest

from rollscope.files import APP_FOLDER, DEMO_FOLDER
from rollscope.library.api import add_demo, add_folder, remove_folder
from tests.own_code import own_module  # noqa: F401


def opened(**query):
    add_demo()
    page = AppTest.from_file(str(APP_FOLDER / "pages/rewards.py"), default_timeout=120)
    page.query_params.update(query)
    assert not page.run().exception
    return page


def lead(page):
    return next(one.proto.body for one in page.get("html") if "rollscope-headline" in one.proto.body)


@pytest.mark.parametrize(
    ("query", "sentence"),
    [
        ({"colour": "Training step"}, "that beat every demonstration"),
        ({"view": "Only length?"}, "It may be only length"),
        ({"view": "Disagreements", "show": "Lowest-paid moments"}, "where the true reward is"),
        ({"view": "How sure?", "alpha": "0.1"}, "90% lower bound"),
        ({"view": "Against others"}, "nearest to the true reward"),
        ({"view": "Gamed?"}, "is being gamed"),
        ({"view": "Its training"}, "of held-out pairs"),
    ],
)
def test_each_view_opens_on_a_result(query, sentence):
    page = opened(**query)
    assert sentence in lead(page)
    assert json.loads(page.get("plotly_chart")[0].proto.spec)["data"]
    assert not page.error


def test_only_an_imported_modules_functions_of_three_arguments_are_offered(own_module):  # noqa: F811
    module = own_module("def upright(s, a, s2):\n    return s[0]\n\ndef main():\n    raise SystemExit\n")
    offered = opened(view="Its training", reward=f"{module}:main").selectbox("reward")
    assert [name for name in offered.options if ":" in name] == [f"{module}:upright"]
    assert offered.value != f"{module}:main"


def test_a_users_files_open_and_their_names_stay_text(tmp_path):
    shutil.copy(DEMO_FOLDER / "rewards/pendulum-trex.reward", tmp_path / "<b>mine.reward")
    (tmp_path / "cut.reward").write_bytes((tmp_path / "<b>mine.reward").read_bytes()[:-5])
    np.savetxt(tmp_path / "chain.txt", np.tile([0.6, 0.8, -1], (5100, 1)), delimiter=",")
    (tmp_path / "agent_fcounts.txt").write_text("10,5\n1,2")
    add_folder(tmp_path)
    try:
        assert "&lt;b&gt;mine (sigmoid) ranks" in lead(opened(reward="<b>mine", transform="Sigmoid"))
        assert "damaged reward file" in opened(reward="cut").error[0].value
        bounds = opened(view="How sure?", **{"from": "Chain and count files"})
        assert "agent_fcounts has a 95% lower bound of 10." in lead(bounds)
        (tmp_path / "agent_fcounts.txt").write_text("20,5\n1,2")
        assert "lower bound of 16." in lead(bounds.run())
        np.savetxt(tmp_path / "chain.txt", np.tile([1, 0, -1], (5100, 1)), delimiter=",")
        assert "lower bound of 20." in lead(bounds.run())
    finally:
        remove_folder(tmp_path)


def test_a_reward_with_no_episodes_says_where_to_get_some(monkeypatch):
    monkeypatch.setattr("rollscope.ui.rewards.choices.episode_groups", lambda items: [])
    page = opened(reward="pendulum-trex")
    assert "Pendulum-v1" in lead(page) and "Rollouts page" in lead(page)
    assert not page.error
