"""Planned rollouts on the fast paths: their keys, and that nothing about their batching shows."""

import json
from dataclasses import replace

import numpy as np
import pytest

from rollscope.engine import running as engine
from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.policies.normalised import Moments, NormalisedPolicy
from rollscope.rollout_options import Overrides, RolloutOptions
from rollscope.workspace.chunks import loaded_policy, run_chunk, run_chunks
from rollscope.workspace.payloads import read_episodes
from rollscope.workspace.planning import plan_checkpoint
from tests.engine.identical import assert_identical
from tests.formats.checkpoints.agents import edit_zip, item_at, save_ppo
from tests.policies.test_sb3_policy import as_saved


def planned(path, env=None, **options):
    return plan_checkpoint(item_at(path), Overrides(env=env), RolloutOptions(**options)).spec


def demo_specs(env, **options):
    paths = sorted((DEMO_FOLDER / "runs").glob(f"*/{env}_[12]/*.zip"))[::7]
    return [planned(path, max_steps=60, **options) for path in paths]


def on_plain_paths(spec):
    return replace(spec, code={k: v for k, v in spec.code.items() if k not in ("simulator", "network")})


@pytest.fixture
def episodes_of(tmp_path):
    def read(result):
        assert result.error is None
        (tmp_path / "payload.npz").write_bytes(result.payload)
        return sorted(read_episodes(tmp_path / "payload.npz"), key=lambda episode: episode.seed)

    return read


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
@pytest.mark.parametrize(
    "options",
    [pytest.param({}, marks=pytest.mark.slow), {"mode": "sample", "epsilon": 0.3}],
    ids=["greedy", "noisy"],
)
def test_stacked_alone_or_refilled_an_episode_is_bit_identical(
    env, options, episodes_of, tmp_path, monkeypatch
):
    # On CartPole this one falls early, and leaves its block idle while the others go on.
    model = save_ppo(tmp_path / "untrained.zip", env, policy_kwargs={})
    model.policy.action_net.bias.data[0] = 5
    model.save(tmp_path / "untrained.zip")
    specs = demo_specs(env, **options)
    specs.insert(1, planned(tmp_path / "untrained.zip", env, max_steps=60, **options))
    chunks = [(spec, range(3 * index, 3 * index + 7 + 9 * index)) for index, spec in enumerate(specs)]
    stack, stacked = engine.stream_side_by_side, []
    monkeypatch.setattr(
        engine, "stream_side_by_side", lambda *given: stacked.extend(given[0]) or stack(*given)
    )
    together = [episodes_of(result) for result in run_chunks(chunks)]
    assert len(stacked) == len(specs) > 3
    assert together[0][-1].true_return != together[1][-1].true_return

    monkeypatch.setitem(engine._MOST_ROWS, "arrays", 20)
    for (spec, seeds), own in zip(chunks, together, strict=True):
        assert_identical(own, episodes_of(run_chunk(spec, seeds[::-1])))
        assert_identical(own[-1:], episodes_of(run_chunk(spec, seeds[-1:])))


def test_the_paths_are_in_the_key_and_agree_to_rounding(episodes_of):
    spec = demo_specs("Pendulum-v1")[-1]
    assert (spec.code["simulator"], spec.code["network"]) == ("arrays", "numpy")
    assert spec.key != on_plain_paths(spec).key
    fast, plain = (episodes_of(run_chunk(one, range(3))) for one in (spec, on_plain_paths(spec)))
    for ours, theirs in zip(fast, plain, strict=True):
        np.testing.assert_allclose(ours.actions[:20], theirs.actions[:20], atol=1e-4)
        np.testing.assert_allclose(ours.signals["value"], theirs.signals["value"], rtol=1e-2, atol=1e-2)
        assert ours.final_value == pytest.approx(theirs.final_value, rel=1e-2, abs=1e-2)
        assert ours.signals.keys() == theirs.signals.keys()


