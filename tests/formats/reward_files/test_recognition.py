import zipfile
from pathlib import Path

import numpy as np

from rollscope.formats.scan import scan_paths
from tests.rewards.toys import published_weights, save_params


def test_each_kind_of_file_is_listed_and_a_bad_one_is_named(tmp_path):
    for member in "01":
        save_params(tmp_path / "ensemble_pong" / member / "reward.params", published_weights())
    save_params(tmp_path / "enduro_stripped.params", published_weights((16, 32, 32, 16), 128, 64))
    (tmp_path / "cut.params").write_bytes((tmp_path / "enduro_stripped.params").read_bytes()[:200])
    texts = {
        "run.txt": "0.6,0.8,-3\n" * 3,
        "notes.txt": "1,2,-3\n" * 3,
        "a_fcounts.txt": "1,2",
        "a_pred.txt": "1",
    }
    for name, text in {**texts, "labels.csv": "A,B,label\n1,2,1\n"}.items():
        (tmp_path / name).write_text(text)
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        archive.write(tmp_path / "run.txt", "run.txt")
    np.save(tmp_path / "frames.npy", np.zeros((2, 1, 84, 84, 4), np.uint8))

    items = {Path(item.path).name: item for item in scan_paths([tmp_path])}
    assert {name: item.kind for name, item in items.items()} == {
        **dict.fromkeys(("ensemble_pong", "reward.params", "enduro_stripped.params", "cut.params"), "reward"),
        "run.txt": "chain",
        "run.zip": "chain",
        "a_fcounts.txt": "counts",
        "a_pred.txt": "predictions",
        "labels.csv": "preferences",
        "frames.npy": "demonstrations",
    }
    assert (items["ensemble_pong"].env, items["ensemble_pong"].details) == (
        "PongNoFrameskip-v4",
        {"members": 2},
    )
    assert items["enduro_stripped.params"].algorithm == "Bayesian REX"
    assert [name for name, item in items.items() if item.problem] == ["cut.params"]


def test_the_published_files(corpus):
    items = {Path(item.path).name: item for item in scan_paths([corpus / "trex", corpus / "drex"])}
    assert len(items) == 8
    assert items["breakout_five_bins_noop_earlystop.params"].algorithm == "D-REX"
    assert items["seaquest_progress_masking.params"].env == "SeaquestNoFrameskip-v4"
    assert not any(item.problem for item in items.values())
