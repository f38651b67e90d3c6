import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rollscope.errors import FormatError
from rollscope.formats.hierarchy_runs import read_level
from rollscope.formats.hierarchy_runs.level import write_level_json
from rollscope.formats.scan import scan_paths
from rollscope.hierarchy.families import find_families

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["k", "policy", "low"]), inner)
    ),
    max_leaves=3,
)
PARAMS = {
    "alg": "SAC",
    "env": "PointMaze_High",
    "seed": 3,
    "timesteps": 200_000,
    "env_args": {"k": 15, "delta_max": 4, "sample_goals": True, "agent_size": 2},
    "env_wrapper_args": {"policy": "01_02_20/PointMass_Low_SAC_0"},
}


def params_run(folder, params=PARAMS, models=("best_model.zip", "final_model.zip")):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "params.json").write_text(json.dumps(params))
    for name in models:
        (folder / name).touch()
    return folder


def test_a_bot_transfer_run_is_read_with_its_partner_relative_to_output(tmp_path):
    level = read_level(params_run(tmp_path / "output/01_03_20/PointMaze_High_SAC_s3_0"))
    assert (level.role, level.body, level.task, level.k, level.delta_max) == ("high", "Point", "maze", 15, 4)
    assert (level.model.name, level.family) == ("best_model.zip", "PointMaze_High_SAC")
    assert level.partners == {"low": tmp_path / "output/01_02_20/PointMass_Low_SAC_0"}
    assert "no longer there" in level.moved_partners()[0]


def test_the_final_model_stands_in_for_a_missing_best_one(tmp_path):
    assert read_level(params_run(tmp_path, models=["final_model.zip"])).model.name == "final_model.zip"


def test_older_spellings_in_a_pickle(tmp_path):
    params = {
        "algorithm": "KLSAC",
        "env": "Ant_High",
        "env_args": {"k": (10, 21)},
        "low_level_policy": "/runs/ant",
    }
    (tmp_path / "params_1.pkl").write_bytes(pickle.dumps(params))
    (tmp_path / "best_model.zip").touch()
    level = read_level(tmp_path)
    assert (level.method, level.task, level.k, str(level.partners["low"])) == (
        "kl",
        "waypoints",
        15,
        "/runs/ant",
    )


def test_a_pickle_runs_no_code(tmp_path):
    marker = tmp_path / "ran"
    (tmp_path / "params.pkl").write_bytes(f"cos\nmkdir\n(V{marker}\ntR.".encode())
    with pytest.raises(FormatError):
        read_level(tmp_path)
    assert not marker.exists()


def test_a_scan_lists_each_model_and_leaves_other_tools_params_alone(tmp_path):
    params_run(tmp_path / "theirs", models=["best_model.zip", "checkpoint_5000.zip", "final_model.zip"])
    params_run(tmp_path / "other", params={"env": "CartPole-v1", "lr": 0.1})
    params_run(tmp_path / "joint", params=PARAMS | {"env": "Ant_JointOP"})
    items = [item for item in scan_paths([tmp_path]) if item.format == "bot_transfer"]
    assert [(item.kind, item.seed, item.step) for item in items if not item.problem] == [
        ("high", 3, None),
        ("high", 3, 5000),
        ("high", 3, 200_000),
    ]
    assert ["JointOP" in item.problem for item in items if item.problem] == [True]


def test_a_tree_of_runs_can_move(tmp_path):
    high, low = tmp_path / "here/high", tmp_path / "here/low"
    write_level_json(high, {"role": "high", "body": "point", "task": "maze"}, {"low": low})
    (high / "best_model.zip").touch()
    (tmp_path / "here").rename(tmp_path / "there")
    assert read_level(tmp_path / "there/high").partners == {"low": tmp_path / "there/low"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"role": "low"', "not valid JSON"),
        ('{"role": "middle", "body": "ant"}', "low, high or flat"),
        ('{"role": "high", "body": "ant"}', "'task'"),
        ('{"role": "low", "body": "ant", "delta_max": -1}', "positive"),
        ('{"format_version": 2}', "Upgrade"),
    ],
)
def test_a_bad_level_json_is_named(tmp_path, text, cause):
    (tmp_path / "level.json").write_text(text)
    (tmp_path / "best_model.zip").touch()
    with pytest.raises(FormatError, match=cause):
        read_level(tmp_path)


@given(
    name=st.sampled_from(["level.json", "params.json"]),
    key=st.sampled_from(
        ["role", "body", "k", "seed", "delta_max", "partners", "env", "env_args", "env_wrapper_args"]
    ),
    value=JSON,
)
def test_any_value_is_read_or_refused_with_the_files_name(tmp_path_factory, name, key, value):
    folder = tmp_path_factory.mktemp("run")
    (folder / "best_model.zip").touch()
    (folder / name).write_text(
        json.dumps({**PARAMS, "role": "high", "body": "ant", "task": "maze", key: value})
    )
    try:
        assert read_level(folder).role == "high"
    except FormatError as error:
        assert name in str(error)


def test_runs_group_by_name_and_sort_by_seed(tmp_path):
    for name, seed in (("a_s10", 10), ("a_s2", 2), ("b_s2", 2), ("seeds/7", 7), ("seeds/seed_8", 8)):
        write_level_json(tmp_path / name, {"role": "low", "body": "car", "seed": seed}, {})
        (tmp_path / name / "best_model.zip").touch()
    found = {family.name: [run.seed for run in family.runs] for family in find_families([tmp_path], "low")}
    assert found == {"car-a": [2, 10], "car-b": [2], "car-seeds": [7, 8]}
