import shutil

from streamlit.testing.v1 import AppTest

from rollscope.files import APP_FOLDER, DEMO_FOLDER
from rollscope.library.api import add_folder
from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.workspace.home import open_workspace


def test_the_one_action_covers_the_folder_on_screen_or_what_a_filter_leaves(home, tmp_path):
    for name, seed in (("older", 1), ("newer", 2), ("newer", 3)):
        shutil.copytree(DEMO_FOLDER / f"runs/ppo/CartPole-v1_{seed}", tmp_path / name / f"CartPole-v1_{seed}")
        add_folder(tmp_path / name)
    page = AppTest.from_file(APP_FOLDER / "pages" / "library.py", default_timeout=60)

    def offered():
        assert not page.run().exception
        return [button.label for button in page.main.button if button.key in ("roll_out", "watch_folder")]

    assert offered() == ["Roll out all 10 checkpoints", "Watch for new ones"]
    page.selectbox(key="in").set_value("All folders")
    assert offered() == ["Roll out all 15 checkpoints"]
    page.text_input(key="search").set_value("rl_model_3000_")
    assert offered() == ["Roll out 3 checkpoints"]
    page.selectbox(key="in").set_value("older")
    assert offered() == ["Roll out all 5 checkpoints", "Watch for new ones"]

    jobs = open_workspace().jobs
    jobs.set_progress(jobs.create(ROLLOUT_JOB.name, "A job", {}), 3, 20, None)
    assert "3 of 20" in page.run().get("progress")[0].proto.text
