import shutil

import pytest

import rollscope
from rollscope.rollouts.api import ROLLOUT_JOB
from rollscope.workspace.jobs import recent_jobs
from tests.ui.shown import open_page, without_films


def test_one_click_answers_a_question_and_keeps_the_other_policies(corpus, tmp_path):
    run = shutil.copytree(corpus / "wild/tianshou/log/Pendulum-v1/td3", tmp_path / "Pendulum-v1")
    job = rollscope.start_rollout(run, "demo/runs/ppo/Pendulum-v1_1/Pendulum-v1.zip")
    asked, scored = job.wait()
    assert asked.mean is None
    with without_films():
        page = open_page("rollouts", job=job.id).app
        assert not page.error
        next(
            one for one in page.button if "relu layers" in one.label[:11] and "clip" in one.label
        ).click().run()
    answered, same = ROLLOUT_JOB.job(recent_jobs(ROLLOUT_JOB)[0].id).wait()
    assert answered.mean.value == pytest.approx(-631, abs=1) and same.id == scored.id
