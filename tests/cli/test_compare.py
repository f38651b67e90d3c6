import numpy as np
import pytest

from tests.logged_runs import monitor, score_frame, write


def test_the_demo_gets_a_verdict_with_no_flags(command):
    code, out, _ = command("compare", "demo", "--json")
    assert code == 0
    assert out["verdict"].startswith("PPO beats TRPO on Pendulum-v1")
    assert {"path", "algorithm", "task", "seed", "score"} <= out["runs"][0].keys()
    assert [(group["name"], group["n"]) for group in out["groups"]] == [("ppo", 10), ("trpo", 10)]
    assert all(group["low"] < group["estimate"] < group["high"] for group in out["groups"])
    assert command("compare", "demo")[1].startswith(out["verdict"])


def test_the_zoo_is_scored_in_full_with_no_interval_and_no_ranking(command, corpus):
    code, out, _ = command("compare", corpus / "zoo", "--json")
    logs = sorted((corpus / "zoo").glob("*/*/evaluations.npz"))
    means = {str(path.parent): np.load(path)["results"].mean(axis=1) for path in logs}
    expected = {path: each[int(0.8 * len(each)) :].mean() for path, each in means.items()}
    assert code == 0
    assert {run["path"]: run["score"] for run in out["runs"]} == pytest.approx(expected)
    assert all(row["low"] is None and row["high"] is None for row in out["groups"] + out["cells"])
    assert len({tuple(group["tasks"]) for group in out["groups"]}) == 1
    assert "none is ranked" in out["verdict"]


@pytest.mark.parametrize(("statistic", "expected"), [("iqm", 3), ("mean", 21.8), ("median", 2)])
def test_a_table_needs_no_flags(command, tmp_path, statistic, expected):
    table = write(tmp_path / "t.csv", score_frame({("a", "x"): [0, 1, 2, 6, 100]}).to_csv(index=False))
    code, out, _ = command("compare", table, "--statistic", statistic, "--out", tmp_path / "t.md", "--json")
    assert (code, out["groups"][0]["estimate"]) == (0, pytest.approx(expected))
    assert f"| x | {expected} (" in (tmp_path / "t.md").read_text()


def test_an_unreadable_log_gives_exit_code_1_and_the_others_are_reported(command, tmp_path):
    monitor(tmp_path / "ppo" / "seed0", [3])
    write(tmp_path / "ppo" / "seed1" / "evaluations.npz", "cut")
    code, out, _ = command("compare", tmp_path, "--json")
    assert (code, [run["score"] for run in out["runs"]]) == (1, [3, None])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["{}/absent"], "absent"),
        (["{}"], "no logs"),
        (["demo", "--metric", "retrun"], "retrun"),
        (["demo", "--out", "{}/a.docx"], ".csv, .md"),
        (["demo", "--metric", "evaluation_runs", "--episodes", "0"], "episodes is 0"),
    ],
)
def test_bad_input_gives_exit_code_2_and_a_message(command, tmp_path, arguments, message):
    code, _, error = command("compare", *(argument.format(tmp_path) for argument in arguments))
    assert code == 2
    assert message in error
