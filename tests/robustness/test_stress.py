import pytest

import rollscope
from rollscope.errors import UsageError
from rollscope.library.fair_scores import fair_rollouts, is_fair
from rollscope.rewards.api.episodes import gather_episodes
from rollscope.robustness import views
from rollscope.robustness.api import STRESS_JOB, stress_jobs
from rollscope.rollouts.api import recent_rollouts
from rollscope.rollouts.results import Rollouts
from rollscope.workspace.home import open_workspace

AGENT = "demo/runs/ppo/CartPole-v1_2/CartPole-v1.zip"
ECHO = {"env": "PlantedEcho-v0", "imports": ["tests.robustness.planted"], "episodes": 6}


def repeat(observation):
    return int(observation[0])


@pytest.fixture(scope="module")
def cart():
    return rollscope.stress(AGENT, vary={"action_delay": [0, 8], "length": [0.5, 1]}, episodes=6)


def test_a_planted_policy_breaks_at_its_known_delay_in_any_metric():
    found = rollscope.stress(repeat, vary="action_delay=0:6:7", **ECHO)
    assert [cell.verdict for cell in found.cells] == ["holds"] * 4 + ["broken"] * 3
    assert "action_delay = 4" in found.headline()
    by_cost = found.judged(metric="cost")
    assert by_cost.metric.lower_is_better and by_cost[0].level > 0 > found[0].level
    for result in (found, by_cost, found.judged(threshold=-5)):
        assert [(point.holds_to, point.breaks_at) for point in result[0].points] == [(3, 4)]
    assert not found.judged(metric="length")[0].points


def test_the_command_gives_a_cell_for_each_combination(cart, command):
    vary = ["--vary", "action_delay=0:8:2", "--vary", "length=0.5:1:2"]
    code, document, _ = command("stress", AGENT, "missing.zip", *vary, "--episodes", 6, "--json")
    cells = document["cells"]
    assert code == 1 and "missing.zip" in document["policies"][1]["error"]
    assert [tuple(cell["vary"].values()) for cell in cells] == [(0, 0.5), (0, 1), (8, 0.5), (8, 1)]
    assert {cell["policy"] for cell in cells} == {AGENT}
    assert cells[0]["returns"] == rollscope.roll_out(AGENT, episodes=6)[0].returns
    assert [cell["returns"] for cell in cells] == [cell.returns for cell in cart.cells]
    assert cells[1]["derived"] == {"polemass_length": 0.1} and "polemass_length" in str(document["notes"])
    assert STRESS_JOB.record(document["id"]).result["ran"] == 0


def test_a_name_that_changes_nothing_is_refused_and_one_that_only_the_policy_reaches_is_not(command):
    code, _, errors = command("stress", AGENT, "--vary", "masscart=2:3:2", "--no-derived", "--episodes", 2)
    assert code == 2 and "masscart" in errors and "masspole" in errors

    def swing(observation):
        return 2 * int(observation[1] >= 0)

    near = rollscope.stress(swing, env="MountainCar-v0", vary="goal_position=0.3", episodes=2)
    assert sum(near.cells[0].returns) > sum(near[0].nominal.returns)


def test_a_varied_rollout_is_never_the_checkpoints_own(cart):
    varied = rollscope.find_rollout(cart[0].cell({"length": 1}).rollout.id)
    assert "length" in varied.name and varied.proof.logged is None and not is_fair(varied)
    assert not any(one.record.spec.env.variations for one in recent_rollouts())
    assert not fair_rollouts([AGENT])[AGENT].record.spec.env.variations
    with pytest.raises(UsageError, match="length = 1"):
        gather_episodes([varied.id])
    with pytest.raises(UsageError, match="length=1"):
        (varied + cart[0].nominal).best()


def test_the_views_python_and_command_give_the_same_cells(cart, command):
    view = views.map_chart(cart.judged(drop=0.25))
    scope = {}
    exec(view.provenance.python, scope)
    assert scope["stress"].breaking.drop == 0.25
    assert scope["stress"].to_frame()["id"].tolist() == cart.to_frame()["id"].tolist()
    code, document, _ = command(*view.provenance.command[1:], "--json")
    assert code == 0 and [cell["id"] for cell in document["cells"]] == cart.to_frame()["id"].tolist()
    assert cart.id in [job.id for job in stress_jobs(Rollouts((cart[0].nominal,)))]


def test_the_film_replays_the_varied_episode_beside_the_plain_one(cart):
    vary = {"action_delay": 8, "length": 1}
    varied, plain = cart.watch(0, vary, episode=2).tracks
    assert (varied.steps, plain.steps) == (cart[0].cell(vary).returns[2], cart[0].nominal.returns[2])
    assert varied.film.future.result().path.stat().st_size


def test_a_stopped_test_runs_only_what_it_lacks(cart):
    lost, workspace = cart.cells[-1].rollout, open_workspace()
    workspace.episodes.delete(lost.record.key)
    assert "not yet" in rollscope.find_stress(cart.id).headline()
    job = rollscope.start_stress(AGENT, vary=cart.request.asked, episodes=6)
    assert job.wait().cells[-1].returns == lost.returns and job.record().result["ran"] == 6


def test_a_value_that_breaks_the_simulator_fails_its_own_cell_only():
    found = rollscope.stress(AGENT, vary="length=0,1", episodes=5)
    assert found.failed and [cell.verdict for cell in found.cells] == [None, "holds"]
    assert any("length = 0" in note for note in found.notes) and found.plot().data


@pytest.mark.slow
def test_wind_power_counts_only_beside_the_wind():
    options = {"env": "LunarLander-v3", "episodes": 1}
    with pytest.raises(UsageError, match=r"wind_power.*enable_wind"):
        rollscope.stress("noop", vary="wind_power=5,20", **options)
    found = rollscope.stress("noop", vary=["enable_wind", "wind_power=5,20"], **options)
    calm, also_calm, breeze, gale = (cell.returns[0] for cell in found.cells)
    assert calm == also_calm and len({calm, breeze, gale}) == 3


@pytest.mark.slow
def test_a_users_env_has_its_own_derived_values_and_refusals():
    priced = rollscope.stress("noop", vary="price=3", **ECHO)
    assert priced.cells[0].derived == {"bill": 3.0}
    assert priced.cells[0].returns == [3 * one for one in priced[0].nominal.returns]
    for name in ("mood", "unused"):
        with pytest.raises(UsageError, match=f"{name}.*price"):
            rollscope.stress("noop", vary=f"{name}=2", **ECHO)


@pytest.mark.slow
def test_an_env_that_runs_in_order_starts_afresh_in_each_cell():
    found = rollscope.stress("noop", vary="fine=2,3", **ECHO | {"env": "PlantedLadder-v0", "episodes": 3})
    assert [cell.returns for cell in found.cells] == [[-2, -4, -6], [-3, -6, -9]]
