"""Nothing competes, and nothing is averaged, until its role is established."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from rollscope import RollscopeError, compare
from rollscope.cli.main import main
from rollscope.formats.scan import scan_paths
from tests.logged_runs import evaluations, monitor, scores_of, write

SPINNING_UP = Path(__file__).with_name("spinning_up")
"""Written by Spinning Up's `EpochLogger`: five epochs whose returns are 0, 10, 20, 30 and 40."""


def progress(folder, values, first=100):
    rows = "".join(f"{first + 100 * at},{value}\n" for at, value in enumerate(values))
    return write(folder / "progress.csv", "time/total_timesteps,rollout/ep_rew_mean\n" + rows)


def seeds_in(root, *folders):
    for level, folder in enumerate(folders):
        for seed in range(2):
            progress(root / folder.format(seed), [0, 10 * level + seed])
    return root


def cells(comparison):
    return {(cell["name"], cell["task"]): cell["n"] for cell in comparison.cells}


def test_spinning_ups_progress_is_one_run_named_by_its_config(tmp_path):
    run = shutil.copytree(SPINNING_UP, tmp_path / "1" / "copy")
    write(tmp_path / "notes" / "progress.txt", "Monday: fixed the buffer\nTuesday: tuned, at last\n")
    for source in (tmp_path, run, run / "progress.txt"):
        comparison = compare(source)
        assert (scores_of(comparison), comparison.problems) == ({("ppo", "cartpole", 0): 40}, ())
    assert [item.run for item in scan_paths([tmp_path]) if item.kind == "log"] == [str(run)]


@pytest.mark.parametrize(
    ("folders", "algorithms", "tasks"),
    [
        (
            "DQN-CartPole_S{}_2024-01-08 DDQN-CartPole_S{}_2024-01-09 Duel-CartPole_S{}",
            "DQN DDQN Duel",
            "CartPole",
        ),
        ("DQN-CPV1_S{} DuelDDQN-CPV1_S{} Mine-CPV1_S{} DQN-LLdV2_S{}", "DQN DuelDDQN Mine", "CPV1 LLdV2"),
        ("iql-hopper-medium-v2_{} iql-ant-medium-v2_{}", "iql", "hopper-medium-v2 ant-medium-v2"),
        ("ppo/seed{} mine/seed{}", "ppo mine", None),
        ("sac/cheetah-run/{} sac/maze/{}", "sac", "cheetah-run maze"),
        ("sac/walker/walk/s{} sac/walker/stand/s{}", "sac", "walker-walk walker-stand"),
        ("north/ppo/s{} north/sac/s{} south/ppo/s{}", "ppo sac", "north south"),
    ],
)
def test_an_unfamiliar_name_takes_the_role_that_its_neighbours_show(tmp_path, folders, algorithms, tasks):
    found = cells(compare(seeds_in(tmp_path, *folders.split())))
    assert {name for name, _ in found} == set(algorithms.split())
    assert {task for _, task in found} == set(tasks.split() if tasks else ["unnamed task"])
    assert list(found.values()) == [2] * len(folders.split())


def test_set_ups_without_a_config_or_a_seed_are_not_pooled(tmp_path):
    seeds_in(tmp_path / "ppo" / "Hopper-v4", "small/2024-01-1{}", "large/2024-01-1{}")
    assert cells(compare(tmp_path)) == {("ppo (small)", "Hopper-v4"): 2, ("ppo (large)", "Hopper-v4"): 2}


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ({"names_are": "algorithms"}, {("ppo north", "unnamed task"): 2, ("ppo south", "unnamed task"): 2}),
        ({"names_are": "tasks"}, {("ppo", "north"): 2, ("ppo", "south"): 2}),
        ({"layout": "{algorithm}/{task}/*{seed}"}, {("ppo", "north"): 2, ("ppo", "south"): 2}),
        ({"layout": "{task}/{algorithm}/seed{seed}"}, {("north", "ppo"): 2, ("south", "ppo"): 2}),
    ],
)
def test_names_that_may_be_rivals_or_tasks_are_asked_about(tmp_path, answer, expected):
    seeds_in(tmp_path, "ppo/north/seed{}", "ppo/south/seed{}")
    with pytest.raises(RollscopeError, match=r"(?s)north.*algorithm ppo.*south.*--names-are"):
        compare(tmp_path)
    assert cells(compare(tmp_path, **answer)) == expected


