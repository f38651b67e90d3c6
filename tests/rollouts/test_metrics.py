"""Metrics against a plain Gymnasium loop, and wherever return is used."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import binomtest

import rollscope
from rollscope.engine.running import run_episodes
from rollscope.env_info import MOST_NAMES
from rollscope.errors import UsageError
from rollscope.info_kinds import LEFT_OVER, reward_terms
from rollscope.policies.baselines import RandomPolicy
from rollscope.rollouts.api import offered_metrics
from rollscope.rollouts.views import metric_table, returns_chart
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec, WrapperSpec
from rollscope.user_code import import_modules
from rollscope.views.player.tracks import track_data
from rollscope.workspace.home import open_workspace
from rollscope.workspace.payloads import EpisodeSummary, encode_episodes
from tests.promises.test_stored import FIXTURE, recorded

MODULE, ENV, EPISODES = "tests.rollouts.metric_envs", "Courier-v0", 12


def careful(observation):
    return int(observation[0] > 0)


def hasty(observation):
    return 1


def idle(observation):
    return 0


@pytest.fixture(scope="module")
def results(no_imports):
    return rollscope.roll_out(careful, hasty, idle, env=ENV, episodes=EPISODES, imports=MODULE)


def plain_infos(policy, seed):
    env = gym.make(ENV, disable_env_checker=True)
    (observation, _), infos, over = env.reset(seed=seed), [], False
    while not over:
        observation, _, _, over, info = env.step(policy(observation))
        infos.append(dict(info))
    return infos


@pytest.mark.parametrize("policy", [careful, hasty])
def test_each_kind_of_number_is_what_a_plain_loop_gives(results, policy):
    by_hand = {
        "cost": lambda infos: sum(info["cost"] for info in infos),
        "total_cost": lambda infos: infos[-1]["total_cost"],
        "distance": lambda infos: infos[-1]["distance"],
        "parts.alive": len,
        "parts.motion": lambda infos: sum(info["parts"]["motion"] for info in infos),
        "speed": lambda infos: np.mean([info["speed"] for info in infos]),
        "success": lambda infos: infos[-1]["success"],
        "collision": lambda infos: any(info["collision"] for info in infos),
        "violations": lambda infos: max(info["violations"] for info in infos),
        "info.length": lambda infos: 7,
        "goal.0": lambda infos: 1,
        "goal.1": lambda infos: infos[-1]["goal"][1],
        "slip_cost": lambda infos: None if np.isnan(infos[1]["slip_cost"]) else len(infos),
        "arrival": lambda infos: [info["arrival"] for info in infos if "arrival" in info][-1],
    }
    if policy is hasty:
        by_hand["crashed"] = lambda infos: 1
        by_hand["crash_penalty"] = lambda infos: sum(info.get("crash_penalty", 0) for info in infos)
    played = [plain_infos(policy, seed) for seed in range(EPISODES)]
    rollout = results[[careful, hasty].index(policy)]
    expected = {name: [reduce(infos) for infos in played] for name, reduce in by_hand.items()}
    assert rollout.metrics == {"return": rollout.returns, "length": rollout.lengths, **expected}
    nearest = [min(info["distance"] for info in infos) for infos in played]
    assert list(rollout.by_seed("distance:min").values()) == nearest


def test_a_metric_ranks_in_its_own_direction(results):
    assert results.best() is results[1]
    best = {name: results.scored_by(name).best().id for name in ("success", "cost", "distance", "speed")}
    assert best == dict(zip(best, (results[place].id for place in (0, 2, 0, 1)), strict=True))
    assert results.scored_by("cost", lower_is_better=False).best().id == results[1].id
    cheap = results.scored_by("cost")
    costs = cheap[0].by_seed()
    assert costs[cheap[0].seed_of("best")] == min(costs.values()) < costs[cheap[0].seed_of("worst")]
    assert "lower is better" in cheap.headline() and "lower is better" in cheap.plot().layout.xaxis.title.text
    assert list(cheap.plot().data[0].x) == list(costs.values())
    assert (results[0] + cheap[1]).to_frame("policies")["metric"].tolist() == ["cost", "cost"]


def test_a_rate_gets_the_exact_binomial_interval(results):
    for found in (results[0].estimate("success"), results[0].estimate(lambda one: one.actions.sum() > 3)):
        exact = binomtest(round(found.value * EPISODES), EPISODES).proportion_ci()
        assert (found.low, found.high) == pytest.approx((exact.low, exact.high))
    assert 0 < found.value < 1


def test_what_some_episodes_never_report_is_zero_only_where_that_is_its_meaning(results):
    assert [one.score.value for one in results.scored_by("crashed")] == [0, 1, 0]
    arrivals = results.scored_by("arrival")
    assert arrivals[2].score is None and f"{EPISODES} of {EPISODES}" in arrivals[2].notes[-1]
    assert len(arrivals.comparable("")) == 2
    unknown = results[0].metrics["slip_cost"].count(None)
    assert unknown and f"{unknown} of {EPISODES}" in results[0].scored_by("slip_cost").notes[-1]
    assert "success:any" in results[1].scored_by("success").notes[-1]
    assert results[1].estimate("success:any").value == 1


def test_bad_metrics_are_refused_by_name(results):
    for metric, named in [
        ("cots", "total_cost"),
        ("cost:median", "mean"),
        ("os:getcwd", "--import os"),
        (lambda one: 1 / 0, "seed 0"),
        (lambda one: one.rewards, "array"),
        (3, "3"),
    ]:
        with pytest.raises(UsageError, match=named):
            results.scored_by(metric)


def test_the_command_gives_every_metric_and_a_function_of_the_users(results, command):
    name = f"{MODULE}:far_end"
    flags = ["--env", ENV, "--episodes", 3, "--import", MODULE, "--metric", name]
    code, document, errors = command("rollout", "noop", "random", *flags, "--json")
    assert code == 0, errors
    waiting, moving = document["rollouts"]
    assert waiting["metrics"][name] == [plain_infos(idle, seed)[0]["distance"] for seed in range(3)]
    assert waiting["metrics"]["crashed"] == [0, 0, 0] and any(moving["metrics"]["crashed"])
    assert [waiting["reductions"][key] for key in ("cost", "distance")] == ["sum", "last"]
    assert name in offered_metrics(results)


def test_a_view_states_its_metric_and_its_snippet_makes_it(results):
    view = returns_chart(results.scored_by("distance:min"))
    assert "lowest" in view.provenance.more["Metric"]
    *setup, last = view.provenance.python.splitlines()
    exec("\n".join(setup), names := {})
    assert eval(last, names).to_json() == view.figure.to_json()
    table = metric_table(results).frame
    assert table[table["metric"] == "success rate"]["mean"].tolist() == [1, 0, 0]


def test_compare_takes_a_metric_of_rollouts(results):
    means = [one.score.value for one in results.scored_by("cost")]
    for found in (rollscope.compare(results, metric="cost"), rollscope.compare(results.scored_by("cost"))):
        assert sorted(run["score"] for run in found.runs) == sorted(means)
        assert found.analysis.options.lower_is_better
    assert not rollscope.compare(
        results, metric="cost", higher_is_better=True
    ).analysis.options.lower_is_better


def play(env):
    import_modules(MODULE)
    spec = RolloutSpec(policy=PolicySpec(kind="test"), env=env, max_steps=50)
    return run_episodes(RandomPolicy(gym.spaces.Discrete(2)), spec, [0])[0]


def test_costs_add_up_over_the_steps_that_a_wrapper_repeats(no_imports):
    episode = play(EnvSpec(id=ENV, wrappers=(WrapperSpec(name=f"{MODULE}:Twice"),)))
    assert episode.actions.any() and episode.info["cost"].tolist() == episode.actions.tolist()
    assert episode.info["total_cost"][-1] == episode.actions.sum()


def test_a_huge_info_keeps_its_costs_and_success(no_imports):
    info = play(EnvSpec(id=ENV, kwargs={"clutter": 5000})).info
    assert {"cost", "success"} <= info.keys() and len(info) < MOST_NAMES + 5


RUN, EFFORT = np.array([1.0, 3, 2, 5, 4, 7]), np.array([0.3, 0.1, 0.2, 0.1, 0.4, 0.6])
FINISH = np.eye(6)[-1]


@pytest.mark.parametrize(
    ("info", "rewards", "terms"),
    [
        ({"reward_run": RUN, "x_velocity": RUN, "ctrl_cost": EFFORT}, RUN - EFFORT, "reward_run ctrl_cost"),
        ({"run": RUN, "fuel": EFFORT, "copy": RUN - EFFORT, "grip": RUN**2}, RUN - EFFORT, "run fuel"),
        ({"reward_a": RUN, "reward_b": -EFFORT, "cost": FINISH}, RUN - EFFORT, "reward_a reward_b"),
        ({"reward_a": RUN, "reward_b": -EFFORT}, RUN - EFFORT + FINISH, f"reward_a reward_b {LEFT_OVER}"),
        ({"reward_a": RUN, "reward_b": EFFORT}, 0.1 * RUN + 3 * EFFORT, ""),
        ({"distance": RUN, "cost": EFFORT}, -RUN, ""),
    ],
    ids=["a cost", "plain names", "a cost apart", "a bonus unreported", "weighted later", "none"],
)
def test_only_terms_that_add_up_to_the_reward_are_stacked(info, rewards, terms):
    found = reward_terms(rollscope.Episode(actions=np.zeros(6), rewards=rewards, info=info))
    assert " ".join(found) == terms
    assert not found or sum(found.values()) == pytest.approx(rewards)


def test_the_player_gets_the_terms(results):
    panels = {panel["name"]: panel["curves"] for panel in track_data(results[1].track(0))["panels"]}
    stacked = {curve["label"]: curve["values"][0] for curve in panels["Reward terms"] if curve["stacked"]}
    assert stacked == {"alive:": 1, "motion:": 2} and "info: distance" in panels


@pytest.mark.parametrize("holds", [True, False])
def test_episodes_without_info_among_others_are_replayed_or_give_no_number(no_imports, holds):
    whole = rollscope.roll_out("random", env=ENV, episodes=4, seed=50 + 10 * holds, imports=MODULE)[0]
    store, record, expected = open_workspace().episodes, whole.record, whole.metrics
    episodes = whole.episodes()
    episodes[1] = replace(episodes[1], info=None, rewards=episodes[1].rewards + (not holds))
    store.delete(record.key)
    store.add(record.key, encode_episodes(record.spec, episodes), list(map(EpisodeSummary.of, episodes)))
    mixed = rollscope.find_rollout(whole.id)
    assert "cost" not in mixed.to_frame()
    if holds:
        assert mixed.metrics == expected and mixed.episode(mixed.seeds[1]).info is not None
        return
    assert list(mixed.metrics) == ["return", "length", "success"]
    with pytest.raises(UsageError, match=f"seed {mixed.seeds[1]}"):
        mixed.estimate("cost")
    assert (whole + mixed).scored_by("cost")[1].score is None


@pytest.mark.slow
def test_a_released_workspace_gains_its_metrics_and_keeps_them(home):
    shutil.copytree(FIXTURE, home)
    ids = [
        name for name, one in recorded("results")["rollouts"].items() if "Maze" in json.dumps(one["about"])
    ]
    before = rollscope.find_rollout(ids[0])
    assert before.episodes()[0].info is None
    assert before.metrics["is_success"] == [one.success for one in before.summaries]
    (home / "index.sqlite").unlink()
    after = rollscope.find_rollout(ids[0])
    assert after.returns == before.returns and not after.measures.needs_replay
    with closing(sqlite3.connect(home / "index.sqlite")) as index:
        assert index.execute("PRAGMA user_version").fetchone() == (2,)
