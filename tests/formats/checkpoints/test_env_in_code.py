"""An agent is scored on the variant of its env that its code trained on, or it is asked."""

import pickle

import numpy as np
import pytest
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from rollscope.envs.catalog import time_limit
from rollscope.formats.plan import QuestionError
from tests.formats.checkpoints.agents import plan, save_ppo

WALKER, HARDCORE = "BipedalWalker-v3", "BipedalWalkerHardcore-v3"
PLAIN, ROUGH = f"gym.make('{WALKER}')\n", f"gym.make('{WALKER}', hardcore=True)\n"
VECTORISED = f"make_vec_env('{WALKER}', env_kwargs=dict(hardcore=True))"
BOTH_IDS = f"{PLAIN}gym.make('{HARDCORE}')"


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    pytest.importorskip("Box2D")
    save_ppo(path := tmp_path_factory.mktemp("zip") / "agent.zip", WALKER)
    return path.read_bytes()


def published(path, content, **scripts):
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    for name, source in scripts.items():
        (path.parents[1] / f"{name}.py").write_text(source)
    (path.parents[1] / "README.md").touch()
    return path


@pytest.mark.parametrize(
    ("name", "code", "env", "kwargs"),
    [
        ("rl/models/a.zip", PLAIN, WALKER, {}),
        (f"{WALKER}/models/a.zip", ROUGH, WALKER, {"hardcore": True}),
        ("rl/models/a.zip", VECTORISED, WALKER, {"hardcore": True}),
        ("bipedalwalker/hardcore/a.zip", PLAIN + ROUGH, WALKER, {"hardcore": True}),
        ("bipedalwalker/normal/a.zip", PLAIN + ROUGH, WALKER, {}),
        ("bipedalwalker/models/a.zip", f"gym.make('{HARDCORE}')", HARDCORE, {}),
        ("bipedalwalker/models/hardcore.zip", BOTH_IDS, HARDCORE, {}),
        (f"rl/models/{WALKER}.zip", BOTH_IDS, WALKER, {}),
    ],
)  # fmt: skip
def test_the_code_and_the_path_settle_the_variant(name, code, env, kwargs, walker, tmp_path):
    spec = plan(published(tmp_path / name, walker, train=code)).env
    assert (spec.id, spec.kwargs) == (env, kwargs)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("bipedalwalker/models/a.zip", PLAIN + ROUGH),
        ("bipedalwalker/models/a.zip", f"gym.make('{WALKER}', hardcore=args.hard)"),
        ("bipedalwalker/models/a.zip", BOTH_IDS),
        ("bipedalwalker/hardcore/a.zip", ""),
        ("bipedalwalker/hardcore/a.zip", PLAIN),
        (f"{WALKER}/models/a.zip", BOTH_IDS),
        ("BipedalWalkerHardcore-SAC/models/a.zip", PLAIN),
    ],
)
def test_an_open_variant_is_asked_and_each_answer_runs(name, code, walker, tmp_path):
    path = published(tmp_path / name, walker, train=code)
    with pytest.raises(QuestionError, match=r"(?i)hardcore.*\n|\n.*hardcore") as question:
        plan(path)
    specs = [plan(path, **vars(answer.overrides)).env for answer in question.value.answers]
    assert sorted(spec.id == HARDCORE or bool(spec.kwargs) for spec in specs) == [False, True]


def test_the_script_that_trains_counts_and_not_one_that_plays(walker, tmp_path):
    path = published(tmp_path / "rl/models/a.zip", walker, train=PLAIN + "model.learn(9)", stress=ROUGH)
    assert plan(path).env.kwargs == {}


@pytest.mark.parametrize(
    "code",
    ["class Stairs(BipedalWalker): ...\nenv = Stairs()", "register(id='Stairs-v0'); gym.make('Stairs-v0')"],
)
def test_an_env_of_the_codes_own_may_have_the_spaces_of_a_usual_one(code, walker, tmp_path):
    path = published(tmp_path / "rl/models/bipedalwalker.zip", walker, train=f"{code}\nmodel.learn(9)")
    with pytest.raises(QuestionError, match=r"on Stairs.*\n.*--import"):
        plan(path)
    assert plan(path, env=WALKER).env.id == plan(path.rename(path.with_stem(WALKER))).env.id == WALKER


def test_the_script_that_saved_it_says_which_of_a_projects_envs_is_its_own(walker, tmp_path):
    saves = f"gym.make('{HARDCORE}'); model.save('models/second_try')"
    path = published(
        tmp_path / "rl/models/second_try.zip", walker, first=PLAIN + "model.save('a')", second=saves
    )
    assert plan(path).env.id == HARDCORE


def test_statistics_in_a_folder_of_their_own_are_found(tmp_path):
    save_ppo(tmp_path / "model/CartPole-v1.zip", env := VecNormalize(make_vec_env("CartPole-v1")))
    (tmp_path / "env").mkdir()
    env.save(tmp_path / "env/vecnorm.pkl")
    assert plan(tmp_path / "model/CartPole-v1.zip").statistics == "matched"


def test_a_project_named_after_one_version_may_train_on_another(tmp_path):
    save_ppo(path := tmp_path / "agent.zip")
    path = published(
        tmp_path / "CartPole-v0/models/a.zip", path.read_bytes(), train="gym.make('CartPole-v1')"
    )
    assert plan(path).env.id == "CartPole-v1"
    assert plan(path.rename(path.with_stem("CartPole-v0"))).env.id == "CartPole-v0"


@pytest.mark.parametrize("folder", ["experiments", "src/walker"])
def test_code_is_found_in_the_folders_where_projects_keep_it(folder, walker, tmp_path):
    path = published(tmp_path / "rl/models/a.zip", walker)
    (tmp_path / "rl" / folder).mkdir(parents=True)
    (tmp_path / "rl" / folder / "train.py").write_text(PLAIN)
    assert plan(path).env.id == WALKER


@pytest.mark.parametrize(("name", "code"), [("Ant_weights.pt", ""), ("a.pt", "gym.make('Ant-v2')")])
def test_an_ant_that_saw_contact_forces_is_the_retired_one(name, code, tmp_path):
    path = published(tmp_path / "rl/models" / name, b"", train=code)
    torch.save(torch.nn.Sequential(torch.nn.Linear(111, 8)).state_dict(), path)
    spec = plan(path).env
    assert (spec.id, spec.wrappers[0].name) == ("Ant-v4", "zero_contact_forces")


@pytest.mark.parametrize(
    ("made", "limit"), [("'FrozenLake-v1', map_name='8x8'", 100), ("'FrozenLake8x8-v1'", 200)]
)
def test_the_large_lake_has_the_time_limit_that_its_code_gave_it(made, limit, tmp_path):
    table = pickle.dumps(np.ones((64, 4)))
    path = published(tmp_path / "rl/models/frozen_lake8x8.pkl", table, train=f"gym.make({made})")
    assert time_limit(plan(path).env) == limit
