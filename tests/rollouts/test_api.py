import shutil

import numpy as np
import pytest

import rollscope
from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.formats.items import Item
from rollscope.library.api import checkpoint_facts
from rollscope.library.results import filtered, item_table, library_headline, run_table
from rollscope.views.inline import save_tracks
from rollscope.views.player.tracks import Curve, Track, track_data

NORMALISED = "demo/runs/trpo/Pendulum-v1_1/Pendulum-v1.zip"
TRAINED = "demo/runs/ppo/Pendulum-v1_1/Pendulum-v1.zip"


def test_any_callable_is_a_policy_and_is_never_cached():
    choice = [0]
    options = {"env": "TinyCount-v0", "episodes": 2, "imports": ["tests.tiny_envs"]}

    def policy(_observation):
        return choice[0]

    assert rollscope.roll_out(policy, **options)[0].returns == [3, 3]
    choice[0] = 1
    assert rollscope.roll_out(policy, **options)[0].returns == [6, 6]


def test_a_score_that_matches_its_log():
    [rollout] = rollscope.roll_out(TRAINED)
    logged = np.load(DEMO_FOLDER / "runs/ppo/Pendulum-v1_1/evaluations.npz")["results"][-1]
    assert (rollout.proof.verdict, rollout.proof.causes) == ("matches", ())
    assert rollout.proof.logged.value == pytest.approx(logged.mean())


def test_missing_statistics_give_no_score_until_raw_observations_are_asked_for(corpus, tmp_path):
    run = shutil.copytree(
        corpus / "zoo/a2c/Pendulum-v1_1", tmp_path / "run", ignore=shutil.ignore_patterns("*.pkl")
    )
    [asked] = rollscope.roll_out(run)
    assert asked.mean is None and "--statistics none" in asked.error
    [rollout] = rollscope.roll_out(run, statistics="none")
    assert rollout.proof.verdict == "differs"
    assert any("statistics were not found" in cause for cause in rollout.proof.causes)
    [again] = rollscope.roll_out(rollout.policy, **rollout.proof.retries[0].arguments)
    assert (rollout.actions, again.actions) == ("greedy", "sampled")


def test_a_final_model_is_known_to_be_one_update_past_its_last_evaluation():
    run = "demo/runs/ppo/CartPole-v1_4"
    [final] = rollscope.roll_out(f"{run}/CartPole-v1.zip")
    assert final.proof.verdict == "differs" and "last update" in final.proof.causes[0]
    [earlier] = rollscope.roll_out(f"{run}/rl_model_12000_steps.zip", episodes=1)
    assert not earlier.record.proof.saved_after_training


def test_noise_does_not_excuse_a_capped_score():
    [rollout] = rollscope.roll_out(TRAINED, episodes=1, max_steps=3)
    assert rollout.proof.verdict == "differs"
    assert rollout.proof.causes == ("Episodes were capped at 3 steps here.",)


def test_a_bare_checkpoint_has_nothing_logged(tmp_path):
    copy = shutil.copy(DEMO_FOLDER / TRAINED.removeprefix("demo/"), tmp_path / "agent.zip")
    assert rollscope.roll_out(copy, env="Pendulum-v1", episodes=2)[0].proof.verdict == "nothing logged"


def test_a_replaced_checkpoint_is_not_served_from_the_cache(tmp_path):
    means = []
    for name in ("rl_model_4000_steps.zip", "Pendulum-v1.zip"):
        shutil.copy(DEMO_FOLDER / "runs/ppo/Pendulum-v1_1" / name, tmp_path / "agent.zip")
        means.append(rollscope.roll_out(tmp_path / "agent.zip", env="Pendulum-v1", episodes=4)[0].mean.value)
    assert means[0] < -1000 < -400 < means[1]


def test_calibration_uses_the_runs_discount_and_reward_scaling():
    [rollout] = rollscope.roll_out(NORMALISED)
    found = rollout.critic
    first, scale = rollout.episodes()[0], rollout.record.critic.reward_scale
    discounted = (0.9 ** np.arange(200) * first.rewards).sum()
    assert found.realised[0] == pytest.approx(scale * discounted, abs=1e-6)
    # Unscaled rewards would be some twenty times the critic's values.
    assert found.predicted.mean() / found.realised.mean() == pytest.approx(1, abs=0.3)
    assert found.steps.max() == 171


