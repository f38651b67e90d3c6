import os
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rollscope.engine.running import run_episodes
from rollscope.envs.teams.catalog import joint_spaces, team_env
from rollscope.errors import EpisodeError, FormatError, MismatchError, RollscopeError, UsageError
from rollscope.formats.checkpoints.planning import agent_facts, fitting_envs, plan_agent
from rollscope.formats.logs.scores import logged_score
from rollscope.formats.names import item_name
from rollscope.formats.scan import scan_paths
from rollscope.formats.teams.model_files import read_team_model
from rollscope.formats.teams.seats import Seat, load_team, team_spec
from rollscope.rollout_options import Overrides
from rollscope.specs import RolloutSpec
from tests.team_files import PlainNetwork, published_model, write_published_run


def listed(path):
    (item,) = scan_paths([path])
    return item


def play(policy, env, seeds=(0,), mode="greedy"):
    team = load_team(policy, joint_spaces(env), env.id)
    return run_episodes(team, RolloutSpec(policy=policy, env=env, max_steps=12, mode=mode), seeds)


def play_file(path, **overrides):
    plan = plan_agent(listed(path), Overrides(**overrides))
    (episode,) = play(plan.policy, plan.env)
    return episode, torch.tensor(episode.observations[:-1], dtype=torch.float32).view(12, 3, 14)


def test_a_published_run_is_listed_and_planned_with_its_own_options_and_score(tmp_path):
    path = write_published_run(tmp_path, published_model("CoachMADDPG"), world={"small_agents": True})
    item = listed(path)
    assert (item.format, item.env, item.algorithm) == ("team", "rollscope/Spread-v0", "CoachMADDPG")
    assert (item.seed, item.step, item.details["role"], item.problem) == (7, 200, "best", None)
    assert item_name(item) == "Ju1_ab12_cd34_CoachMADDPG_spread_/seed7 · best"
    plan = plan_agent(item, Overrides())
    assert plan.env.kwargs == {"use_dense_rewards": True, "small_agents": True}
    assert "trained elsewhere" in plan.notes[0]
    assert logged_score(path.parent, 200).returns.tolist() == [1 + 3 * episode for episode in range(10)]
    assert fitting_envs(item) == ["rollscope/Spread-v0"]
    assert agent_facts(item, Overrides())[0].value == "14 → 8 under one of 4 masks → 8 → 2 continuous actions"


@pytest.mark.parametrize("algorithm", ["MADDPG", "SharedMADDPG", "TeamMADDPG", "CoachMADDPG"])
def test_a_team_acts_and_signals_as_its_torch_modules_do(tmp_path, algorithm):
    content = published_model(algorithm)
    episode, seen = play_file(write_published_run(tmp_path, content))
    networks = [PlainNetwork.of(agent["policy"]).requires_grad_(False) for agent in content["agent_params"]]
    outputs = np.stack([network(seen[:, i]).tanh().view(12, 2, -1) for i, network in enumerate(networks)], 1)
    own = np.stack([outputs[:, i, :, i if algorithm == "TeamMADDPG" else 0] for i in range(3)], axis=1)
    assert episode.actions == pytest.approx(own.reshape(12, 6), abs=1e-4)

    signals = {name: values for name, values in episode.signals.items() if name != "agent_rewards"}
    if algorithm == "TeamMADDPG":
        assert signals.pop("predictions") == pytest.approx(outputs.swapaxes(2, 3), abs=1e-4)
    if algorithm == "CoachMADDPG":
        masks = [network.emb(seen[:, i]).argmax(dim=1) for i, network in enumerate(networks)]
        assert signals.pop("masks").tolist() == np.stack(masks, axis=1).tolist()
        coach = PlainNetwork.of(content["coach_params"]["model"])
        assert signals.pop("coach_mask").tolist() == coach(seen.flatten(1)).argmax(dim=1).tolist()
    assert not signals


def test_discrete_actions_are_the_largest_logit_or_drawn_from_the_episodes_own_stream(tmp_path):
    content = published_model("TeamMADDPG", actions=5, discrete=True)
    path = write_published_run(tmp_path, content)
    episode, seen = play_file(path)
    logits = PlainNetwork.of(content["agent_params"][1]["policy"])(seen[:, 1]).view(12, 5, 3).detach()
    assert episode.actions[:, 1].tolist() == logits[:, :, 1].argmax(dim=1).tolist()
    assert episode.signals["predictions"][:, 1, 0] == pytest.approx(
        logits[:, :, 0].softmax(dim=1).numpy(), abs=1e-5
    )

    plan = plan_agent(listed(path), Overrides())
    alone, beside = (play(plan.policy, plan.env, seeds, "sample")[-1] for seeds in ([0], [5, 0]))
    assert alone.actions.tolist() == beside.actions.tolist() != episode.actions.tolist()


