import os
import shutil
import subprocess
import sys

import pytest

import rollscope
from rollscope.errors import OverwriteError, UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.outputs import Output

SCORES = "algorithm,task,seed,score\n" + "".join(
    f"{name},Pendulum-v1,{seed},{-100 * place - seed}\n"
    for place, name in enumerate(("PPO", "Łódź"), start=1)
    for seed in range(3)
)
RANDOM = ("random", "--env", "CartPole-v1", "--episodes", 2)
PENDULUM = "demo/runs/ppo/Pendulum-v1_1"
DEMOS = "demo/imitation/Pendulum-v1_ppo.pkl"


def names(folder):
    return [path.name for path in folder.iterdir()]


@pytest.fixture
def scores(tmp_path):
    (path := tmp_path / "scores.csv").write_text(SCORES, encoding="utf-8")
    return path


def test_our_own_file_is_replaced_until_the_user_edits_it(tmp_path):
    path = tmp_path / "new" / "summary.md"
    Output.at(path).write("one")
    Output.at(path).write("two")
    path.write_text("two, and my remarks")
    with pytest.raises(OverwriteError, match=r"summary\.md"):
        Output.at(path)
    Output.at(path, overwrite=True).write("three")
    assert (path.read_text(), names(path.parent)) == ("three", ["summary.md"])


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    output = Output.at(tmp_path / "film.gif")
    with pytest.raises(OverwriteError), output.writing() as draft:
        draft.write_text("ours")
        output.path.write_text("theirs")
    assert (output.path.read_text(), names(tmp_path)) == ("theirs", ["film.gif"])


def test_an_input_is_kept_under_any_of_its_names(scores, tmp_path):
    (tmp_path / "soft.csv").symlink_to(scores)
    (tmp_path / "hard.csv").hardlink_to(scores)
    (tmp_path / "here").symlink_to(tmp_path)
    for name in ("scores.csv", "soft.csv", "hard.csv", "here/scores.csv", "."):
        with pytest.raises(OverwriteError, match="inputs"):
            Output.at(tmp_path / name, overwrite=True, inputs=[scores])
    ours = Output.at(tmp_path / "ours.csv").write(SCORES)
    with pytest.raises(OverwriteError, match="inputs"):
        Output.at(ours, overwrite=True, inputs=[ours])


def test_a_folder_or_a_pipe_is_never_replaced_by_a_file(tmp_path):
    (folder := tmp_path / "film.gif").mkdir()
    (folder / "notes").write_text("mine")
    os.mkfifo(tmp_path / "pipe.gif")
    for name in ("film.gif", "pipe.gif"):
        with pytest.raises(UsageError, match=name):
            Output.at(tmp_path / name, overwrite=True).write("ours")
    assert (folder / "notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "name", "mine"),
    [
        (("compare", "demo/runs", "--out"), "x.csv", "x.csv"),
        (("compare", "demo/runs", "--out"), "x.pkl", "x_info.json"),
        (("rollout", *RANDOM, "--video"), "x.gif", "x.gif"),
        (("report", PENDULUM, "--out"), "x.html", "x.html"),
        (("fit", "trex", PENDULUM, "--out"), "x.reward", "x.reward"),
        (("compose", "demo", "--csv"), "x.csv", "x.csv"),
        (("compose", "demo", "--video"), "x.mp4", "x.mp4"),
        (("crossplay", "demo/teams", "--video"), "x.mp4", "x.mp4"),
        (("convert", DEMOS), "x.pkl", "x.pkl"),
        (("demos", "--model", *RANDOM, "--valid-episodes", 1, "--demos"), "x.pkl", "x_valid.pkl"),
    ],
)
def test_no_command_replaces_the_users_file(command, tmp_path, arguments, name, mine):
    (tmp_path / mine).write_text("mine")
    code, _, err = command(*arguments, tmp_path / name)
    assert code == 2 and mine in err and "--overwrite" in err
    assert (names(tmp_path), (tmp_path / mine).read_text()) == ([mine], "mine")


def test_a_film_replaces_a_file_when_asked_and_itself_from_then_on(command, tmp_path):
    (film := tmp_path / "x.gif").write_text("mine")
    assert command("rollout", *RANDOM, "--video", film, "--overwrite")[0] == 0
    assert command("rollout", *RANDOM, "--video", film)[0] == 0
    assert film.read_bytes().startswith(b"GIF")


def test_a_table_is_not_replaced_by_its_summary(command, scores):
    assert command("compare", scores, "--out", scores, "--overwrite")[0] == 2
    with pytest.raises(OverwriteError):
        rollscope.compare(scores).save(scores, overwrite=True)
    assert scores.read_text(encoding="utf-8") == SCORES


def test_the_reference_scores_are_an_input_too(scores, tmp_path):
    (reference := tmp_path / "reference.csv").write_text(text := "task,low,high\nAnt,0,1\n")
    with pytest.raises(OverwriteError, match="inputs"):
        rollscope.compare(scores, reference=reference).save(reference, overwrite=True)
    assert reference.read_text() == text


def test_a_checkpoint_is_not_replaced_by_its_report(command, tmp_path):
    run = shutil.copytree(DEMO_FOLDER / "runs/ppo/CartPole-v1_1", tmp_path / "run")
    before = (checkpoint := run / "CartPole-v1.zip").read_bytes()
    code, _, err = command("report", tmp_path, "--out", checkpoint, "--overwrite")
    assert code == 2 and "inputs" in err and checkpoint.read_bytes() == before


def test_demonstrations_are_not_converted_onto_themselves(command, tmp_path):
    copy = tmp_path / "copy.pkl"
    assert command("convert", DEMOS, copy)[0] == 0
    code, _, err = command("convert", copy, copy, "--unique", "--overwrite")
    assert code == 2 and "inputs" in err


def test_results_print_in_a_windows_code_page(scores):
    run = subprocess.run(
        [sys.executable, "-m", "rollscope", "compare", scores],
        env={**os.environ, "PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert run.returncode == 0 and b"-101" in run.stdout and rb"\u0141" in run.stdout
