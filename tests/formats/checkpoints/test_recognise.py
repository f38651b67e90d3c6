import io
import json
import pickle
import shutil
import zipfile

import gymnasium as gym
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rollscope.errors import FormatError, RollscopeError, UsageError
from rollscope.formats.checkpoints.configs import literal_mapping, read_config
from rollscope.formats.checkpoints.env_names import env_in_path
from rollscope.formats.checkpoints.planning import agent_facts
from rollscope.formats.scan import scan_paths
from rollscope.rollout_options import Overrides
from tests.formats.checkpoints.agents import Payload, edit_zip, item_at, plan, play, save_ppo, serialized

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("ab:", max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    save_ppo(path := tmp_path_factory.mktemp("saved") / "agent.zip")
    return path


@pytest.fixture
def agent(saved, tmp_path):
    return shutil.copy(saved, tmp_path / "CartPole-v1.zip")


def test_a_run_with_subfolders(saved, tmp_path):
    for name in (
        "model.zip",
        "checkpoints/rl_model_500_steps.zip",
        "best_model/best_model.zip",
        "checkpoints/lr_0.5",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(saved, tmp_path / name)
    (tmp_path / "0.monitor.csv").write_text('#{"t_start": 1, "env_id": "CartPole-v0"}\nr,l,t\n')
    items = [item for item in scan_paths([tmp_path]) if item.kind == "checkpoint"]
    assert {(item.run, item.env, item.algorithm, item.seed) for item in items} == {
        (str(tmp_path), "CartPole-v0", "PPO", 0)
    }
    assert [item.details["role"] for item in items] == ["final", "best", "final", "step"]


def test_a_folder_of_runs_lends_no_config_to_a_zip_beside_them(saved, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "args.yml").write_text("env: Acrobot-v1")
    for folder in (tmp_path, other):
        shutil.copy(saved, folder)
    assert [(item.kind, item.env) for item in scan_paths([tmp_path])] == [
        ("checkpoint", None),
        ("checkpoint", "Acrobot-v1"),
    ]


@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("ppo-CartPole-v1.zip", "CartPole-v1"),
        ("logs/sac_2_HalfCheetah-v3_1/best_model.zip", "HalfCheetah-v3"),
        ("dqn_ALE-Pong-v5/a.zip", "ALE/Pong-v5"),
        ("ppo_MiniGrid-Empty-5x5-v0/a.zip", "MiniGrid-Empty-5x5-v0"),
        ("ppo_BreakoutNoFrameskip-v4.zip", "BreakoutNoFrameskip-v4"),
        ("experiment-v2/agent.zip", None),
    ],
)
def test_env_ids_in_paths(name, env, tmp_path):
    assert env_in_path(tmp_path / name) == env


def test_bad_files_are_listed_with_their_problem_and_other_zips_not_at_all(agent, tmp_path):
    (tmp_path / "being_written.zip").write_bytes(agent.read_bytes()[:5000])
    (tmp_path / "empty.zip").touch()
    edit_zip(shutil.copy(agent, tmp_path / "no_weights.zip"), entries={"policy.pth": None})
    edit_zip(shutil.copy(agent, tmp_path / "deep.zip"), entries={"data": "[" * 100_000})
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("data", "not an agent")
    problems = {item.path.rpartition("/")[2]: item.problem for item in scan_paths([tmp_path])}
    assert problems.pop("CartPole-v1.zip") is None
    expected = {
        "being_written": "still being written",
        "deep": "damaged",
        "empty": "not a complete",
        "no_weights": "no weights",
    }
    assert list(problems) == [f"{name}.zip" for name in expected]
    for name, complaint in expected.items():
        assert complaint in problems[f"{name}.zip"]
        with pytest.raises(FormatError, match=complaint):
            plan(tmp_path / f"{name}.zip")


