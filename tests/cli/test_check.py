import pytest

import rollscope

RUN = "demo/runs/ppo/Pendulum-v1_1"
FINAL = f"{RUN}/Pendulum-v1.zip"


def test_a_worse_policy_exits_3_and_a_tolerance_excuses_it(command):
    arguments = ("check", "random", "--env", "Pendulum-v1", "--reference", FINAL, "--episodes", 6)
    code, document, _ = command(*arguments, "--json")
    [found] = document["checks"]
    assert (code, document["passed"], found["verdict"], found["episodes"]) == (3, False, "worse", 6)
    assert found["difference"] == pytest.approx(found["mean"] - document["reference"]["mean"])
    code, text, _ = command(*arguments, "--tolerance", 2000)
    assert code == 0 and "is not shown to be worse than" in text


def test_a_checkpoint_passes_against_itself_and_beats_random():
    same = rollscope.check(FINAL, reference=FINAL, episodes=6)
    assert same.passed and same.candidates[0].difference.value == 0 and len(same.plot().data)
    assert rollscope.check(FINAL, reference="random", episodes=6).to_frame()["verdict"].tolist() == ["better"]


def test_one_that_cannot_be_checked_exits_1_and_the_others_are_reported(command):
    other_env = "demo/runs/ppo/CartPole-v1_2/CartPole-v1.zip"
    code, text, _ = command("check", FINAL, other_env, "gone.zip", "--reference", FINAL, "--episodes", 6)
    assert code == 1 and "None of 1 checkpoint is worse" in text
    assert all(fact in text for fact in ("CartPole-v1", "Pendulum-v1", "--env", "gone.zip"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--reference", RUN), FINAL.rpartition("/")[0]),
        (("--reference", "gone.zip"), "gone.zip does not exist"),
        (("--reference", FINAL, "--episodes", 1), "episodes is 1"),
        (("--reference", FINAL, "--tolerance", "nan"), "tolerance is nan"),
        (("--reference", FINAL, "--confidence", 95), "confidence is 95"),
    ],
)
def test_bad_requests_exit_2(command, arguments, message):
    code, _, error = command("check", FINAL, *arguments)
    assert code == 2 and message in error
