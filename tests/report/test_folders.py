import shutil

from rollscope.files import DEMO_FOLDER
from rollscope.formats.items import Item
from rollscope.report import folder_parts
from rollscope.report.api import write_report
from tests.logged_runs import monitor


def write_logs(folder):
    for name, mean in (("ppo", 0), ("sac", 100)):
        for seed in range(3):
            monitor(folder / name / f"seed{seed}", [0, mean + seed])


def test_a_bad_file_and_a_reward_without_episodes_do_not_stop_the_rest(command, home, tmp_path):
    write_logs(runs := tmp_path / "top secret" / "runs")
    (runs / "ppo" / "seed0" / "model.zip").write_bytes(b"PK\x03\x04 cut")
    shutil.copy(DEMO_FOLDER / "rewards" / "acrobot-trex.reward", runs)
    code, output, errors = command(
        "report", runs, "--out", tmp_path / "r.html", "--title", "Friday", "--json"
    )
    assert code == 1 and "model.zip" in errors and len(output["errors"]) == 1
    assert "Acrobot-v1" in output["notes"][0]
    page = (tmp_path / "r.html").read_text()
    assert "<h1>Friday</h1>" in page and "SAC beats PPO on Hopper-v4." in page
    assert (
        "runs/ppo/seed0/model.zip" in page and "rollscope compare runs" in page and "top secret" not in page
    )
    assert not (home / "boards").exists(), "A folder's report leaves the pinboard alone."


def test_a_part_that_crashes_is_named_and_the_next_is_written(tmp_path, monkeypatch):
    write_logs(tmp_path / "runs")
    parts = folder_parts.FolderParts.parts
    monkeypatch.setattr(
        folder_parts.FolderParts, "parts", lambda self: [("The first", lambda _: 1 / 0), *parts(self)]
    )
    report = write_report(tmp_path / "runs", out=tmp_path / "r.html")
    assert report.errors == ["The first: ZeroDivisionError: division by zero"] and len(report.titles) == 2


def test_candidates_span_a_run_and_include_its_last_and_its_best_model():
    def spread(count):
        items = [Item(path=str(step), kind="checkpoint", format="sb3") for step in range(1, count + 1)]
        best = Item(path="best", kind="checkpoint", format="sb3", details={"role": "best"})
        return [item.path for item in folder_parts._spread([*items, best], 4)]

    assert [spread(10), spread(2), spread(0)] == [["3", "5", "8", "10", "best"], ["1", "2", "best"], ["best"]]
