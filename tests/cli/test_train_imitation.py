import pytest

from rollscope import load_imitator
from rollscope.training.api import train

EXPERT = "demo/runs/ppo/Pendulum-v1_1/Pendulum-v1.zip"


def test_a_clone_is_trained_tried_and_rolled_out_like_any_checkpoint(command, tmp_path):
    words = [
        "train",
        "BC",
        "--demos",
        EXPERT,
        "--demo-episodes",
        4,
        "--steps",
        60,
        "--out",
        tmp_path,
        "--json",
    ]
    code, document, _ = command(*words, "--episodes", 2)
    (run,) = document["runs"]
    assert (code, run["path"]) == (0, str(tmp_path / "bc" / "Pendulum-v1_0"))
    own, teacher, random = (sum(one["returns"]) for one in run["trial"]["rollouts"].values())
    assert run["trial"]["gap_closed"] == pytest.approx((own - random) / (teacher - random))

    _, plain, _ = command("rollout", run["path"], "--episodes", 2, "--seed", 500_000, "--json")
    assert plain["rollouts"][0]["returns"] == run["trial"]["rollouts"]["learner"]["returns"]
    for noise in (["--temperature", 2], ["--epsilon", 0.5]):
        noisy = command(*words, "--episodes", 2, *noise)[1]["runs"][0]["trial"]["rollouts"]
        assert sum(noisy["learner"]["returns"]) != own and sum(noisy["demonstrator"]["returns"]) == teacher

    code, document, _ = command(*words, "--episodes", 0, "--seed", 0, 1, "--steps", 2)
    assert code == 2 and "different run: its steps is 60, not 2" in document["error"]
    assert not (tmp_path / "bc" / "Pendulum-v1_1").exists()


def test_airl_reports_live_curves_and_its_rewards_can_be_audited(command, tmp_path):
    (trained,) = train(
        "airl", demos=EXPERT, out=tmp_path, demo_episodes=4, steps=256, n_steps=16, check_episodes=1
    )
    run = load_imitator(trained)
    assert [step for step, _ in trained.curves()["true_return"]] == [128, 256]
    assert [trace.name for trace in run.plot().data][:3] == [
        "True return",
        "Demonstrations",
        "Discriminator accuracy",
    ]
    predicted = []
    for name in ("airl-unshaped.reward", "airl-shaped.reward"):
        code, audit, _ = command("audit", run.path.with_name(name), EXPERT, "--episodes", 4, "--json")
        assert code == 0 and len(audit["episodes"]) == 4
        predicted.append([episode["predicted"] for episode in audit["episodes"]])
    assert predicted[0] != predicted[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--demos", "nowhere.pkl"], "nowhere.pkl does not exist"),
        (["--demos", EXPERT, "--temperature", -1], "temperature is -1"),
        (["--demos", EXPERT, "--epsilon", 2], "epsilon is 2"),
        (["--demos", EXPERT, "--seed", -1], "seed is -1"),
        (["--demos", EXPERT, "--env", "CartPole-v1"], "does not fit CartPole-v1"),
    ],
)
def test_bad_requests_are_refused_before_training(command, tmp_path, flags, message):
    code, _, error = command("train", "bc", "--out", tmp_path, *flags)
    assert code == 2 and message in error and not list(tmp_path.iterdir())
