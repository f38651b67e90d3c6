"""What people publish and Rollscope cannot run is listed, and says what it is."""

import pickle

import h5py
import numpy as np
import pytest
import torch

from rollscope.formats.scan import scan_paths
from rollscope.formats.torch_files import read_tensors
from tests.formats.checkpoints.agents import item_at


class DQNAgent:
    def __init__(self):
        self.memory, self.network = np.zeros(9999), torch.nn.Linear(4, 2)


@pytest.mark.parametrize("name", ["model.pkl", "model.pt"])
def test_a_whole_pickled_agent(name, tmp_path):
    with (tmp_path / name).open("wb") as file:
        (pickle.dump if name.endswith("pkl") else torch.save)(DQNAgent(), file)
    assert "whole pickled" in item_at(tmp_path).problem


def test_a_table_of_bins_that_is_named_after_its_env(tmp_path):
    np.save(tmp_path / "cartpole_by_seed.npy", np.zeros((3, 5, 200)))
    assert not [one for one in scan_paths([tmp_path]) if one.kind == "checkpoint"]
    (tmp_path / "mountain_car.pkl").write_bytes(pickle.dumps(np.zeros((20, 20, 3))))
    assert "binned" in item_at(tmp_path / "mountain_car.pkl").problem


@pytest.mark.parametrize("is_named", [True, False])
def test_a_keras_subclass_is_read_in_the_order_that_its_layers_were_made(is_named, tmp_path):
    layers = {"first": (4, 8), "extra": (8, 6), "layers/dense_2": (6, 2)}
    with h5py.File(path := tmp_path / "actor.weights.h5", "w") as file:
        file.create_group("vars")
        for place, (name, shape) in enumerate(layers.items()):
            file[f"{name}/vars/0"], file[f"{name}/vars/1"] = np.ones(shape), np.ones(shape[1])
            file[f"{name}/vars"].attrs.update({"name": f"dense_{place + 8}"} if is_named else {})
    if is_named:
        assert [one.T.shape for one in read_tensors(path).values()][::2] == list(layers.values())
    else:
        assert "subclass" in (problem := item_at(path).problem) and "damaged" not in problem
