import argparse
import io
import os
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from rollscope.errors import FormatError
from rollscope.formats import limits
from rollscope.formats.torch_files import read_tensors, tensor_shapes, tensors_from_bytes
from tests.formats.checkpoints.agents import Payload

GRID = torch.arange(24.0).reshape(4, 6)
TENSORS = {
    "weight": torch.nn.Parameter(GRID / 7),
    "view": GRID[1:, ::2].T,
    "half": GRID.half(),
    "brain": GRID.bfloat16(),
    "count": torch.tensor(3),
    "flags": GRID > 5,
    "empty": torch.zeros(0, 2),
}


def saved(content, form="zip"):
    if form == "safetensors":
        return safetensors.torch.save(
            {name: value.detach().clone().contiguous() for name, value in content.items()}
        )
    torch.save(content, buffer := io.BytesIO(), _use_new_zipfile_serialization=form == "zip")
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["zip", "pre-zip", "safetensors"])
def test_values_and_shapes_equal_torchs(form, tmp_path):
    (path := tmp_path / "weights").write_bytes(saved(TENSORS, form))
    arrays = read_tensors(path)
    assert tensor_shapes(path) == {name: tuple(tensor.shape) for name, tensor in TENSORS.items()}
    for name, tensor in TENSORS.items():
        np.testing.assert_array_equal(arrays[name], tensor.detach().double().numpy())


def test_storages_tagged_cuda_are_read():
    data = saved({"weight": GRID}, "pre-zip").replace(b"\x03\x00\x00\x00cpu", b"\x06\x00\x00\x00cuda:0")
    assert b"cuda" in data
    np.testing.assert_array_equal(tensors_from_bytes(data, source="f")["weight"], GRID)


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ({"state_dict": {"a": GRID}, "settings": argparse.Namespace(seed=1)}, ["a"]),
        (({"a": GRID}, {"a": GRID}), ["0/a", "1/a"]),
        ({"run": {"actor": {"a": GRID}, "b": GRID}}, ["actor/a", "b"]),
    ],
)
def test_nested_tensors_are_named_by_their_route(content, names):
    assert list(tensors_from_bytes(saved(content), source="f")) == names


@pytest.mark.parametrize("form", ["zip", "pre-zip"])
def test_a_whole_module_is_read_as_its_state_dict(form):
    module = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    read = tensors_from_bytes(saved({"model": module}, form), source="f")
    assert list(read) == list(module.state_dict())
    np.testing.assert_array_equal(read["0.weight"], module[0].weight.detach())


@pytest.mark.parametrize("form", ["zip", "pre-zip"])
def test_code_beside_the_tensors_is_refused(form, tmp_path):
    with pytest.raises(FormatError, match="was refused"):
        tensors_from_bytes(saved({"weight": GRID, "extra": Payload(tmp_path / "ran")}, form), source="f")
    assert not (tmp_path / "ran").exists()


def test_a_tensor_cannot_reach_outside_its_storage_or_expand_without_bound():
    with pytest.raises(FormatError, match="over the limit"):
        tensors_from_bytes(saved({"weight": torch.zeros(1).expand(10**6, 10**6)}), source="f")
    data = saved({"weight": GRID}, "pre-zip")
    assert data.count(b"K\x06K\x01\x86") == 1
    with pytest.raises(FormatError, match="damaged"):
        tensors_from_bytes(data.replace(b"K\x06K\x01\x86", b"K\xffK\x01\x86"), source="f")


@pytest.mark.parametrize("form", ["zip", "pre-zip", "safetensors"])
@given(data=st.data())
def test_damaged_files_give_tensors_or_a_format_error(form, data):
    original = saved({"weight": GRID}, form)
    position = data.draw(st.integers(0, len(original) - 1))
    with pytest.raises(FormatError, match=r"f\.pt"):
        tensors_from_bytes(original[:position], source="f.pt")
    try:
        tensors_from_bytes(
            original[:position] + data.draw(st.binary(min_size=1, max_size=1)) + original[position + 1 :],
            source="f.pt",
        )
    except FormatError as error:
        assert "f.pt" in str(error)


@pytest.mark.parametrize(
    ("method", "limit", "complaint"),
    [
        (zipfile.ZIP_DEFLATED, 2**10, "over the limit"),
        (zipfile.ZIP_DEFLATED, 2**30, "zip bomb"),
        (zipfile.ZIP_BZIP2, 2**30, "unusual"),
    ],
)
def test_zip_bombs_are_refused_before_they_are_unpacked(method, limit, complaint, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_ENTRY_BYTES", 2**10)
    with zipfile.ZipFile(io.BytesIO(), "w", method) as archive:
        archive.writestr("zeros", bytes(2**20))
        with pytest.raises(FormatError, match=complaint):
            limits.read_entry(archive, "zeros", limit, source="f")


def test_huge_missing_and_special_files_are_refused_without_being_read(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    os.mkfifo(tmp_path / "pipe")
    for name, complaint in (
        ("huge", "over the limit"),
        ("pipe", "not an ordinary file"),
        ("gone", "cannot be read"),
    ):
        with pytest.raises(FormatError, match=complaint):
            read_tensors(tmp_path / name)