@pytest.mark.parametrize(
    "place", ["policy_class", "policy_kwargs", "observation_space", "policy.pth", "vecnormalize.pkl"]
)
def test_code_in_any_part_is_refused_and_never_runs(place, agent, tmp_path):
    payload = Payload(marker := tmp_path / "ran")
    if place == "policy.pth":
        torch.save(payload, buffer := io.BytesIO())
        edit_zip(agent, entries={place: buffer.getvalue()})
    elif place.endswith("pkl"):
        (tmp_path / place).write_bytes(pickle.dumps(payload))
    else:
        edit_zip(agent, {place: serialized(payload)})
    with pytest.raises(FormatError, match="never runs code"):
        play(plan(agent))
    assert not marker.exists()


@pytest.mark.parametrize(
    "text",
    [
        "env: 'NAME:Thing-v0'",
        "env: GymV21Environment-v0\nenv_kwargs: {env_id: 'NAME:Thing-v0'}",
        "env_wrapper: NAME.Wrapper",
        "env_wrapper: !!python/name:NAME.Wrapper ''",
        "env_wrapper: gymnasium.utils.anything_at_all",
        "vec_env_wrapper: [{NAME.Wrapper: {}}]",
        "normalize: __import__('NAME')",
        "normalize: dict(norm_obs=__import__('NAME'))",
        "env_wrapper: !!python/object/apply:importlib.import_module [NAME]",
        "policy: MlpPolicy\nenv_kwargs: dict(a=__import__('NAME'))",
    ],
)
def test_text_in_a_config_imports_and_evaluates_nothing(text, agent, own_module, tmp_path):
    name = own_module(f"open({str(tmp_path / 'ran')!r}, 'w')", trust=False)
    (tmp_path / ("args.yml" if text.startswith("env:") else "config.yml")).write_text(
        text.replace("NAME", name)
    )
    with pytest.raises((UsageError, FormatError)):
        plan(agent)
    assert not (tmp_path / "ran").exists()


def test_a_space_cannot_repeat_its_parts_without_end(agent):
    space = gym.spaces.Discrete(2)
    for _ in range(50):
        space = gym.spaces.Tuple([space, space])
    edit_zip(agent, {"observation_space": serialized(space)})
    with pytest.raises(FormatError, match="observation_space"):
        plan(agent)


def test_a_zip_cannot_name_just_any_installed_class(agent):
    edit_zip(agent, {"policy_kwargs": serialized({"activation_fn": torch.load})})
    with pytest.raises(UsageError, match=r"\bload\b.*--import"):
        plan(agent)


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[" * 500_000, "nest"),
        (LAUGHS, "many times its own size"),
        ("a: &a [*a]", "nested"),
        ("a: [", "line 2|line 1"),
        ("- 1", "name: value"),
        ("#" * 2**21, "limit"),
    ],
    ids=["deep", "laughs", "cycle", "cut short", "list", "huge"],
)
def test_a_bad_config_is_the_checkpoints_problem(text, complaint, agent, tmp_path):
    (tmp_path / "config.yml").write_text(text)
    assert "config.yml" in item_at(agent).problem
    with pytest.raises(FormatError, match=complaint):
        plan(agent)


@given(st.dictionaries(st.text("abc", min_size=1), JSON, max_size=4))
def test_configs_round_trip(tmp_path, content):
    (path := tmp_path / "config.yml").write_text(yaml.safe_dump(content))
    assert read_config(path) == content
    if "inf" not in repr(content):
        assert literal_mapping(repr(content)) == content


@given(st.data())
def test_any_json_in_place_of_a_setting_runs_or_is_refused_in_words(saved, tmp_path, data):
    agent = shutil.copy(saved, tmp_path / "agent.zip")
    settings = [
        "policy_class",
        "policy_kwargs",
        "action_space",
        "gamma",
        "num_timesteps",
        "seed",
        "_last_obs",
    ]
    configs = ["env", "env_kwargs", "env_wrapper", "frame_stack", "normalize"]
    key, value = data.draw(st.sampled_from(settings + configs)), data.draw(JSON)
    edit_zip(agent, {key: value})
    for name in ("args.yml", "config.yml"):
        (tmp_path / name).write_text(json.dumps({"env": "CartPole-v1", key: value}))
    try:
        agent_facts(item_at(agent), Overrides())
        episode = play(plan(agent), max_steps=2)[0]
    except RollscopeError as error:
        assert str(error)
    else:
        assert episode.length == 2
