import pickle

import numpy as np
import pytest

from rollscope import RollscopeError, compare
from tests.logged_runs import score_frame, scores_of, write

FRAME = score_frame(
    {("ppo", "Ant"): [1.5, 2], ("sac", "Ant"): [3, 4], ("ppo", "Hop"): [5, 6], ("sac", "Hop"): [7, 8]}
)
EXPECTED = {tuple(row[:3]): row[3] for row in FRAME.itertuples(index=False)}


def wide(columns):
    index = [name for name in ("algorithm", "task", "seed") if name != columns]
    table = FRAME.pivot(index=index, columns=columns, values="score")
    return (table.add_prefix("Seed ") if columns == "seed" else table).to_csv()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tidy.csv", FRAME.to_csv()),
        (
            "sheet.csv",
            "Results;;;\n;;;\n" + FRAME.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False),
        ),
        ("total.csv", FRAME.to_csv(index=False) + "Total,,,36.5\n"),
        ("summed.csv", wide("algorithm") + "Total,2,14.5,22\n"),
        ("seeds.csv", wide("seed")),
        ("tasks.csv", wide("task")),
        ("algorithms.csv", wide("algorithm")),
        ("long.csv", FRAME.rename(columns={"score": "value"}).assign(metric="return").to_csv(index=False)),
        ("tidy.parquet", FRAME.to_parquet()),
        ("cut.jsonl", FRAME.to_json(orient="records", lines=True) + '{"algorithm": "pp'),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_every_shape_of_table_gives_the_same_scores(tmp_path, name, content):
    assert scores_of(compare(write(tmp_path / name, content))) == EXPECTED
    assert scores_of(compare(tmp_path)) == EXPECTED


def test_a_frame_may_keep_its_names_in_the_index():
    assert scores_of(compare(FRAME.set_index(["algorithm", "task", "seed"]))) == EXPECTED


def test_rows_of_one_seed_are_episodes_and_not_runs(tmp_path):
    rows = "".join(
        f"ppo,Ant,{seed},{seed * 10 + episode},{episode % 2}\n" for seed in (0, 1) for episode in range(5)
    )
    comparison = compare(write(tmp_path / "t.csv", "algorithm,task,seed,score,length\n" + rows))
    assert [run["score"] for run in comparison.runs] == [2, 12]
    assert comparison.groups[0]["n"] == 2


def test_curves_in_any_row_order_and_names_in_any_case(tmp_path):
    text = "algo,env,seed,step,return\nppo,Ant,0,20,9\nPPO ,ant,0,10,1\nppo,Ant,0,20,5\nppo,Ant,0,30,N/A\n"
    comparison = compare(write(tmp_path / "t.csv", text), aggregate="last")
    assert scores_of(comparison) == {("ppo", "Ant", 0): 7}
    assert comparison.runs[0]["skipped"] == 1


def test_a_sweep_in_a_table_is_not_pooled(tmp_path):
    rows = "".join(f"ppo,Ant,{seed},{width},{width + seed}\n" for width in (64, 256) for seed in (0, 1))
    comparison = compare(write(tmp_path / "t.csv", "algorithm,task,seed,width,score\n" + rows))
    assert {cell["name"]: cell["estimate"] for cell in comparison.cells} == {
        "ppo (width=64)": 64.5,
        "ppo (width=256)": 256.5,
    }


def test_a_weights_and_biases_table_of_runs(tmp_path):
    text = (
        '"Name","State","Runtime","algo","env_id","seed","learning_rate","eval/mean_reward"\n'
        '"calm-sea-1","finished","31","ppo","Ant","1","0.001","10"\n'
        '"warm-sky-2","finished","35","ppo","Ant","2","0.001","20"\n'
        '"dry-leaf-3","crashed","2","ppo","Ant","3","0.001","-5"\n'
    )
    assert list(scores_of(compare(write(tmp_path / "export.csv", text))).values()) == [10, 20, None]


def test_a_weights_and_biases_chart(tmp_path):
    names = [
        f"{run} - eval/mean_reward{edge}"
        for run in ("ppo_Ant-v4_seed1", "sac_Ant-v4_seed1")
        for edge in ("", "__MIN", "__MAX")
    ]
    text = ",".join(["Step", *names]) + "\n10,1,0,9,,,\n20,2,0,9,5,0,9\n"
    comparison = compare(write(tmp_path / "chart.csv", text))
    assert scores_of(comparison) == {("ppo", "Ant-v4", 1): 2, ("sac", "Ant-v4", 1): 5}
    assert comparison.runs[0]["guessed"] == ["algorithm", "seed", "task"]


def test_a_weights_and_biases_chart_of_bands_alone_is_refused(tmp_path):
    text = "Step,ppo - _step,ppo - reward__MIN,ppo - reward__MAX\n10,10,0,9\n20,20,1,9\n"
    with pytest.raises(RollscopeError, match=r"chart\.csv.*no metric"):
        compare(write(tmp_path / "chart.csv", text))


def test_a_stray_cell_is_skipped_and_named(tmp_path):
    comparison = compare(write(tmp_path / "t.csv", FRAME.to_csv(index=False).replace("1.5", "died")))
    assert scores_of(comparison) == EXPECTED | {("ppo", "Ant", 0): None}
    assert any("line 2, column score: 'died' is not a number" in note for note in comparison.notes)


def test_a_column_for_each_algorithm_is_enough_and_a_diverged_score_is_skipped(tmp_path):
    comparison = compare(write(tmp_path / "t.csv", "ppo,sac\n1,11\n2,12\n3,13\n1e300,\n"))
    assert comparison.headline() == "SAC beats PPO."
    assert [group["n"] for group in comparison.groups] == [3, 3]


def test_alfreds_seed_scores(tmp_path):
    content = {"ppo": {"pong": np.array([[1.0, 3], [5, 7]])}, "sac": {"pong": np.array([4.0, 8])}}
    comparison = compare(write(tmp_path / "benchmark_seed_scores.pkl", pickle.dumps(content)))
    assert [(run["algorithm"], run["task"], run["score"]) for run in comparison.runs] == [
        ("ppo", "pong", 2),
        ("ppo", "pong", 6),
        ("sac", "pong", 4),
        ("sac", "pong", 8),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "algorithm,task,seed,score\n", "no rows"),
        ("t.csv", "item,price\ntea,3\n", "Name its columns algorithm, task, seed and score"),
        ("t.csv", "algorithm;task;seed;score\nppo;Ant;0;1,234\n", "could be 1.234 or 1234"),
        ("t.csv", "algorithm,task,seed,score\nppo,Ant,0,3 points\n", "'3 points' is not a number"),
        ("t.csv", "algorithm,task,seed,acc,loss\nppo,Ant,0,1,2\n", "Choose a metric from: acc, loss"),
        ("t.parquet", "PAR1 cut", r"t\.parquet cannot be read"),
        ("t.jsonl", "[1]\n", "one whole object on each line"),
        ("x_seed_scores.pkl", pickle.dumps([1]), "not a dict of dicts"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_table_that_cannot_be_used_says_why(tmp_path, name, content, message):
    with pytest.raises(RollscopeError, match=message):
        compare(write(tmp_path / name, content))
