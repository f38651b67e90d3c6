from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import rollscope
from rollscope.comparisons.parting import find_partings
from rollscope.engine.running import run_episodes
from rollscope.errors import EpisodeError, UsageError
from rollscope.policies.baselines import FunctionPolicy
from rollscope.rollouts.api import recent_rollouts
from rollscope.rollouts.results import Rollouts
from rollscope.specs import EnvSpec, PolicySpec, RolloutSpec, WrapperSpec
from rollscope.stats.intervals import Estimate
from tests.comparisons.planted import ENV, blind, cue_of, right, wrong

RUN = "demo/runs/ppo/Pendulum-v1_1"
GOOD, POOR = f"{RUN}/Pendulum-v1.zip", "demo/runs/trpo/Pendulum-v1_1/Pendulum-v1.zip"


def test_a_pair_that_differs_in_one_situation_is_shown_there():
    found = rollscope.diff(right, blind, env=ENV, episodes=60)
    planted = [seed for seed in range(60) if cue_of(seed) > 0.8]
    assert (found.verdict, found.worse, found.better) == ("worse", planted, [])
    assert found.difference.value == pytest.approx(-4 * len(planted) / 60)
    states = found.partings.states
    assert [(one.seed, one.step, one.action_a, one.action_b) for one in states] == [
        (seed, 2, 1, 0) for seed in planted[:5]
    ]
    assert (found.partings.asked, found.partings.apart) == (80, len(planted))
    tracks = found.watch(state=0).tracks
    assert [one.first_step for one in tracks] == [2, 2] and "return 0" in tracks[1].subtitle


@pytest.mark.parametrize(("metric", "sign"), [("cost", 3), ("crashed", 1)])
def test_more_of_a_bad_thing_is_worse(metric, sign):
    found = rollscope.diff(right, wrong, env=ENV, metric=metric, states=0)
    assert (found.verdict, found.difference.value, len(found.worse)) == ("worse", sign, 20)


def test_equal_policies_are_neither_told_apart_nor_called_equal():
    found = rollscope.diff(right, lambda seen: right(seen), env=ENV, until_settled=True, episodes=130)
    gap = found.difference
    assert (found.verdict, found.settled, gap.value, gap.n) == ("not worse", False, 0, 130)
    assert gap.low < 0 < gap.high and not found.partings.states and found.partings.asked


def test_a_checkpoint_against_itself_settles_at_the_first_look():
    found = rollscope.diff(GOOD, GOOD, until_settled=True)
    assert (found.settled, found.difference) == (True, Estimate(0, 0, 0, 20))


def test_the_command_gives_students_paired_interval_and_fails_if_worse(command):
    code, found, _ = command("diff", GOOD, POOR, "--fail-if-worse", "--states", 2, "--json")
    a, b = (rollscope.find_rollout(found[side]["id"]) for side in "ab")
    wanted = stats.ttest_rel(b.returns, a.returns).confidence_interval()
    assert (code, found["n"], found["verdict"], found["settled"]) == (1, 20, "worse", None)
    assert (found["low"], found["high"]) == pytest.approx(wanted)
    [checked] = rollscope.check(POOR, reference=GOOD).candidates
    assert (checked.difference.low, checked.difference.value) == (found["low"], found["difference"])
    # B is normalised and A is not. Handed that state, B does what it said that it would.
    assert len(found["states"]) == 2
    for state in found["states"]:
        ours, theirs = (one.episode(state["seed"]) for one in (a, rollscope.find_rollout(state["branch"])))
        assert ours.actions[state["step"]] == pytest.approx(state["action_a"], abs=1e-5)
        assert theirs.actions[state["step"]] == pytest.approx(state["action_b"], abs=1e-5)
    assert command("diff", GOOD, POOR, "--states", 0)[0] == 0
    assert command("diff", POOR, GOOD, "--states", 0, "--fail-if-worse")[0] == 0


def test_after_stopping_every_face_has_the_wider_interval(command):
    _, found, _ = command("diff", "noop", GOOD, "--until-settled", "--states", 0, "--json")
    _, fixed, _ = command("diff", "noop", GOOD, "--episodes", found["n"], "--states", 0, "--json")
    assert found["settled"] and found["n"] <= 40 and 0 < found["low"] < fixed["low"]
    a, b = (rollscope.find_rollout(found[side]["id"]) for side in "ab")
    assert rollscope.diff(a, b, states=0).difference.low == found["low"]
    assert (a + b).lead().gaps[0].difference.low == pytest.approx(found["low"])
    assert b.mean.low < rollscope.find_rollout(fixed["b"]["id"]).mean.low


def test_a_rollout_runs_until_it_is_precise_or_reaches_the_cap(command):
    _, found, _ = command("rollout", GOOD, "--precision", 250, "--json")
    [one] = found["rollouts"]
    assert one["settled"] and len(one["returns"]) == 80 and one["mean"] - one["low"] <= 250
    [capped] = rollscope.roll_out_until_settled(GOOD, precision=1, episodes=30)
    assert len(capped.returns) == 30 and not capped.record.stopping.settled


def _spec(*wrappers, env=ENV):
    return RolloutSpec(policy=PolicySpec(kind="python"), env=EnvSpec(id=env, wrappers=wrappers), max_steps=5)


class Counting:
    """Has a memory, and takes action 1 on its fourth step."""

    def act(self, step):
        count = np.where(step.starts, 0, 0 if step.state is None else step.state + 1)
        return rollscope.PolicyOutput(actions=(count == 3).astype(int), state=count)


