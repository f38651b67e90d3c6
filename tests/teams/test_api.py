"""Teams against the baselines, and cross-play: verdicts on scores made by hand, then the demo's teams."""

import shutil

import numpy as np
import pytest
from pytest import approx

from rollscope.episode import Episode
from rollscope.errors import UsageError
from rollscope.files import DEMO_FOLDER
from rollscope.formats.items import Item
from rollscope.rollouts.api import find_rollout
from rollscope.stats.paired import share_kept
from rollscope.teams.api import crossplay, evaluate_teams
from rollscope.teams.planning import best_of_each_run, team_names
from rollscope.teams.results import CrossPlay, Lineup, TeamRequest, TeamScores
from rollscope.views.player.curves import episode_curves

COACH, TEAMREG = (f"demo/teams/{name}MADDPG_spread/experiment1/seed0" for name in ("Coach", "Team"))
REQUEST = TeamRequest(paths=[], task=None, episodes=3, seed=0)
T_OF_3 = 4.302653  # Student's 97.5% quantile with two degrees of freedom.


def lineup(name, returns, group=None, **more):
    return Lineup(
        name=name, group=group or name, task="spread", rollouts={}, returns=dict(enumerate(returns)), **more
    )


def baselines():
    return [lineup("Random", [9, 10, 11], "random"), lineup("No-op", [0, 0, 0], "noop")]


def scores_of(**algorithms):
    teams = [
        lineup(f"{name} seed {seed}", returns, name, path="model.pt")
        for name, runs in algorithms.items()
        for seed, returns in enumerate(runs)
    ]
    return TeamScores((*teams, *baselines()), REQUEST)


def test_an_algorithms_interval_is_over_its_seeds_and_must_clear_both_baselines():
    # B's episodes agree closely and all beat random's 10 ± 2.5, but its seeds do not agree.
    scores = scores_of(
        A=[[100, 99, 98], [101, 100, 99], [102, 101, 100]],
        B=[[21, 20, 19], [31, 30, 29], [101, 100, 99]],
        C=[[51, 50, 49]],
    )
    table = scores.to_frame().set_index("algorithm")
    assert table.loc[["A", "C"], "mean_low"].tolist() == approx(np.array([100, 50]) - T_OF_3 / 3**0.5)
    assert table["interval_over"].tolist() == ["3 seeds", "3 seeds", *["3 episodes"] * 3]
    assert table["beats_baselines"].tolist() == [True, False, True, None, None]
    assert scores.headline().startswith("2 of 3 algorithms clearly beat") and "leads" not in scores.headline()


def test_a_leader_is_named_only_if_it_is_ahead_on_shared_starts():
    # A's and B's own intervals overlap, but A is ahead from every start.
    assert "A leads with 100" in scores_of(A=[[80, 100, 120]], B=[[70, 91, 109]]).headline()
    assert "leads" not in scores_of(A=[[80, 100, 120]], B=[[109, 91, 70]]).headline()
    assert "does not clearly beat" in scores_of(A=[[16, 14, 12]]).headline()


def test_the_share_kept_by_hand():
    # Gains 90, 100, 110 leave 40, 50, 60: half, with residuals -5, 0, 5 out of 100.
    kept = share_kept(np.array([100, 110, 120]), np.array([50, 60, 70]), np.full(3, 10))
    assert (kept.value, kept.high, kept.n) == approx((0.5, 0.5 + T_OF_3 * 0.05 / 3**0.5, 3))


@pytest.mark.parametrize(
    ("own", "mixed", "verdict", "kept"),
    [
        ([111, 110, 109], [112, 110, 108], "coordination", "100%"),
        ([111, 110, 109], [59, 60, 61], "convention", "50%"),
        ([111, 110, 109], [80, 100, 120], "unclear", "90%"),
        ([5, 10, 30], [5, 10, 30], "unlearned", "shows nothing"),
    ],
)
def test_the_verdict(own, mixed, verdict, kept):
    teams = [lineup(name, own, path="model.pt") for name in "AB"]
    mixes = [lineup(host + guest, mixed, host, host=host, guest=guest) for host, guest in ("AB", "BA")]
    matrix = CrossPlay((*teams, *baselines(), *mixes), REQUEST)
    assert matrix.verdict == verdict and kept in matrix.headline()
    assert matrix.to_frame()["mean"].tolist() == approx(np.mean([own, mixed, mixed, own], axis=1))


def test_one_model_stands_for_a_run_and_only_seeds_of_one_experiment_are_pooled():
    def model(run, name, role):
        path, seed = f"/runs/{run}/{name}.pt", int(run[-1])
        facts = {"algorithm": "MADDPG", "seed": seed, "details": {"role": role}}
        return Item(path=path, kind="checkpoint", format="team", run=f"/runs/{run}", **facts)

    best = [model(run, "model_ep5_exploit_best", "best") for run in ("lr1/seed0", "lr1/seed1", "lr2/seed2")]
    assert best_of_each_run([model("lr1/seed0", "model_ep9", "final"), *best]) == best
    assert [group for group, _ in team_names(best)] == [*["MADDPG (runs/lr1)"] * 2, "MADDPG (runs/lr2)"]
    assert team_names(best[:2]) == [("MADDPG", "MADDPG seed 0"), ("MADDPG", "MADDPG seed 1")]


