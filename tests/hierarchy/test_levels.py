import zipfile

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO, SAC

from rollscope.errors import CancelledError, MismatchError, UsageError
from rollscope.files import existing_path
from rollscope.formats.hierarchy_runs import read_level
from rollscope.formats.scan import scan_paths
from rollscope.hierarchy.training import trainer as levels
from rollscope.hierarchy.training.plan import plan_level
from rollscope.learning.protocol import Run
from rollscope.learning.saved_state import load_state
from rollscope.progress import no_progress
from rollscope.training.options import find_method
from tests.hierarchy.runs import MAZE_HIGH, POINT_LOW

TINY = {"ppo": {"n_envs": 4, "n_steps": 16, "batch_size": 32}, "sac": {"n_envs": 8, "learning_starts": 8}}


def config_of(method, **settings):
    return find_method(method).config(**settings)


def train(folder, algorithm, method, seed=0, progress=no_progress, **options):
    hyperparameters = TINY[algorithm] | options.pop("hyperparameters", {})
    config = config_of(method, **{"steps": 64, "time_limit": 3, **options}, hyperparameters=hyperparameters)
    levels.train(config, Run(method=method, seed=seed), folder, progress)
    return read_level(folder)


@pytest.mark.parametrize(
    ("method", "algorithm", "role", "partners"),
    [
        ("low", "ppo", "low", set()),
        ("high", "sac", "high", {"low"}),
        ("flat", "ppo", "flat", set()),
        ("dsac", "sac", "low", {"expert"}),
        ("kl", "sac", "high", {"low", "high"}),
        ("low-finetune", "sac", "low", {"low", "high"}),
    ],
)
def test_each_method_writes_a_run_that_opens_here_and_in_stable_baselines3(
    tmp_path, method, algorithm, role, partners
):
    level = train(tmp_path, algorithm, method=method, env="car-maze", seed=4, k=2)
    assert (level.role, level.method, level.seed, set(level.partners)) == (role, method, 4, partners)
    assert level.task_options == {} and not level.moved_partners()
    assert {item.kind for item in scan_paths([tmp_path]) if not item.problem} == {role, "log"}
    assert np.load(tmp_path / "evaluations.npz")["timesteps"][[0, -1]].tolist() == [0, 64]
    assert b"rollscope" not in zipfile.ZipFile(level.model).read("data")
    assert {"ppo": PPO, "sac": SAC}[algorithm].load(tmp_path / "final_model.zip").num_timesteps == 64


@pytest.mark.parametrize(
    ("method", "source", "loader"), [("kl", MAZE_HIGH, SAC), ("low-finetune", POINT_LOW, PPO)]
)
def test_fine_tuning_starts_from_the_model_that_composition_uses(tmp_path, method, source, loader):
    options = {"low": POINT_LOW, "high": MAZE_HIGH, "k": 2, "hyperparameters": {"learning_rate": 1e-9}}
    tuned = train(tmp_path, loader.__name__.lower(), method=method, env="point", **options)
    before, after = (
        loader.load(level.model).policy.state_dict() for level in (read_level(existing_path(source)), tuned)
    )
    assert all(
        torch.allclose(before[name], after[name], atol=1e-4) for name in before if "target" not in name
    )


@pytest.mark.parametrize(("method", "part"), [("dsac", "discriminator_optimiser"), ("kl", None)])
def test_a_stopped_transfer_carries_on_with_its_buffer_and_its_evaluations(tmp_path, method, part):
    def stop(done, total, **metrics):
        if done > 32:
            raise CancelledError

    with pytest.raises(CancelledError):
        train(tmp_path, "sac", method, progress=stop, env="car", k=2)
    before, steps = load_state(tmp_path), []
    train(tmp_path, "sac", method, progress=lambda done, total, **_: steps.append(done), env="car", k=2)
    after = load_state(tmp_path)
    assert (before["step"], steps[0], steps[-1]) == (32, 32, 64)
    old, new = (state["parts"]["buffer"]["arrays"]["observations."] for state in (before, after))
    assert (new[:4] == old[:4]).all() and not (new[4] == new[0]).all()
    evaluated = np.load(tmp_path / "evaluations.npz")["timesteps"].tolist()
    assert sorted(set(evaluated)) == list(range(0, 65, 8)) and evaluated == sorted(evaluated)
    if part:
        # It has stopped learning by half way, so these steps can only have come from the save.
        assert after["parts"][part]["state"][0]["step"] == 6


def test_imitation_by_ppo_carries_on_with_its_motions(tmp_path):
    def stop(done, total, **metrics):
        if done > 32:
            raise CancelledError

    def run(progress=no_progress):
        config = config_of("dsac", env="car", algorithm="ppo", steps=64, time_limit=3, hyperparameters=tiny)
        levels.train(config, Run(method="dsac"), tmp_path, progress)

    tiny = {"n_envs": 4, "n_steps": 4, "batch_size": 8, "n_epochs": 1}
    with pytest.raises(CancelledError):
        run(stop)
    before = load_state(tmp_path)["parts"]["motions"]["learner"]
    run()
    parts = load_state(tmp_path)["parts"]
    after = parts["motions"]["learner"]
    assert [int(motions.any(axis=(1, 2)).sum()) for motions in (before, after)] == [8, 12]
    assert (after[:8] == before[:8]).all()
    assert parts["discriminator_optimiser"]["state"][0]["step"] == 2
    level = read_level(tmp_path)
    assert (level.method, str(level.algorithm).lower()) == ("dsac", "ppo")


def test_a_folder_of_seeds_gives_each_run_its_own_partner():
    plan = plan_level(
        config_of("kl", env="car-maze", low="demo/hierarchy/low", high="demo/hierarchy/high"), seed=2
    )
    assert {role: level.name for role, level in plan.partners.items()} == {
        "low": "car-low_s2",
        "high": "point-maze-high_s2",
    }


def test_a_k_among_the_envs_options_is_used_in_place_of_the_low_levels():
    plan = plan_level(config_of("high", env="point-maze", low=POINT_LOW, env_kwargs={"k": 7}))
    assert (plan.env_kwargs["k"], plan.handover["k"]) == (7, 7)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"method": "high"}, UsageError, "needs a task"),
        ({"method": "low", "steps": 0}, UsageError, "steps is 0"),
        ({"method": "low", "hyperparameters": {"n_step": 8}}, UsageError, "n_step"),
        ({"method": "kl", "kl_stop": 0}, UsageError, "kl_stop is 0"),
        ({"method": "kl", "low": MAZE_HIGH}, MismatchError, "wrong way round"),
        ({"method": "kl", "low": POINT_LOW}, MismatchError, "drives the point"),
        ({"method": "low", "env_kwargs": {"gravity": 1}}, UsageError, "gravity"),
        ({"method": "flat", "env": "car-maze", "env_kwargs": {"layout": "S#G"}}, UsageError, "no route"),
    ],
)
def test_a_bad_request_is_refused_before_training(options, error, cause):
    with pytest.raises(error, match=cause):
        levels.plan(config_of(**{"env": "car", **options}), Run(method=options["method"]))


@pytest.mark.slow
@pytest.mark.timeout(0)
def test_a_low_level_learns_to_reach_its_subgoals(tmp_path):
    levels.train(config_of("low", env="point", steps=150_000), Run(method="low"), tmp_path)
    successes = np.load(tmp_path / "evaluations.npz")["successes"].mean(axis=1)
    assert successes[0] < 0.1 and successes[-1] > 0.9
