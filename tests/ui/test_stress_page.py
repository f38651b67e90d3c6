import pytest

from rollscope.report.folder_parts import FolderParts
from rollscope.robustness.api import STRESS_JOB
from rollscope.rollout_options import ComputeOptions, EpisodeOptions
from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.workspace.folders import scan, source_path
from tests.ui.shown import open_page, without_films


@pytest.fixture
def demo(home, no_imports):
    return source_path("demo")


def test_the_demo_opens_on_a_breaking_point_beside_the_plain_episode(demo):
    with without_films():
        page = open_page("rollouts", about="What breaks it")
        varied, plain = page.views["player"].clips[0].tracks()
    stress = STRESS_JOB.read(STRESS_JOB.recent()[0])
    assert page.views["breaks"].headline == stress.headline()
    assert (
        varied.title == stress[0].points[0].where
        and plain.subtitle.split()[:2] == varied.subtitle.split()[:2]
    )
    assert len(page.views["curves"].figure.layout.yaxis9.domain) == 2


def test_a_folders_report_has_the_tests_of_its_own_checkpoints(demo):
    def titles(folder):
        parts = FolderParts(folder, scan(folder), EpisodeOptions(), ComputeOptions()).parts()
        return [view.title for name, part in parts if "stress" in name for view in part(None)]

    assert ["action_delay and m" in title for title in titles(demo / "runs/ppo/Pendulum-v1_1")] == [True]
    assert not titles(demo / "runs/ppo/Pendulum-v1_2")


@pytest.mark.slow
def test_the_form_runs_a_test_and_a_click_runs_an_episode_that_the_demo_lacks(demo):
    cell = STRESS_JOB.read(STRESS_JOB.recent()[0])[0].cell({"action_delay": 1})
    with without_films():
        page = open_page("rollouts", about="What breaks it", cell=cell.rollout.id, cell_seed="7")
        assert not page.app.error and cell.rollout.episode(7).true_return == pytest.approx(
            cell.returns[7], rel=0.01
        )
        cart = next(job for job in ROLLOUT_JOB.recent() if "CartPole" in job.title)
        app = open_page("rollouts", about="What breaks it", job=cart.id).app
        app.text_area(key="vary").set_value("action_delay = 0:8:2")
        app.button(key="stress").click().run()
    assert not app.exception and not app.error
    assert [cell.verdict for cell in STRESS_JOB.job(STRESS_JOB.recent()[0].id).wait().cells] == [
        "holds",
        "broken",
    ]