def test_each_is_asked_through_its_own_wrappers_and_memory():
    plain, stacked = _spec(), _spec(WrapperSpec(name="frame_stack", kwargs={"n_stack": 2}))
    episodes = run_episodes(FunctionPolicy(blind), plain, [17, 1, 2])
    looks_back = FunctionPolicy(lambda seen: int(seen.ravel()[1] == 1))
    for spec, policy, step in ((stacked, looks_back, 2), (plain, Counting(), 3)):
        found = find_partings([plain, spec], episodes, 10, [FunctionPolicy(blind), policy])
        assert [(one.seed, one.step) for one in found.states] == [(17, step), (1, step), (2, step)]


class Hesitant:
    def __init__(self, lean):
        self.lean = lean

    def act(self, step):
        chances = np.tile([0.5 - self.lean, 0.5 + self.lean], (len(step.starts), 1))
        return rollscope.PolicyOutput(actions=chances.argmax(1), signals={"probabilities": chances})


def test_different_choices_count_however_close_their_probabilities():
    episodes = run_episodes(Hesitant(1e-5), _spec(), [1])
    found = find_partings([_spec()] * 2, episodes, 10, [Hesitant(1e-5), Hesitant(-1e-5)])
    assert found.apart == 4 and found.states[0].gap == pytest.approx(2e-5, rel=0.01)


def test_states_that_are_not_reached_again_are_refused():
    policy = FunctionPolicy(blind)
    [episode] = run_episodes(policy, _spec(), [3])
    with pytest.raises(EpisodeError, match="seed 4"):
        find_partings([_spec()] * 2, [replace(episode, seed=4)], 10, [policy] * 2)


@pytest.mark.parametrize(
    ("arguments", "fact"),
    [
        ((RUN, GOOD), "10 checkpoints"),
        ((GOOD, "demo/runs/ppo/CartPole-v1_2/CartPole-v1.zip"), "CartPole-v1"),
        ((GOOD, "gone.zip"), "gone.zip"),
        ((GOOD, POOR, "--metric", "speed"), "speed"),
        ((GOOD, POOR, "--episodes", 1, "--fail-if-worse"), "episodes is 1"),
        ((RUN, "--fail-if-worse"), "B"),
        (("demo/runs/ppo",), "10 runs"),
    ],
)
def test_bad_requests_exit_2(command, arguments, fact):
    code, _, error = command("diff", *arguments)
    assert code == 2 and fact in error


def _run_of(*policies, episodes=30):
    played = rollscope.roll_out(
        *(lambda seen, one=one: one(seen) for one in policies), env=ENV, episodes=episodes
    )
    stages = (
        replace(one, record=replace(one.record, run="a/b", step=100 * at)) for at, one in enumerate(played)
    )
    return Rollouts(tuple(stages))


def test_a_skill_appears_and_is_lost_where_it_was_planted():
    found = rollscope.find_skills(_run_of(wrong, wrong, right, right, wrong))
    turns = found.to_frame().query("skill != 'return'")
    assert turns[["change", "from_step", "to_step"]].to_numpy().tolist() == [
        ["appeared", 100, 200],
        ["lost", 300, 400],
    ]
    assert found.plot().data and len(found.watch().tracks) == 2


def test_twenty_episodes_show_the_skill_of_a_run_of_200_checkpoints():
    poor, good = _run_of(wrong, right, episodes=20)
    run = (
        replace(one, record=replace(one.record, step=at)) for at, one in enumerate([poor] * 95 + [good] * 105)
    )
    turns = rollscope.find_skills(Rollouts(tuple(run))).to_frame()
    assert set(turns.change) == {"appeared"} and all(
        turns.from_step.between(70, 94) & turns.to_step.between(95, 120)
    )


def test_a_few_starts_that_flip_are_no_skill():
    assert not rollscope.find_skills(_run_of(right, blind, right, episodes=20)).turns
    with pytest.raises(UsageError, match="0 runs"):
        rollscope.find_skills(_run_of(right, episodes=2))


def test_a_race_finds_the_planted_best_and_scores_it_on_fresh_seeds():
    field = [lambda seen: wrong(seen) for _ in range(5)]
    race = rollscope.find_best(*field, right, "gone.zip", env=ENV, episodes=80, metric="crashed")
    assert (race.winner.name, race.score.value, race.score.n) == ("right", 0, 80)
    assert [one.outcome for one in race.entrants] == ["winner", *["worse"] * 5, "failed"]
    assert race.episodes == 6 * 20 + 80 and rollscope.find_rollout(race.fresh).seeds[0] == 80
    assert race.entrants[1].gap.low > 0 and race.plot().data
    listed = {one.id for one in recent_rollouts()}
    assert race.fresh in listed and not listed & set(race.entered)
    said = rollscope.protocol_paragraph(race)
    assert "cover 200 episodes in all, started from seeds 0 onwards in the race, and 80 onwards" in said


def test_a_race_of_checkpoints_is_cached(command):
    arguments = ("best", RUN, "--episodes", 40, "--json")
    (code, first, _), (_, again, _) = command(*arguments), command(*arguments)
    assert code == 0 and again["episodes_run"] == 0 and first["episodes"] < first["episodes_of_all"]
    assert again["best"] == first["best"] and first["low"] > -300
    assert {one["outcome"] for one in first["entrants"] if one["mean"] < -1100} == {"worse"}
