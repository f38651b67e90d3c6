"""On the files that exported/make.py wrote, against the actions that their own libraries gave."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch

from rollscope.engine.policy_loaders import load_policy
from rollscope.engine.readings.trial import with_reading
from rollscope.envs.factory import view_of
from rollscope.errors import FormatError, MismatchError, UsageError
from rollscope.formats.checkpoints.bare.weights import likeliest
from rollscope.formats.checkpoints.table import find_format
from rollscope.formats.plan import QuestionError
from rollscope.formats.protobuf import encode_field
from rollscope.formats.scan import scan_paths
from rollscope.policies.reading import Reading
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.workspace.planning import plan_checkpoint
from tests.formats.checkpoints.agents import act, item_at, plan, policy_of

FOLDER = Path(__file__).with_name("exported")
OUTPUTS = json.loads((FOLDER / "outputs.json").read_text())


def likeliest_policy(name):
    env = "CartPole-v1" if len(OUTPUTS[name]["observations"][0]) == 4 else "Pendulum-v1"
    planned = plan(FOLDER / name, env=env)
    weights = find_format(planned.policy.kind).open_weights(FOLDER / name, Overrides())
    reading = likeliest(weights.open_parts(view_of(planned.env).actions, Reading()))
    return policy_of(replace(planned, policy=with_reading(planned.policy, reading)))


def settled(path, root, **overrides):
    return plan_checkpoint(item_at(path), Overrides(**overrides), RolloutOptions(), root)


@pytest.mark.parametrize("name", [name for name in OUTPUTS if not name.startswith("chain")])
def test_actions_equal_the_librarys_own_and_each_row_keeps_its_own_memory(name):
    policy, seen = likeliest_policy(name), np.float32(OUTPUTS[name]["observations"])
    state, first, late = None, [], []
    # The second row plays three other steps before its episode starts.
    for step in range(len(seen) + 3):
        rows = seen[[step % len(seen), step - 3]]
        output = act(policy, rows, starts=[step == 0, step in (0, 3)], state=state)
        state = output.state
        first.append(output.actions[0])
        late.append(output.actions[1])
    np.testing.assert_allclose(first[:-3], OUTPUTS[name]["actions"], atol=2e-5)
    np.testing.assert_array_equal(late[3:], first[:-3])
    assert ("value" in output.signals) == name.startswith(("ppo", "a2c"))


def test_a_known_trainers_outputs_are_settled_and_anyone_elses_are_asked_about(tmp_path):
    for name, reading in (("sac.onnx", ("tanh", "bounds")), ("rsl_rl_mlp.pt", ("linear", "unscaled"))):
        record = settled(FOLDER / name, tmp_path, env="Pendulum-v1", statistics="none")
        assert tuple(record.spec.policy.options["reading"].values()) == reading
    with pytest.raises(QuestionError) as question:
        settled(FOLDER / "sac.frozen.pt", tmp_path, env="Pendulum-v1", statistics="none")
    answer = next(one for one in question.value.answers if "unscaled" in one.overrides.reading)
    record = plan_checkpoint(item_at(FOLDER / "sac.frozen.pt"), answer.overrides, RolloutOptions(), tmp_path)
    assert record.spec.policy.options["reading"] == {"squash": "tanh", "action_scale": "unscaled"}


def test_what_an_export_cannot_do_is_refused():
    with pytest.raises(FormatError, match=r"random\.onnx.*deterministic=True"):
        plan(FOLDER / "random.onnx", env="Pendulum-v1")
    with pytest.raises(MismatchError, match=r"Discrete\(2\)"):
        plan(FOLDER / "ppo_discrete.onnx", env="Acrobot-v1")
    with pytest.raises(UsageError, match=r"ppo\.onnx"):
        plan(FOLDER / "ppo.onnx", env="Pendulum-v1", activation="relu")
    with pytest.raises(UsageError, match="greedy"):
        act(likeliest_policy("ppo_discrete.onnx"), np.zeros((1, 4)), greedy=False)


def test_ppo_that_plays_badly_without_statistics_is_asked_about(tmp_path):
    with pytest.raises(QuestionError, match="--statistics"):
        settled(FOLDER / "ppo.onnx", tmp_path, env="Pendulum-v1")


@pytest.mark.parametrize("name", ["chain.weights.h5", "chain.h5"])
def test_keras_weights_alone_are_bare_weights(name, tmp_path):
    record = settled(FOLDER / name, tmp_path, env="CartPole-v1", activation="tanh", statistics="none")
    actions = act(load_policy(record.spec), np.float32(OUTPUTS[name]["observations"])).actions
    assert actions.tolist() == OUTPUTS[name]["actions"] and len(set(actions)) == 2


def test_keras_weights_with_a_value_beside_the_last_layer(tmp_path):
    shutil.copy(FOLDER / "chain.h5", path := tmp_path / "duelling.h5")
    with h5py.File(path, "a") as file:
        *names, last = file.attrs["layer_names"]
        width = len(file[last][file[last].attrs["weight_names"][0]])
        file.create_group("v").attrs["weight_names"] = ["kernel"]
        file["v/kernel"], file.attrs["layer_names"] = np.ones((width, 1)), [*names, "v", last]
    record = settled(path, tmp_path, env="CartPole-v1", activation="tanh", statistics="none")
    actions = act(load_policy(record.spec), np.float32(OUTPUTS["chain.h5"]["observations"])).actions
    assert actions.tolist() == OUTPUTS["chain.h5"]["actions"]


def test_onnx_reads_no_file_outside_its_folder_and_no_custom_operator(tmp_path):
    data, name = (FOLDER / "rsl_rl_lstm.onnx").read_bytes(), "rsl_rl_lstm.onnx.data"
    shutil.copy(FOLDER / name, tmp_path / name[3:])
    (tmp_path / "run").mkdir()
    (tmp_path / "run/above.onnx").write_bytes(data.replace(name.encode(), f"../{name[3:]}".encode()))
    (tmp_path / "run/alone.onnx").write_bytes(data)
    node = encode_field(4, b"Mine") + encode_field(7, b"my.domain")
    (tmp_path / "run/custom.onnx").write_bytes(data + encode_field(7, encode_field(1, node)))
    for file, fact in (("above", f"../{name[3:]}"), ("alone", name), ("custom", "my.domain")):
        with pytest.raises(FormatError, match=fact):
            plan(tmp_path / f"run/{file}.onnx", env="Pendulum-v1")


def test_torchscript_is_only_read(tmp_path):
    marker = tmp_path / "made"
    with zipfile.ZipFile(FOLDER / "td3.script.pt") as old, zipfile.ZipFile(tmp_path / "saves.pt", "w") as new:
        for name in old.namelist():
            line = f"torch.save(state, {str(marker)!r}); drop = self.drop".encode()
            new.writestr(name, old.read(name).replace(b"drop = self.drop", line))
    torch.jit.script(torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Dropout())).save(
        tmp_path / "drops.pt"
    )
    for name, fact in (("saves.pt", "'save'"), ("drops.pt", "eval")):
        with pytest.raises(FormatError, match=fact):
            plan(tmp_path / name, env="Pendulum-v1")
    assert not marker.exists()


def test_a_scan_lists_damaged_exports_with_their_problem_and_passes_over_data_sets(tmp_path):
    names = ["ppo.onnx", "ppo.pt2", "ppo.trace.pt", "dqn.h5", "dqn.keras"]
    for name in names:
        (tmp_path / name).write_bytes((FOLDER / name).read_bytes()[:900])
    with h5py.File(tmp_path / "transitions.hdf5", "w") as file:
        file["observations"] = np.zeros((5, 3))
    problems = {Path(item.path).name: item.problem for item in scan_paths([tmp_path])}
    assert problems.keys() == set(names) and all(name in problem for name, problem in problems.items())