def test_a_diverged_or_deleted_checkpoint_in_a_stack_fails_alone(tmp_path, episodes_of):
    paths = [tmp_path / f"{name}.zip" for name in ("good", "diverged", "deleted", "also-good")]
    for index, path in enumerate(paths):
        weights = save_ppo(path).policy.state_dict()
        weights["action_net.bias"][0] += np.nan if path.stem == "diverged" else index / 100
        edit_zip(path, entries=as_saved(weights))
    chunks = [(planned(path, "CartPole-v1"), range(5, 9)) for path in paths]
    paths[2].unlink()
    good, diverged, deleted, also_good = run_chunks(chunks)
    assert "seed 5" in diverged.error and "nan" in diverged.error and "deleted.zip" in deleted.error
    assert len(episodes_of(good)) == len(episodes_of(also_good)) == 4


def test_cuda_is_in_the_key_of_a_cnn_only_and_is_refused_where_there_is_none(tmp_path, monkeypatch):
    import torch
    from stable_baselines3 import PPO

    from rollscope.envs.atari import sb3_atari_wrappers
    from rollscope.envs.factory import view_of
    from rollscope.specs import EnvSpec
    from tests.formats.checkpoints.agents import SpacesOnly

    game = EnvSpec(id="BreakoutNoFrameskip-v4")
    env = SpacesOnly(*view_of(replace(game, wrappers=sb3_atari_wrappers(game)))[:2])
    small = {"features_extractor_kwargs": {"features_dim": 8}}
    PPO("CnnPolicy", env, n_steps=64, policy_kwargs=small).save(path := tmp_path / "agent.zip")
    specs = {}
    for device in ("cpu", "cuda"):
        monkeypatch.setenv("ROLLSCOPE_DEVICE", device)
        specs[device] = planned(path, game.id), demo_specs("CartPole-v1")[0]
    assert specs["cpu"][1] == specs["cuda"][1]
    assert (specs["cpu"][0].code.get("network"), specs["cpu"][0].code.get("device")) == ("numpy", None)
    assert (specs["cuda"][0].code.get("network"), specs["cuda"][0].code.get("device")) == (None, "cuda")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(UsageError, match="ROLLSCOPE_DEVICE=cpu"):
        loaded_policy(specs["cuda"][0])


def test_a_normalised_cnn_moves_to_the_device_that_its_key_names():
    class Cnn:
        batch_size = 4

        def move_convolutions(self, target):
            self.device, self.batch_size = target, 16

    normalised = NormalisedPolicy(cnn := Cnn(), Moments(mean=0, deviation=1, clip=10))
    normalised.move_convolutions("cuda")
    assert (cnn.device, normalised.batch_size) == ("cuda", 16)


@pytest.mark.parametrize("classic", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_zoo_scores_as_under_stock_stable_baselines3(classic, corpus):
    from rollscope.envs.packages import package_for

    in_numpy = 0
    for folder, expected in json.loads((corpus / "zoo-expected.json").read_text()).items():
        if (package_for(expected["run_on"]) is None) != classic:
            continue
        spec = planned(corpus / "zoo" / folder / expected["checkpoint"])
        if spec.code.get("network") != "numpy":
            continue
        in_numpy += type(loaded_policy(spec)).__name__ == "MlpPolicy"
        summaries = sorted(run_chunk(spec, range(20)).summaries, key=lambda summary: summary.seed)
        ours, theirs = np.array([summary.true_return for summary in summaries]), np.array(expected["returns"])
        if classic:
            assert np.isclose(ours, theirs, rtol=1e-3, atol=1e-4).sum() >= 19, folder
        else:
            assert abs(ours.mean() - theirs.mean()) < 3 * np.sqrt((ours.var() + theirs.var()) / 20), folder
            # Our own falls would widen that bound. One may be rounding; the rest must meet the reference's.
            gap = np.sort(ours)[1:].mean() - np.sort(theirs)[1:].mean()
            assert abs(gap) < 3 * theirs.std() * np.sqrt(2 / 20), folder
    assert in_numpy >= (12 if classic else 5)
