"""The Library's Return is a fair score of the very file that is listed."""

import shutil
from dataclasses import replace

import pytest

import rollscope
from rollscope.files import DEMO_FOLDER
from rollscope.library import fair_scores
from rollscope.rollout_options import Overrides
from rollscope.workspace.home import open_workspace

RUNS = DEMO_FOLDER / "runs/ppo"


@pytest.fixture
def model(tmp_path, request):
    (folder := tmp_path / "a" / request.node.originalname).mkdir(parents=True)
    shutil.copytree(RUNS / "Pendulum-v1_1/Pendulum-v1", folder / "Pendulum-v1")
    return shutil.copy(RUNS / "Pendulum-v1_1/Pendulum-v1.zip", folder / "model.zip")


def listed(model):
    return next(iter(rollscope.scan_table(model.parent).get("mean_return", [None])))


def test_the_score_follows_the_files_content(model, tmp_path):
    (fair,) = rollscope.roll_out(model, episodes=2)
    assert listed(model) == fair.mean.value
    moved = (tmp_path / "a").rename(tmp_path / "b") / model.parent.name / model.name
    assert listed(moved) == fair.mean.value
    (tmp_path / "b").rename(tmp_path / "a")
    shutil.copy(RUNS / "Pendulum-v1_2/Pendulum-v1.zip", model)
    assert listed(model) is None


def test_only_a_fair_rollout_gives_a_score(model, monkeypatch):
    for unfair in ({"max_steps": 5}, {"epsilon": 0.5}, {"env_kwargs": {"g": 1}}):
        rollscope.roll_out(model, episodes=3, **unfair)
        assert listed(model) is None
    (fair,) = rollscope.roll_out(model, episodes=2, seed=700)
    rollscope.roll_out(model, episodes=1, seed=50)
    # As a cancel leaves it: of many episodes, the three that had finished.
    rollscope.roll_out(model, episodes=1, seed=702)
    open_workspace().rollouts.save([replace(fair.record, episodes=40)])
    assert listed(model) == fair.mean.value
    monkeypatch.setattr("rollscope.specs.ENGINE_VERSION", "later")
    assert listed(model) is None


def test_another_env_gives_no_score(model):
    (own,) = rollscope.roll_out(model, episodes=1, env="Pendulum-v1")
    spec = replace(own.record.spec, env=replace(own.record.spec.env, id="Other-v0"))
    proof = replace(own.record.proof, overrides=Overrides(env="Other-v0"))
    assert fair_scores.is_fair(own)
    assert not fair_scores.is_fair(replace(own, record=replace(own.record, spec=spec, proof=proof)))


def test_files_that_were_never_rolled_out_are_not_read(monkeypatch):
    monkeypatch.setattr(fair_scores, "file_sha256", pytest.fail)
    assert not fair_scores.fair_rollouts(f"/runs/{number}/model.zip" for number in range(5000))