def test_a_question_about_some_runs_does_not_stop_the_others(tmp_path, capsys):
    seeds_in(tmp_path, "a/b/north/seed{}", "a/b/south/seed{}", "ppo_Hopper-v4_{}")
    assert main(["compare", str(tmp_path), "--json"]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert (len(printed["runs"]), "north" in printed["problems"][0]) == (2, True)
    assert main(["compare", str(tmp_path), "--names-are", "algorithms"]) == 0


@pytest.mark.parametrize("layout", ["{method}/{seed}", "runs/*", "{task}/trial{seed}"])
def test_a_layout_that_cannot_be_used_is_named(tmp_path, layout):
    with pytest.raises(RollscopeError) as caught:
        compare(seeds_in(tmp_path, "ppo/seed{}"), layout=layout)
    assert layout in str(caught.value)


@pytest.mark.parametrize(
    ("text", "asked", "answer", "scores"),
    [
        ("seed,Alpha,Beta\n0,1,5\n1,2,6\n", "--names-are", ["--names-are", "algorithms"], [1, 2, 5, 6]),
        (
            "algo,seed,x,return\n" + "".join(f"ppo,0,{x},{x * x}\n" for x in range(5)),
            "step='x'",
            ["--column", "step=x"],
            [16],
        ),
        (
            "ppo,sac\n" + "".join(f"{x},{-x}\n" for x in range(40)),
            "step=row",
            ["--column", "step=row"],
            [35.5, -35.5],
        ),
        (
            "algo,seed,where,score\n"
            + "".join(f"ppo,{seed},{task},{seed}\n" for task in ("Ant", "maze") for seed in (1, 2)),
            "task='where'",
            ["--column", "task=where"],
            [1, 2, 1, 2],
        ),
        (
            "algo,seed,where,score\n"
            + "".join(f"ppo,{seed},{place},{seed}\n" for place in ("cave", "maze") for seed in (1, 2)),
            "task='where'",
            ["--names-are", "algorithms"],
            [1, 2, 1, 2],
        ),
    ],
    ids=["headings", "axis", "rows", "task", "set-up"],
)
def test_unclear_columns_are_asked_about(tmp_path, capsys, text, asked, answer, scores):
    command = ["compare", str(write(tmp_path / "t.csv", text))]
    assert main(command) == 2
    assert asked in capsys.readouterr().err
    assert main([*command, *answer, "--json"]) == 0
    assert [run["score"] for run in json.loads(capsys.readouterr().out)["runs"]] == scores


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("seed,Ant,Hopper\n0,1,5\n", {(None, "Ant", 0): 1, (None, "Hopper", 0): 5}),
        ("step,ppo_s1,ppo_s2\n1,0,0\n2,3,4\n", {("ppo", None, 1): 3, ("ppo", None, 2): 4}),
        (
            "algo,domain,task,seed,score\nppo,dog,run,0,1\nppo,cat,run,0,2\n",
            {("ppo", "dog run", 0): 1, ("ppo", "cat run", 0): 2},
        ),
        ("algo,seed,agent_steps,return\nppo,0,1,0\nppo,0,2,0\nppo,0,3,9\n", {("ppo", None, 0): 9}),
        ("Epoch\tMaxEpRet\tAverageEpRet\tTime\n0\t9\t1\t5\n1\t9\t2\t8\n", {(None, None, None): 2}),
        ("algo,seed,return_std,final_reward_mean\nppo,0,5,1\n", {("ppo", None, 0): 1}),
        (
            "algo,seed,step,episode,return\n"
            + "".join(f"ppo,{seed},50000,{at},{at}\n" for seed in (0, 1) for at in range(5)),
            {("ppo", None, 0): 2, ("ppo", None, 1): 2},
        ),
        (
            "algo,seed,split,score\nppo,0,train,1\nppo,0,test,5\nppo,1,train,2\nppo,1,test,6\n",
            {("ppo", None, 0): 5, ("ppo", None, 1): 6},
        ),
        (
            "Step\tSeed 0\t\tSeed 1\n0\t\t1\t\t2\n5000\t\t30.25\t40.25\n",
            {(None, None, 0): 30.25, (None, None, 1): 40.25},
        ),
    ],
    ids=[
        *("tasks across", "runs across", "domain", "own step name", "one run", "spread"),
        *("one evaluation", "split", "lined up with tabs"),
    ],
)
def test_columns_are_read_as_what_they_are(tmp_path, text, expected):
    found = scores_of(compare(write(tmp_path / "1" / "2" / "3" / "data.csv", text)))
    assert found == expected


@pytest.mark.parametrize("name", ["dqn_seed0.csv", "progress.csv"])
@pytest.mark.parametrize("lengths", [[10, 200, 150, 60, 50], [200] * 5])
def test_the_length_of_each_episode_is_not_the_axis(tmp_path, name, lengths):
    rows = zip(range(5), [10, 200, 150, 60, 50], lengths, strict=True)
    write(tmp_path / name, "episode,reward,steps\n" + "".join(f"{at},{r},{n}\n" for at, r, n in rows))
    assert [run["score"] for run in compare(tmp_path).runs] == [50]


