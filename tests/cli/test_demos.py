import pickle
import shlex
import sys

import blosc
import gymnasium as gym
import numpy as np
import pytest
from minigrid.utils.baby_ai_bot import BabyAIBot

from rollscope import audit_reward, open_demos
from rollscope.demos.api import plan_generation
from rollscope.demos.options import GenerationOptions
from rollscope.demos.workers import make_piece
from rollscope.rewards.api.episodes import gather_episodes

LEVEL = "BabyAI-GoToObjS4-v0"
SMALL = ("--env", LEVEL, "--valid-episodes", 0)


@pytest.fixture
def generate(command, tmp_path):
    def run(name, *flags):
        code, result, err = command("demos", "--json", "--demos", tmp_path / name, *flags)
        assert code == 0, err
        return result

    return run


def test_a_babyai_command_line_gives_what_a_plain_loop_does(command, tmp_path, monkeypatch):
    monkeypatch.setenv("BABYAI_STORAGE", str(tmp_path))
    # This level remembers its locked room from one reset to the next, which must not leak.
    level = "BabyAI-SynthS5R2-v0"
    flags = "--model BOT --episodes 20 --valid-episodes 3 --seed 7 --argmax --log-interval 1 --jobs 0"
    code, result, err = command("demos", "--json", "--env", level, *flags.split())
    assert (code, result["episodes"], result["path"]) == (0, 20, f"{tmp_path}/demos/{level}_agent.pkl")
    assert "demos/s" in err
    assert len(open_demos(tmp_path / f"demos/{level}_agent_valid.pkl")) == 3
    entries = pickle.loads((tmp_path / f"demos/{level}_agent.pkl").read_bytes())
    for (mission, packed, directions, actions), ours in zip(
        entries, open_demos(result["path"]).episodes, strict=True
    ):
        env = gym.make(level)
        seen, _ = env.reset(seed=ours.seed)
        bot = BabyAIBot(env)
        for image, direction, action in zip(blosc.unpack_array(packed), directions, actions, strict=True):
            assert np.array_equal(seen["image"], image)
            assert (seen["mission"], seen["direction"], bot.replan()) == (mission, direction, action)
            seen, reward, *_ = env.step(action)
        assert reward == pytest.approx(ours.true_return)
        assert reward > 0


def test_the_bytes_do_not_depend_on_jobs_a_launcher_or_an_interruption(generate, tmp_path):
    flags = (*SMALL, "--episodes", 203)
    generate("one.pkl", *flags, "--jobs", 1, "--save-interval", 1)
    generate("two.pkl", *flags, "--jobs", 2)
    generate(
        "launched.pkl",
        *flags,
        "--jobs",
        2,
        "--job-script",
        shlex.join([sys.executable, "-m", "rollscope", "demos"]),
    )
    plan = plan_generation(
        ["BOT"], tmp_path / "resumed.pkl", GenerationOptions(env=LEVEL, episodes=203, valid_episodes=0)
    )
    make_piece(plan, list(plan.pieces())[-1])
    assert generate("resumed.pkl", *flags)["resumed"] == 3
    assert len({path.read_bytes() for path in tmp_path.glob("*.pkl")}) == 1
    assert len(list(tmp_path.iterdir())) == 8


def test_shift_continues_a_set_and_no_seed_is_shared(generate):
    flags = ("--env", LEVEL, "--valid-episodes", 12, "--filter-steps", 2)
    first, shifted = (
        generate("a.pkl", *flags, "--episodes", 12),
        generate("b.pkl", *flags, "--episodes", 4, "--shift", 8),
    )
    neighbour = generate("c.pkl", *flags, "--episodes", 12, "--seed", 2)
    paths = (first["path"], first["valid_path"], neighbour["path"], neighbour["valid_path"], shifted["path"])
    *sets, later = ([episode.seed for episode in open_demos(path).episodes] for path in paths)
    assert later == sets[0][8:]
    assert len({seed for seeds in sets for seed in seeds}) == 48
    assert first["lengths"]["max"] == 2
    assert (
        f"{first['dropped']} of {first['dropped'] + 12} attempts were dropped"
        in open_demos(first["path"]).notes[0]
    )