@pytest.fixture(scope="module")
def matrix():
    return crossplay(COACH, TEAMREG, episodes=3, workers=1)


def first_action(cell, seed):
    record = next(record for record in cell.records() if seed in record.seeds)
    return find_rollout(record.id).episode(seed).actions[0].reshape(3, 2)


def test_the_guest_takes_each_seat_in_turn(matrix):
    host, guest = matrix.teams
    for seat in range(3):
        ours, theirs, mixed = (
            first_action(matrix.cell(*pair), seat) for pair in [(host,) * 2, (guest,) * 2, (host, guest)]
        )
        assert not np.allclose(ours[seat], theirs[seat], atol=1e-6)
        ours[seat] = theirs[seat]
        np.testing.assert_allclose(mixed, ours, atol=1e-6)


def test_the_player_shows_masks_and_predictions(matrix):
    coached, predicting = (matrix.watch(name, episode=0).tracks[0].curves for name in matrix.teams)
    assert [curve.label for curve in coached if curve.panel == "Masks"] == [
        "coach:",
        "agent 0:",
        "agent 1:",
        "agent 2:",
    ]
    panel = [curve for curve in predicting if curve.panel == "Agent 1's action y"]
    assert [(curve.label, curve.dashed) for curve in panel] == [
        ("did:", False),
        ("0 expected:", True),
        ("2 expected:", True),
    ]
    assert len(matrix.watch(*matrix.teams).tracks) == 2


def test_a_discrete_prediction_is_the_likeliest_action():
    predictions = np.full((1, 2, 2, 3), np.nan)
    predictions[0, 0] = [[1, 0, 0], [0.2, 0.7, np.nan]]
    signals = {"agent_rewards": np.array([[4.0, 6.0]]), "predictions": predictions}
    curves = episode_curves(Episode(actions=np.array([[2, 0]]), rewards=np.array([5.0]), signals=signals))
    assert [(curve.panel, curve.label, curve.values[0]) for curve in curves] == [
        ("Reward", "0:", 4),
        ("Reward", "1:", 6),
        ("Agent 0's action", "did:", 2),
        ("Agent 1's action", "did:", 0),
        ("Agent 1's action", "0 expected:", 1),
    ]


def test_the_command_gives_the_same_matrix(matrix, command):
    code, document, _ = command("crossplay", COACH, TEAMREG, "--episodes", 3, "--json")
    assert code == 0 and document["verdict"] == matrix.verdict
    assert [cell["mean"] for cell in document["cells"]] == matrix.to_frame()["mean"].tolist()
    assert matrix.headline() in command("crossplay", COACH, TEAMREG, "--episodes", 3)[1]


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        ([COACH], {}, r"\b2\b.*\b16\b.*\b1\b"),
        ([COACH, "demo/teams/MADDPG_chase"], {}, "spread.*chase.*--task"),
        ([COACH], {"task": "gather"}, "gather.*spread"),
        (["demo/runs/ppo/CartPole-v1_2"], {}, "CartPole-v1_2"),
    ],
)
def test_what_cannot_be_mixed_is_refused(paths, options, message):
    with pytest.raises(UsageError, match=message):
        crossplay(*paths, **options)


def test_a_damaged_model_fails_alone_and_baselines_play_the_teams_env(tmp_path):
    broken = shutil.copytree(DEMO_FOLDER.parent / COACH, tmp_path / "seed0")
    model = next(broken.glob("*.pt"))
    model.write_bytes(model.read_bytes()[:3000])
    scores = evaluate_teams(tmp_path, COACH, episodes=3, workers=1)
    assert any(model.name in note for note in scores.notes)
    table = scores.to_frame()
    assert table["algorithm"].tolist() == ["CoachMADDPG", "Random", "No-op"]
    assert len({str(one.records()[0].spec.env) for one in scores.lineups_of("spread")}) == 1


def test_the_demos_scores_are_what_its_teams_score():
    shipped = evaluate_teams("demo", episodes=100)
    assert len(shipped.tasks) == 7
    trained = shipped.to_frame().dropna(subset="beats_baselines")
    assert trained["beats_baselines"].all()
    assert trained.query("task == 'spread'")["interval_over"].tolist() == ["3 seeds"] * 5
    # Its steps are not shipped, so it is run now. On another CPU, a collision may amplify rounding.
    titles = [shipped.watch("MADDPG seed 1", episode=seed).tracks[0].subtitle for seed in range(3)]
    assert any("run again" not in title for title in titles)
