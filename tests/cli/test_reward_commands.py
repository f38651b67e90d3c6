import pickle
import re

import numpy as np
import pytest
import yaml

import rollscope
from tests.rewards.toys import published_weights, save_params

RUN = "demo/runs/ppo/Pendulum-v1_1"
TREX, BREX = "demo/rewards/pendulum-trex.reward", "demo/rewards/pendulum-brex.reward"


def test_fit_on_rollout_ids_then_audit_on_the_later_checkpoints(command, tmp_path):
    ids = [one["id"] for one in command("rollout", RUN, "--json")[1]["rollouts"]]
    code, fitted, _ = command("fit", "trex", *ids[:5], "--updates", 40, "--out", tmp_path / "mine", "--json")
    assert (code, fitted["path"], fitted["episodes"]) == (0, str(tmp_path / "mine"), 100)
    assert [item.kind for item in rollscope.scan(tmp_path)] == ["reward"]

    code, audit, _ = command("audit", fitted["path"], *ids[4:], "--json")
    assert (code, audit["transform"], audit["warnings"], audit["length_spearman"]) == (0, "raw", [], None)
    assert min(audit["spearman"], audit["pearson"], audit["kendall"], audit["partial_spearman"]) > 0.6
    assert [one["true"] for one in audit["episodes"][-20:]] == pytest.approx(
        rollscope.find_rollout(ids[-1]).returns
    )
    assert [one["group"] == "Demonstrations" for one in audit["episodes"]] == [True] * 20 + [False] * 100
    assert command("audit", fitted["path"], *ids[4:], "--json")[1] == audit


def test_bad_sources_fail_alone_and_all_bad_is_bad_input(command, corpus, tmp_path):
    hopper = corpus / "drex/hopper/dataset.pkl"
    code, audit, _ = command("audit", TREX, f"{RUN}/Pendulum-v1.zip", hopper, "0" * 12, tmp_path, "--json")
    assert (code, len(audit["episodes"]), len(audit["errors"])) == (1, 20, 3)
    code, _, error = command("audit", TREX, hopper)
    assert code == 2
    assert re.search(r"\b3\b.*dataset\.pkl.*\b11\b", error)


def test_fit_refuses_to_replace_another_file_or_to_rank_ties(command, tmp_path):
    tied = tmp_path / "dataset.pkl"
    tied.write_bytes(pickle.dumps([[np.ones((4, 2)), np.ones((4, 1)), np.ones(4)]] * 3))
    assert "among the inputs" in command("fit", "trex", tied, "--out", tied)[2]
    code, _, error = command("fit", "T-REX", tied, "--out", tmp_path / "out")
    assert (code, "tied" in error, (tmp_path / "out").exists()) == (2, True, False)


def test_the_published_breakout_net_gets_the_length_warning(command, corpus):
    env = ("--env", "BreakoutNoFrameskip-v4")
    rollouts = command("rollout", "random", *env, "--episodes", 8, "--json")[1]["rollouts"]
    net = corpus / "trex/breakout_progress_masking.params"
    code, audit, _ = command("audit", net, rollouts[0]["id"], "--transform", "sigmoid", "--json")
    assert (code, audit["transform"]) == (0, "sigmoid")
    assert min(audit["spearman"], audit["length_spearman"]) > 0.8
    assert "length" in audit["warnings"][0]


def test_frames_without_a_true_reward_are_still_scored(command, tmp_path):
    net = save_params(tmp_path / "pong.params", published_weights())
    frames = np.random.default_rng(0).integers(256, size=(3, 1, 84, 84, 4), dtype=np.uint8)
    for content in (frames, frames // 2):
        np.save(tmp_path / "demo.npy", content)
        code, audit, _ = command("audit", net, tmp_path / "demo.npy", "--json")
        direct = rollscope.load_reward(net)(content[:, 0], np.zeros(3), content[:, 0]).sum()
        assert (code, audit["spearman"], audit["episodes"][0]["true"]) == (0, None, None)
        assert audit["episodes"][0]["predicted"] == pytest.approx(direct, abs=1e-5)


def test_bound_gives_the_hand_computed_table(command, tmp_path):
    weights = [*[0] * 5000, *np.repeat(np.arange(100)[::-1], 20)]
    (tmp_path / "chain.txt").write_text("".join(f"{weight},1,-2\n" for weight in weights))
    (tmp_path / "agent.txt").write_text("2,10\n7,9")
    (tmp_path / "long.txt").write_text("2,10,3\n7,9")
    code, found, _ = command(
        "bound", *(tmp_path / name for name in ("chain.txt", "agent.txt", "long.txt")), "--json"
    )
    (row,) = found["policies"]
    assert (row["name"], row["mean"], row["var"], row["cvar"], row["true_mean"]) == ("agent", 109, 20, 14, 8)
    assert (code, "2 weights, but long has 3" in found["errors"][0]) == (1, True)
    assert command("bound", tmp_path / "chain.txt", tmp_path / "agent.txt", "--alpha", 2)[0] == 2


def test_exported_counts_and_chain_give_the_pages_table(command, tmp_path):
    files = command("audit", BREX, RUN, "--export-counts", tmp_path, "--json")[1]["counts"]
    expected = rollscope.audit_reward(BREX, RUN).bounds(alpha=0.1).to_frame().to_dict("records")
    command("audit", BREX, RUN, "--export-chain", tmp_path / "chain.txt")
    for chain in (BREX, tmp_path / "chain.txt"):
        found = command("bound", chain, *files, "--alpha", 0.1, "--json")[1]["policies"]
        for column in ("mean", "var", "cvar", "episode_sd", "true_mean"):
            assert [row[column] for row in found] == pytest.approx([row[column] for row in expected])


def test_train_on_a_learned_reward_logs_the_true_return_beside_it(command, tmp_path):
    short = ("--steps", 400, "--n-envs", 1, "--checkpoints", 1, "--hyperparameters", '{"n_steps": 128}')
    request = ("train", "PPO", "--env", "Pendulum-v1", *short, "--out", tmp_path, "--json")
    code, trained, _ = command(*request, "--reward", TREX, "--seed", 3)
    run = tmp_path / "ppo/Pendulum-v1_3"
    assert (code, trained["runs"][0]["path"]) == (0, str(run))
    logged = np.loadtxt(run / "learned_reward.csv", delimiter=",", skiprows=2)
    assert logged[:, 1] == pytest.approx(
        np.loadtxt(run / "0.monitor.csv", delimiter=",", skiprows=2)[:, 0], abs=0.01
    )
    assert np.abs(logged[:, 2] - logged[:, 1]).min() > 100
    assert (
        yaml.safe_load((run / "Pendulum-v1/args.yml").read_text())["learned_reward"]["name"]
        == "pendulum-trex (raw)"
    )
    code, refused, _ = command(*request, "--seed", 3)
    assert (code, "different run: its reward" in refused["error"]) == (2, True)
