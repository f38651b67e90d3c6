import json
import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from rollscope.files import DEMO_FOLDER

AGENT = "demo/runs/ppo/CartPole-v1_2/CartPole-v1.zip"
TINY = ("--import", "tests.tiny_envs")


def in_own_process(home, *arguments):
    command = [sys.executable, "-m", "rollscope", *map(str, arguments), "--json"]
    environment = {**os.environ, "ROLLSCOPE_HOME": str(home)}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def test_published_agents_give_their_returns_with_any_number_of_workers(corpus, tmp_path):
    names = ["ppo/CartPole-v1_1", "sac/Pendulum-v1_1"]
    expected = json.loads((corpus / "zoo-expected.json").read_text())
    arguments = ["rollout", *(corpus / "zoo" / name for name in names), "--episodes", 20, "--greedy"]
    one, two = (in_own_process(tmp_path / str(n), *arguments, "--workers", n) for n in (1, 2))
    assert one == two and one["episodes_run"] == 40
    for name, rollout in zip(names, one["rollouts"], strict=True):
        assert rollout["returns"] == pytest.approx(expected[name]["returns"], abs=0.5)


def test_what_a_simulator_prints_stays_out_of_the_json(tmp_path):
    env = ("--env", "TinyFaulty-v0", "--env-kwargs", '{"fault": "chatter"}')
    assert in_own_process(tmp_path, "rollout", "noop", *env, *TINY)["rollouts"][0]["lengths"] == [3] * 20


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["no/such/folder"], ["no/such/folder does not exist"]),
        (["{empty}"], ["holds no checkpoints"]),
        (["{cut}"], ["cut.zip"]),
        (["noop"], ["needs an env"]),
        (["noop", "--env", "CartPol-v1"], ["CartPole-v1"]),
        (["noop", "--env", "CartPole-v1", "--env-kwargs", '{"wings": 2}'], ["wings"]),
        ([AGENT, "--env", "Pendulum-v1"], ["Discrete(2)", "Box", "4", "3"]),
        ([AGENT, "--episodes", "0"], ["episodes is 0"]),
        ([AGENT, "--episodes", "-3"], ["episodes is -3"]),
        ([AGENT, "--seed", "-1"], ["seed is -1"]),
        ([AGENT, "--epsilon", "nan"], ["epsilon", "nan"]),
        ([AGENT, "--epsilon", "2"], ["from 0 to 1"]),
        ([AGENT, "--workers", "0"], ["workers is 0"]),
        ([AGENT, "--video", "film.avi"], [".gif or .mp4"]),
        ([AGENT, "--import", "no_such_module"], ["--import no_such_module failed"]),
    ],
)
def test_bad_input_exits_2_with_a_message(arguments, said, command, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.zip").write_bytes((DEMO_FOLDER.parent / AGENT).read_bytes()[:9000])
    paths = {"{empty}": tmp_path / "empty", "{cut}": tmp_path / "cut.zip"}
    code, document, err = command("rollout", *(paths.get(word, word) for word in arguments), "--json")
    assert code == 2 and "Traceback" not in err
    assert all(words in err and words in document["error"] for words in said)


def test_one_bad_checkpoint_fails_alone(command, tmp_path):
    good = shutil.copy(DEMO_FOLDER.parent / AGENT, tmp_path / "good.zip")
    (tmp_path / "cut.zip").write_bytes(good.read_bytes()[:9000])
    code, document, _ = command("rollout", tmp_path, "--env", "CartPole-v1", "--episodes", 2, "--json")
    bad, scored = sorted(document["rollouts"], key=lambda rollout: rollout["policy"])
    assert (code, bad["returns"], bad["mean"], scored["error"], len(scored["returns"])) == (
        1,
        [],
        None,
        None,
        2,
    )
    assert "cut.zip" in bad["error"]
    assert command("scan", tmp_path, "--json")[0] == 1


def test_a_policy_that_never_finishes_is_capped_and_marked(command):
    env = ("--env", "TinyCount-v0", "--env-kwargs", '{"length": 1e9}')
    code, document, _ = command("rollout", "noop", *env, *TINY, "--episodes", 2, "--json")
    [rollout] = document["rollouts"]
    assert (code, rollout["lengths"], rollout["capped"]) == (0, [10_000] * 2, [True] * 2)
    assert "No episode finished" in rollout["notes"][0] and "count as one" in rollout["notes"][1]


def test_scores_survive_a_failed_video(command, tmp_path):
    arguments = ("rollout", "noop", "--env", "TinyBlind-v0", *TINY, "--video", tmp_path / "film.gif")
    code, document, err = command(*arguments, "--json")
    assert (code, document["rollouts"][0]["returns"], document["video"]) == (1, [3] * 20, None)
    assert "no screen" in err


def test_a_video_shows_the_policies_side_by_side(command, tmp_path):
    code, out, _ = command(
        "rollout", "noop", "random", "--env", "TinyCount-v0", *TINY, "--video", tmp_path / "a.gif"
    )
    assert code == 0 and "a.gif" in out
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 4 and gif.width > 2 * gif.height


def test_scan_follows_the_contract(command):
    code, document, _ = command("scan", AGENT, "--json")
    [item] = document["items"]
    expected = {"kind": "checkpoint", "env": "CartPole-v1", "algorithm": "PPO", "seed": 1, "step": 15_000}
    assert code == 0 and item.items() >= {**expected, "problem": None}.items()
    assert command("scan", "no/such/folder")[0] == 2
