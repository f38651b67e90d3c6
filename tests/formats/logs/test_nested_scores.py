"""Scores under keys: in nested JSON, and in the sheets of a workbook."""

import json
from itertools import product

import openpyxl
import pandas as pd
import pytest

from rollscope import RollscopeError, compare
from tests.logged_runs import scores_of, write

SEEDS = {"ppo": [3.0, 1.0, 2.0], "mine": [5.0, 6.0, 4.0]}
TASKS = ("Hopper-v4", "Ant-v4")
SCORES = {
    (name, task, at): one for name, own in SEEDS.items() for task in TASKS for at, one in enumerate(own, 1)
}
LEAVES = {
    "scores": lambda own: own,
    "by seed": lambda own: dict(enumerate(own, 1)),
    "curves by seed": lambda own: {f"seed_{at}": [0, 0, one] for at, one in enumerate(own, 1)},
    "rows": lambda own: [{"seed": at, "score": one} for at, one in enumerate(own, 1)],
    "beside their mean": lambda own: {"mean_return": 0, "returns": own, "seeds": [1, 2, 3]},
    "shared steps": lambda own: {"steps": [10, 20], "returns": [[0, one] for one in own]},
    "a list of curves": lambda own: [[0, 0, 0, one] for one in own],
}


def workbook(path, sheets, merged=()):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(path)


@pytest.mark.parametrize("leaf", LEAVES)
@pytest.mark.parametrize("tasks_first", [False, True])
def test_nested_json_is_found_in_either_order(leaf, tasks_first, tmp_path):
    by_task = {task: {name: LEAVES[leaf](own) for name, own in SEEDS.items()} for task in TASKS}
    by_name = {name: {task: by_task[task][name] for task in TASKS} for name in SEEDS}
    write(tmp_path / "results.json", json.dumps({"results": by_task if tasks_first else by_name}))
    assert scores_of(compare(tmp_path, aggregate="last")) == SCORES


@pytest.mark.parametrize(
    "content", [{"ppo": [1, 3, 2]}, {"ppo": {"Ant-v4": [1, 2, 4, 3, 5, 6, 2.5, 9, 12, 2e1]}}]
)
def test_a_list_that_may_be_a_curve_is_asked_about(content, tmp_path):
    write(tmp_path / "results.json", json.dumps(content))
    with pytest.raises(RollscopeError, match="step=list_index"):
        compare(tmp_path)
    assert len(compare(tmp_path, columns={"step": "list_index"}).runs) == 1
    assert len(compare(tmp_path, columns={"seed": "list_index"}).runs) > 2


def test_settings_and_a_matrix_of_runs_by_tasks_give_no_score(tmp_path):
    write(tmp_path / "nets.json", json.dumps({"ppo": {"Ant-v4": {"hidden": [64, 64, 32], "lr": 0.1}}}))
    matrix = write(tmp_path / "atari.json", json.dumps({"ppo": [[1, 2, 3, 4, 5], [2, 3, 4, 5, 6]]}))
    with pytest.raises(RollscopeError, match="no logs"):
        compare(tmp_path)
    with pytest.raises(RollscopeError, match=r"atari\.json"):
        compare(matrix)


def test_a_workbook_with_a_sheet_for_each_task_a_summary_and_merged_names(tmp_path):
    rows = [["Final scores"], ["Algorithm", "Seed", "Score"]]
    rows += [[name, at, one] for name, own in SEEDS.items() for at, one in enumerate(own, 1)]
    sheets = {"Summary": [["Algorithm", "Score"], ["ppo", 99]]} | dict.fromkeys(TASKS, rows)
    workbook(tmp_path / "results.xlsx", sheets, merged=("A3:A5", "A6:A8"))
    comparison = compare(tmp_path)
    assert scores_of(comparison) == SCORES
    assert any("Summary" in note for note in comparison.notes)


def test_sheets_that_repeat_a_seed_are_not_averaged(tmp_path):
    header = ["algorithm", "task", "seed", "score"]
    sheets = {name: [header, ["ppo", "Ant-v4", 1, score]] for name, score in (("old", 1), ("new", 3))}
    workbook(tmp_path / "results.xlsx", sheets)
    assert sorted(run["score"] for run in compare(tmp_path).runs) == [1, 3]


def test_a_cut_workbook_is_refused_by_name(tmp_path):
    workbook(path := tmp_path / "results.xlsx", {"a": [["algorithm", "score"], ["ppo", 1]]})
    with pytest.raises(RollscopeError, match=r"results\.xlsx"):
        compare(write(path, path.read_bytes()[:-50]))


ROWS = [
    {"algorithm": name, "task": task, "seed": seed, "score": one}
    for (name, task, seed), one in SCORES.items()
]


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
def test_a_gzipped_table_reads_as_the_plain_one_up_to_a_limit(suffix, tmp_path, monkeypatch):
    frame, path = pd.DataFrame(ROWS), tmp_path / f"scores.{suffix}.gz"
    frame.to_csv(path) if suffix == "csv" else frame.to_json(path, orient="records", lines=suffix == "jsonl")
    assert scores_of(compare(tmp_path)) == SCORES
    with pytest.raises(RollscopeError, match=r"cut\..*cannot be read"):
        compare(write(tmp_path / f"cut.{suffix}.gz", path.read_bytes()[:-20]))
    monkeypatch.setattr("rollscope.formats.tables.layout.MAX_PACKED_TEXT_BYTES", 100)
    with pytest.raises(RollscopeError, match="Unpack"):
        compare(path.rename(tmp_path / f"large.{suffix}.gz"))


def test_curves_that_follow_one_another_are_asked_about_and_may_be_seeds(tmp_path):
    rows = [
        {"Iteration": step, "Value": step * one, "Agent": name}
        for name, own in SEEDS.items()
        for one in own
        for step in (0, 0.5, 1)
    ]
    path = write(tmp_path / "Ant-v4.json", json.dumps(rows))
    with pytest.raises(RollscopeError, match="seed=curve"):
        compare(path)
    scores = scores_of(compare(path, columns={"seed": "curve"}))
    assert scores == {key: one for key, one in SCORES.items() if key[1] == "Ant-v4"}


def test_marl_evals_steps_are_a_curve_and_other_deep_keys_are_asked_about(tmp_path):
    def results(count):
        tasks = {task: {name: {} for name in SEEDS} for task in ("red", "blue")}
        for task, name, (seed, at) in product(tasks, SEEDS, enumerate(range(3), 1)):
            one = SEEDS[name][at]
            steps = {f"step_{k}": {count: 10 * k, "return": [0, k * one]} for k in (1, 2)}
            tasks[task][name][f"seed_{seed}"] = steps | {"absolute_metrics": {"return": [99]}}
        return json.dumps({"maze": tasks})

    write(tmp_path / "a/results.json", results("step_count"))
    expected = {
        (name, f"maze {task}", seed): one
        for (name, _, seed), one in SCORES.items()
        for task in ("red", "blue")
    }
    assert scores_of(compare(tmp_path / "a")) == expected
    with pytest.raises(RollscopeError, match="--column task"):
        compare(write(tmp_path / "other.json", results("count")))