def test_tables_stacked_in_one_file_are_not_averaged(tmp_path):
    part = "Env: {0}\nstep,seed_0,seed_1\n0,0,0\n100,{1},{1}\n"
    with pytest.raises(RollscopeError, match=r"all\.csv.* 2 curves"):
        compare(write(tmp_path / "all.csv", part.format("Ant", 5) + part.format("Hopper", 900)))


def test_a_try_that_was_given_up_is_not_averaged_into_its_seed(tmp_path):
    rows = [f"{x},{x},1" for x in range(5)] + ["0,90,1", "1,90,1"]
    table = write(tmp_path / "t.csv", "\n".join(["step,reward,seed", *rows]))
    assert [run["score"] for run in compare(table, aggregate="avg").runs] == [2]


def test_checkpoints_of_one_seed_are_not_averaged(tmp_path):
    rows = "".join(f"ppo,Ant,{seed},{at},{at}\n" for seed in (0, 1) for at in (100, 200))
    comparison = compare(write(tmp_path / "t.csv", "algo,env,seed,checkpoint,return\n" + rows))
    assert [cell["estimate"] for cell in comparison.cells] == [100, 200]


def test_curves_downloaded_from_tensorboard_are_named_by_run_and_tag(tmp_path):
    for seed in (1, 2):
        for tag, value in (("rollout_ep_rew_mean", 10 * seed), ("train_loss", 0.5)):
            write(tmp_path / f"run-PPO_{seed}-tag-{tag}.csv", f"Wall time,Step,Value\n1,1,0\n2,2,{value}\n")
    assert scores_of(compare(tmp_path)) == {("PPO", None, 1): 10, ("PPO", None, 2): 20}
    with pytest.raises(RollscopeError, match="train_loss"):
        compare(tmp_path / "run-PPO_1-tag-train_loss.csv")


def test_rlkits_variant_names_its_run(tmp_path):
    run = tmp_path / "1360_2021_06_06_22_54_14_0000--s-0"
    progress(run, [0, 7])
    write(run / "variant.json", '{"algorithm": "BEAR", "env_name": "hopper-medium-v0", "seed": 2}')
    assert scores_of(compare(tmp_path)) == {("BEAR", "hopper-medium-v0", 2): 7}


def test_one_task_under_two_spellings_is_one_task_within_its_bounds(tmp_path):
    rows = "ppo,dog-run,0,999\nppo,dog-run,1,700\nsac,dog_run,0,1\nsac,dog_run,1,90\n"
    comparison = compare(write(tmp_path / "t.csv", "algorithm,task,seed,score\n" + rows))
    assert [(cell["task"], cell["low"] >= 0, cell["high"] <= 1000) for cell in comparison.cells] == [
        ("dog-run", True, True)
    ] * 2


def test_a_final_score_of_nan_is_a_divergence_in_the_export_too(tmp_path):
    rows = "".join(f"ppo,Ant,{at},{at}\nsac,Ant,{at},{100 + at if at < 3 else 'nan'}\n" for at in range(5))
    first = compare(write(tmp_path / "t.csv", "algorithm,task,seed,score\n" + rows))
    for comparison in (first, compare(*first.save(tmp_path / "export.csv"))):
        assert "beats" not in comparison.headline() and "2 runs of SAC diverged" in comparison.headline()


def test_notes_that_are_alike_are_said_once(tmp_path):
    for task in range(4):
        for seed, length in enumerate((10, 10, 8, 2)):
            progress(tmp_path / f"ppo/Task{task}-v0/seed{seed}", [*range(length)])
    notes = compare(tmp_path).notes
    assert [sum(fact in note for note in notes) for fact in ("Left out", "budgets")] == [1, 1]


@pytest.mark.parametrize("axis", ["train/global_step", "Relative Time (Process)", "samples"])
def test_a_charts_first_column_is_its_axis(tmp_path, axis):
    text = f"{axis},ppo_s1 - _step,ppo_s1 - rollout/ep_rew_mean\n" + "".join(
        f"{x},{x},{x * x}\n" for x in range(10)
    )
    assert [run["score"] for run in compare(write(tmp_path / "export.csv", text)).runs] == [72.5]


def test_a_sweeps_agent_is_not_the_algorithm(tmp_path):
    rows = [
        f"calm-sweep-{at},agent{at % 3}x,finished,sw1,Ant,{at % 2},{64 << at // 2},{at}" for at in range(4)
    ]
    text = "\n".join(["Name,Agent,State,Sweep,env,seed,width,eval/mean_reward", *rows])
    comparison = compare(write(tmp_path / "export.csv", text))
    assert {cell["name"].rpartition(" ")[2]: cell["estimate"] for cell in comparison.cells} == {
        "(width=64)": 0.5,
        "(width=128)": 2.5,
    }