def test_a_discrete_agent_that_has_diverged_does_not_pass_for_action_0(tmp_path):
    content = published_model(actions=5, discrete=True)
    content["agent_params"][1]["policy"]["fc3.bias"][:] = np.nan
    with pytest.raises(EpisodeError, match="NaN"):
        play_file(write_published_run(tmp_path, content))


def test_a_mixed_team_has_each_seats_own_signals_and_no_coach(tmp_path):
    names = ("CoachMADDPG", "TeamMADDPG", "MADDPG")
    paths = [write_published_run(tmp_path, published_model(name)) for name in names]
    (episode,) = play(team_spec([Seat(path, i) for i, path in enumerate(paths)]), team_env("spread"))
    assert "coach_mask" not in episode.signals
    assert (episode.signals["masks"] >= 0).all(axis=0).tolist() == [True, False, False]
    assert np.isfinite(episode.signals["predictions"]).all(axis=(0, 2, 3)).tolist() == [False, True, False]
    for seat, path in enumerate(paths):
        own = slice(2 * seat, 2 * seat + 2)
        assert episode.actions[0, own].tolist() == play_file(path)[0].actions[0, own].tolist()


def test_actors_alone_under_any_name_open_once_the_task_is_given(tmp_path):
    content = published_model()
    content["agent_params"] = [{"policy": agent["policy"]} for agent in content["agent_params"]]
    torch.save(content, path := tmp_path / "mine.pth")
    assert "--env" in listed(path).problem
    with pytest.raises(UsageError, match="--env"):
        play_file(path)
    assert play_file(path, env="spread")[0].length == 12


def test_a_published_team_can_be_given_a_pettingzoo_env(tmp_path):
    pytest.importorskip("mpe2")
    path = write_published_run(tmp_path, published_model(inputs=18, actions=5, discrete=True))
    plan = plan_agent(listed(path), Overrides(env="mpe2.simple_spread_v4"))
    assert plan.env.kwargs == {}
    assert plan.notes == ("It was trained on spread, not on mpe2.simple_spread_v4.",)


def test_an_incremental_belongs_to_the_run_above_it(tmp_path):
    path = write_published_run(tmp_path, published_model())
    (path.parent / "incrementals").mkdir()
    item = listed(shutil.copy(path, path.parent / "incrementals" / "model_ep100.pt"))
    assert (item.run, item.step, item.details["role"], item.problem) == (str(path.parent), 100, "step", None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"env_kwargs": {"n_agents": 4}}, "3.*spread.*4.*n_agents"),
        ({"env": "gather"}, r"14.*Box\(10"),
        ({"env_kwargs": {"use_discrete_action": True}}, r"2 continuous actions.*Discrete\(5"),
        ({"env_kwargs": {"n_preys": 2}}, "spread.*n_preys"),
        ({"env": "CartPole-v1"}, "CartPole-v1"),
        ({"activation": "tanh"}, "describes its own networks"),
    ],
)
def test_a_team_that_does_not_fit_is_refused_with_the_fix(tmp_path, overrides, message):
    with pytest.raises((MismatchError, UsageError), match=message):
        play_file(write_published_run(tmp_path, published_model()), **overrides)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content.pop("agent_params"), "it has no 'agent_params'"),
        (lambda content: content["agent_params"].pop(), "describes 3 agents and holds 2"),
        (lambda content: content["agent_params"][1]["policy"].pop("ln2.bias"), "it has no 'ln2.bias'"),
        (
            lambda content: content["agent_params"][0]["policy"].update({"fc2.weight": torch.ones(8, 3)}),
            "fc2",
        ),
        (lambda content: content.update(rollscope={"format": 2}), "newer Rollscope"),
    ],
)
def test_a_damaged_model_is_listed_with_its_problem(tmp_path, damage, message):
    damage(content := published_model())
    assert message in listed(write_published_run(tmp_path, content)).problem


def test_a_broken_params_file_is_named(tmp_path):
    path = write_published_run(tmp_path, published_model())
    (path.parent / "world_params.json").write_text("{")
    assert "world_params.json cannot be read" in listed(path).problem


def test_a_model_file_runs_no_code(tmp_path):
    class Calls:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    content = published_model()
    content["init_dict"]["gamma"] = Calls()
    with pytest.raises(FormatError):
        read_team_model(write_published_run(tmp_path, content))
    assert not (tmp_path / "ran").exists()


@pytest.fixture(scope="module")
def whole_file(tmp_path_factory):
    return write_published_run(tmp_path_factory.mktemp("team"), published_model("CoachMADDPG", agents=2))


@given(where=st.floats(0, 0.999), byte=st.integers(0, 255), cut=st.booleans())
def test_a_corrupted_file_opens_or_gives_our_own_error(whole_file, where, byte, cut):
    data = bytearray(whole_file.read_bytes())
    data[int(where * len(data))] = byte
    (path := whole_file.with_name("corrupted.pt")).write_bytes(
        data[: int(where * len(data))] if cut else data
    )
    try:
        assert len(read_team_model(path).actors) == 2
        assert not cut
    except RollscopeError as error:
        assert str(path) in str(error)
