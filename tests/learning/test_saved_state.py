import json
import zipfile

import numpy as np
import pytest
import torch

from rollscope.errors import FormatError, UsageError
from rollscope.learning import saved_state
from rollscope.learning.run_record import (
    CURVES_FILE,
    RECORD_FILE,
    STATE_FILE,
    RunRecord,
    check_folder,
    read_curves,
)
from rollscope.learning.saved_state import load_state, save_state

RECORD = RunRecord(method="ppo", seed=0, settings={"steps": 5, "demos": ("a",)})


def test_a_state_comes_back_as_it_was_with_no_pickle(tmp_path):
    rng = np.random.default_rng(3)
    save_state(tmp_path, {"rng": rng.bit_generator.state, "adam": {0: (torch.ones(2), np.float32(2))}})
    state, again = load_state(tmp_path), np.random.default_rng()
    again.bit_generator.state = state["rng"]
    assert again.random() == rng.random()
    assert torch.equal(state["adam"][0][0], torch.ones(2)) and state["adam"][0][1] == 2
    assert zipfile.ZipFile(tmp_path / STATE_FILE).namelist() == ["header.npy", "array0.npy"]


def test_a_damaged_or_newer_state_is_refused_by_name(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved_state, "_FORMAT", 2)
        save_state(tmp_path, {})
    with pytest.raises(FormatError, match="newer Rollscope"):
        load_state(tmp_path)
    (tmp_path / STATE_FILE).write_bytes((tmp_path / STATE_FILE).read_bytes()[:40])
    with pytest.raises(FormatError, match=r"resume\.state is damaged.*Delete it"):
        load_state(tmp_path)


def test_a_folder_is_taken_only_if_it_is_free_or_holds_this_run(tmp_path):
    assert check_folder(tmp_path / "new" / "run", RECORD) is None
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UsageError, match=tmp_path.name):
        check_folder(tmp_path, RECORD)
    with pytest.raises(UsageError, match=r"notes\.txt"):
        check_folder(tmp_path / "notes.txt" / "run", RECORD)
    RECORD.write(tmp_path)
    assert check_folder(tmp_path, RECORD).state == "unfinished"
    with pytest.raises(UsageError, match=r"steps\b.* 5\b.* 6\b"):
        check_folder(tmp_path, RunRecord(method="ppo", seed=0, settings={"steps": 6}))
    for text, message in (("[1]", "does not describe a run"), (json.dumps({"format": 2}), "newer Rollscope")):
        (tmp_path / RECORD_FILE).write_text(text)
        with pytest.raises(FormatError, match=message):
            check_folder(tmp_path, RECORD)


def test_a_resumed_curve_replaces_what_was_lost_and_skips_a_torn_line(tmp_path):
    lines = [{"step": step, "return": value} for step, value in ((1, 1), (2, 2), (3, 3), (2, 20))]
    (tmp_path / CURVES_FILE).write_text("\n".join(map(json.dumps, lines)) + '\n{"step": 3, "ret')
    assert read_curves(tmp_path) == {"return": [(1, 1), (2, 20)]}