def test_a_noise_ladder_is_a_source_for_audit(generate, command, tmp_path):
    flags = ("--episodes", 4, "--epsilon", 0, 0.5, 1, "--keep", "all")
    demos = open_demos(generate("ladder.pkl", *SMALL, *flags)["path"])
    assert [episode.noise for episode in demos.episodes] == [0] * 4 + [0.5] * 4 + [1] * 4
    assert demos.lengths[:4].mean() < demos.lengths[8:].mean()
    audit = audit_reward(lambda state, action, after: -1.0, demos.path)
    assert audit.spearman.value > 0.9


def test_a_range_of_checkpoints_above_a_return(generate):
    flags = (
        "--model",
        "demo/runs/ppo/CartPole-v1_1",
        "--checkpoints",
        0,
        6200,
        "--episodes",
        2,
        "--max-steps",
        60,
    )
    result = generate("dataset.pkl", *flags, "--above", 20, "--sample")
    demos = open_demos(result["path"])
    assert (result["format"], demos.contents.env, len(demos)) == ("drex", "CartPole-v1", 4)
    assert len({episode.name for episode in demos.episodes}) == 2
    assert demos.returns.min() > 20


def test_atari_frames_go_to_a_store_masked(generate):
    flags = ("--env", "BreakoutNoFrameskip-v4", "--model", "random", "--episodes", 1, "--max-steps", 12)
    demos = open_demos(generate("breakout.lmdb", *flags)["path"])
    frames = np.asarray(demos.episodes[0].observations)
    assert (frames.shape, frames[:, :10].any(), frames[:, 10:].any()) == ((13, 84, 84, 4), False, True)
    assert list(demos.action_shares) == ["0 NOOP", "1 FIRE", "2 RIGHT", "3 LEFT"]
    (source,) = gather_episodes([demos.path]).sets
    assert (source.env.id, source.observation_shape) == ("BreakoutNoFrameskip-v4", (84, 84, 4))


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (("--env", "BabyAI-GoToLocl-v0"), "BabyAI-GoToLocal-v0"),
        (("--env", "CartPole-v1"), "CartPole-v1"),
        (("--env", "BabyAI-KeyInBox-v0", "--on-exception", "crash"), "open the door"),
        (("--env", LEVEL, "--model", "noop", "--max-steps", 1), "300 did not succeed"),
        (("--env", "CartPole-v1", "--model", "random", "--keep", "successes"), "is_success"),
        (("--env", LEVEL, "--job-script", "false"), "code 1"),
        (("--env", LEVEL, "--job-script", "true", "--shard-timeout", 0.2), "--shard-timeout"),
        (("--env", LEVEL, "--job-script", "no-such-launcher; true"), "no-such-launcher"),
        (("--env", LEVEL, "--episodes", 0), "episodes is 0"),
    ],
)
def test_a_run_that_cannot_finish_says_why_and_spares_the_file(command, tmp_path, flags, reason):
    (path := tmp_path / "mine.pkl").write_bytes(b"precious")
    code, _, err = command("demos", "--demos", path, "--overwrite", "--jobs", 1, *flags)
    assert (code, path.read_bytes(), list(tmp_path.iterdir())) == (2, b"precious", [path])
    assert reason in err


def test_a_foreign_file_is_not_replaced_unasked(command, tmp_path):
    (path := tmp_path / "mine.pkl").write_bytes(b"precious")
    for arguments in (
        ("demos", *SMALL, "--demos", path),
        ("convert", "demo/demos/BabyAI-PutNextLocal-v0_agent_valid.pkl", path),
    ):
        code, _, err = command(*arguments)
        assert (code, "overwrite" in err, path.read_bytes()) == (2, True, b"precious")


def test_convert_keeps_good_episodes_and_names_actions_outside_the_env(command, tmp_path):
    episodes = [[np.zeros((2, 4)), np.array([0, action]), np.ones(2)] for action in (1, 2, 0)]
    (tmp_path / "dataset.pkl").write_bytes(pickle.dumps(episodes))
    paths = (tmp_path / "dataset.pkl", tmp_path / "trajectories.pkl")
    code, result, _ = command("convert", *paths, "--env", "CartPole-v1", "--json")
    assert (code, result["format"], result["episodes"]) == (1, "atari-irl", 2)
    assert "outside CartPole-v1's 0 to 1" in result["problems"][0]
    assert pickle.loads(paths[1].read_bytes())[0]["actions"].tolist() == [[1, 0], [0, 1]]