def test_a_runs_training_and_evaluation_tables_do_not_compete(tmp_path):
    for seed in (0, 1):
        for kind, value in (("train", 1), ("eval", 5)):
            write(tmp_path / f"ppo_Ant-v4_seed{seed}_{kind}.csv", f"step,reward\n1,0\n2,{value}\n")
    assert [(cell["name"], cell["estimate"], cell["n"]) for cell in compare(tmp_path).cells] == [
        ("ppo", 5, 2)
    ]


HALF = [1, 50, 99, "nan", "nan", "nan"]


@pytest.mark.parametrize("form", ["monitor", "progress", "evaluations", "table", "wide", "blank", "jsonl"])
def test_a_diverged_run_is_never_scored_on_its_good_half(tmp_path, form):
    rows = list(enumerate(HALF, 1))
    {
        "monitor": lambda: monitor(tmp_path, HALF),
        "progress": lambda: progress(tmp_path, HALF),
        "evaluations": lambda: evaluations(tmp_path, range(1, 7), np.array(HALF, float)[:, None]),
        "table": lambda: write(
            tmp_path / "t.csv", "algo,step,return,loss\n" + "".join(f"a,{x},{y},1\n" for x, y in rows)
        ),
        "wide": lambda: write(
            tmp_path / "t.csv", "step,ppo - return\n" + "".join(f"{x},{y}\n" for x, y in rows)
        ),
        "blank": lambda: write(
            tmp_path / "t.csv",
            "algo,step,return\n" + "".join(f"a,{x},{y}\n" for x, y in rows).replace("nan", ""),
        ),
        "jsonl": lambda: write(
            tmp_path / "t.jsonl",
            "\n".join(json.dumps({"algo": "a", "step": x, "return": float(y)}) for x, y in rows),
        ),
    }[form]()
    runs = compare(tmp_path, include_unfinished=True).runs
    assert [(run["status"], run["score"]) for run in runs] == [("diverged", None)]


def test_a_log_that_has_no_return_now_and_then_has_not_diverged(tmp_path):
    progress(tmp_path, ["nan", 1, "nan", "nan", 7, "nan"])
    assert compare(tmp_path).runs[0]["score"] == 7


@pytest.mark.parametrize("name", ["PPO_{}", "2024-01-1{}_10-00", "ppo_part{}x", "{}"])
def test_folders_whose_steps_continue_are_one_run(tmp_path, name):
    for part in range(5):
        # Each part but the last logs a step beyond the checkpoint from which the next resumes.
        values = [*range(4 * part, 4 * part + 4), *([-99] if part < 4 else [])]
        progress(tmp_path / name.format(part), values, first=100 + 400 * part)
    assert [run["score"] for run in compare(tmp_path, aggregate="avg").runs] == [9.5]


def test_other_seeds_and_other_algorithms_do_not_continue_a_run(tmp_path):
    progress(tmp_path / "ppo_seed0", [1, 2, 3])
    progress(tmp_path / "ppo_seed1", [4, 5, 6], first=400)
    progress(tmp_path / "sac_seed0", [7, 8, 9], first=400)
    assert len(compare(tmp_path).runs) == 3


def test_letter_case_in_file_names_never_matters(tmp_path):
    monitor(tmp_path / "a", [3], name="Monitor.CSV")
    write(tmp_path / "a" / "CONFIG.JSON", '{"algo": "ppo", "seed": 4}')
    evaluations(tmp_path / "b", [1], [[2]]).rename(tmp_path / "b" / "EVALUATIONS.NPZ")
    assert scores_of(compare(tmp_path / "a" / "Monitor.CSV")) == {("ppo", "Hopper-v4", 4): 3}
    assert compare(tmp_path / "b").runs[0]["score"] == 2


def test_a_table_in_another_encoding_is_reported_and_not_passed_over(tmp_path):
    monitor(tmp_path / "ppo", [3])
    write(tmp_path / "more.csv", "algorithm,task,seed,score\nZoë,Ant,0,1\n".encode("cp1252"))
    assert all(fact in compare(tmp_path).problems[0] for fact in ("more.csv", "UTF-8"))


def test_an_export_beside_its_runs_adds_none(tmp_path, home):
    runs = seeds_in(tmp_path / "runs", "ppo/Ant-v4/small/seed{}", "ppo/Ant-v4/large/seed{}")
    first = compare(runs)
    first.save(runs / "summary.csv")
    assert (compare(runs).cells, len(compare(runs).runs)) == (first.cells, 4)