def test_best_median_and_worst_and_what_the_player_is_given():
    [rollout] = rollscope.roll_out("demo/runs/ppo/CartPole-v1_2/rl_model_3000_steps.zip", episodes=5)
    picked = [rollout.episode(rollout.seed_of(pick)).true_return for pick in ("worst", "median", "best")]
    assert picked == sorted(rollout.returns)[::2]
    panels = [curve.panel for curve in rollout.track(0).curves]
    assert sorted(set(panels)) == ["Action", "Entropy", "Probabilities", "Reward", "Value"]


def test_the_player_is_given_five_digits_and_every_whole_one():
    curve = Curve(panel="Return", values=np.array([0.1234567, 99_998.7, 123_456.7, -7_654_321, np.inf]))
    (panel,) = track_data(Track(title="", steps=5, film=None, curves=[curve]))["panels"]
    assert panel["curves"][0]["values"] == [0.12346, 99_999, 123_457, -7_654_321, None]


def test_a_films_name_is_checked_in_a_folder_with_a_tilde():
    with pytest.raises(UsageError, match=r"/~no-such-user/film\.avi"):
        save_tracks([], "~no-such-user/film.avi")


def test_every_dot_names_its_episode():
    results = rollscope.roll_out(TRAINED, NORMALISED)
    expected = {(r.id, seed): value for r in results for seed, value in zip(r.seeds, r.returns, strict=True)}
    for by, axis in (("policy", "x"), ("step", "y")):
        dots = [trace for trace in results.plot(by).data if trace.customdata is not None]
        drawn = {
            tuple(who): at for trace in dots for who, at in zip(trace.customdata, trace[axis], strict=True)
        }
        assert drawn == expected


def test_the_detail_view_gives_each_layer_and_its_source():
    facts = {fact.name: (fact.value, fact.source) for fact in checkpoint_facts(rollscope.scan(TRAINED)[0])}
    assert facts["mlp_extractor.policy_net"] == ("3 → 64 → 64", "the shapes of its weights")
    assert facts["Trained on"] == ("Pendulum-v1", "args.yml")


def test_the_library_groups_runs_and_searches_by_plain_words():
    items = rollscope.scan("demo/runs")
    table = item_table(items)
    assert library_headline(items) == "150 checkpoints from 20 runs on 2 envs."
    runs = filtered(run_table(table), "pendulum V1_2", [], ["TRPO"])
    assert runs[["name", "checkpoints", "step", "seed"]].to_numpy().tolist() == [
        ["trpo/Pendulum-v1_2", 10, 40_000, 1]
    ]
    assert filtered(table, ".*(", [], []).empty


def test_a_run_borrows_what_its_files_know_unless_they_are_unrelated():
    def checkpoint(run, step, env, algorithm):
        path = f"/{run}/{step}.zip"
        return Item(
            path=path, kind="checkpoint", format="sb3", run=run, env=env, algorithm=algorithm, step=step
        )

    one_run = [checkpoint("one", 1, "Ant-v5", "SAC"), checkpoint("one", 2, None, "SAC")]
    unrelated = [checkpoint("two", 1, "Ant-v5", "SAC"), checkpoint("two", 2, None, "PPO")]
    runs = run_table(item_table([*one_run, *unrelated]))
    assert runs[["env", "algorithm"]].fillna("").to_numpy().tolist() == [["Ant-v5", "SAC"], ["", "PPO"]]


def test_checkpoints_of_one_step_are_told_apart_by_their_files(tmp_path):
    for name in ("final.zip", "latest.zip"):
        shutil.copy(DEMO_FOLDER / "runs/ppo/CartPole-v1_2/CartPole-v1.zip", tmp_path / name)
    first, second = rollscope.roll_out(tmp_path, env="CartPole-v1", episodes=1)
    assert first.name != second.name and "latest" in second.name
