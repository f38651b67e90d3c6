import ast
import html
import json
import re
from unittest.mock import patch

import pytest

import rollscope
from rollscope.files import APP_FOLDER
from rollscope.hierarchy.api import start_sweep
from rollscope.library.api import add_demo
from rollscope.rollouts import views as rollout_views
from rollscope.ui.library import rescan
from rollscope.views.source import Code
from rollscope.views.view import Provenance
from rollscope.workspace.access import READ_ONLY_VARIABLE
from rollscope.workspace.jobs import recent_jobs
from tests.report.small_views import check_points
from tests.ui.shown import content_of, open_page, pinned_content, run_snippet, unmarked, without_films

PENDULUM_SET, PUT_NEXT = "Pendulum-v1_ppo.pkl", "BabyAI-PutNextLocal-v0_agent"
VIEWS = [
    ("rollouts", {"episode": "3", "step": "7"}),
    ("rollouts", {"view": "Table"}),
    *(("rollouts", {"about": "How it fails", "failures": tab}) for tab in ("Groups", "Branch")),
    ("rollouts", {"about": "What changed"}),
    ("rewards", {"colour": "Training step", "transform": "Sigmoid"}),
    ("rewards", {"view": "Disagreements", "reward": "cartpole-trex", "show": "Lowest-paid moments"}),
    ("rewards", {"view": "Only length?"}),
    ("rewards", {"view": "How sure?", "tab": "Table", "alpha": "0.1", "pooled": "true", "map": "true"}),
    ("rewards", {"view": "Gamed?"}),
    ("rewards", {"view": "Its training"}),
    ("hierarchy", {"metric": "Mean return"}),
    ("seeds", {"smoothing": "10", "each_seed": "true", "statistic": "Median"}),
    *(("seeds", {"view": view}) for view in ("Table", "Head to head", "Runs")),
    ("demos", {"set": f"{PUT_NEXT}.pkl", "mission": "red", "compared": f"{PUT_NEXT}_valid.pkl"}),
    ("demos", {"view": "Learn"}),
]
MORE_VIEWS = [
    *(("rollouts", {"about": "How it fails", "failures": tab}) for tab in ("Episodes", "Starts", "Table")),
    *(("rollouts", {"view": view}) for view in ("By policy", "Critic")),
    ("rollouts", {"about": "What changed", "start": "3"}),
    ("rollouts", {"about": "What changed", "change": "Along a run"}),
    ("rewards", {"view": "Disagreements", "reward": "pendulum-trex"}),
    ("rewards", {"view": "How sure?", "relative": "true"}),
    ("rewards", {"view": "How sure?", "tab": "Ranking as α changes"}),
    ("rewards", {"view": "Against others"}),
    ("rewards", {"view": "Its training", "reward": "pendulum-brex"}),
    *(("seeds", {"view": view}) for view in ("Bars", "Across tasks", "Hyperparameters")),
    *(("demos", {"set": PENDULUM_SET, "chart": chart, "demo": "2"}) for chart in ("Return", "Actions")),
    ("demos", {"view": "Learn", "trained": "bc/BabyAI-GoToLocal-v0_0"}),
    ("library", {}),
    ("train", {}),
    # These snippets play the episodes whose steps the demo leaves out.
    ("hierarchy", {}),
    ("hierarchy", {"view": "Transfer"}),
    ("teams", {}),
]
# The Report page shows what is pinned already.
OTHER_PAGES = sorted({path.stem for path in (APP_FOLDER / "pages").glob("*.py")} - {"report", *dict(VIEWS)})


def names(views):
    return [" ".join([page, *query.values()]) for page, query in views]


@pytest.fixture(autouse=True, scope="module")
def demo(no_imports):
    add_demo()
    rescan()
    with without_films():
        yield


def on_demo(name, **query):
    """Other tests leave newer jobs and folders in the workspace."""
    kind = {"rollouts": "rollout", "hierarchy": query.get("view", "sweep").lower()}.get(name)
    jobs = [job.id for job in recent_jobs(limit=-1) if job.from_demo and job.kind == kind]
    start = {"job": jobs[0]} if jobs else {"runs_from": "demo"} if name == "seeds" else {}
    with (
        patch.object(Provenance, "__init__", side_effect=AssertionError("A redraw built a provenance.")),
        patch.object(Code, "__init__", side_effect=AssertionError("A redraw wrote a snippet.")),
    ):
        return open_page(name, **start | query)


def check_pins(page):
    buttons = {button.key for button in page.app.button}
    assert not [one for one in page.drawn if one.kind != "verdict" and f"pin.{one.key}" not in buttons]


def check_snippets(page):
    assert page.views and not page.app.error
    check_pins(page)
    for key, view in page.views.items():
        python = view.provenance.python
        assert view.title and python.count("\n") < 25, python
        attributes = [node for node in ast.walk(ast.parse(python)) if isinstance(node, ast.Attribute)]
        assert not [node.attr for node in attributes if node.attr.startswith("_")]
        assert set(re.findall(r"\brollscope\.(\w+)\(", python)) <= set(rollscope.__all__)

        made = content_of(run_snippet(python))
        assert made == pinned_content(view), python
        for kind, element, _ in (one for one in page.drawn if one.key == key):
            if kind == "chart":
                assert unmarked(json.loads(element.proto.spec)) == made, python
                check_points(view.figure)
            elif kind == "player":
                assert json.loads(element.proto.json)[0]["tracks"] == json.loads(
                    json.dumps(made["tracks"])
                ), python
            elif kind == "verdict":
                assert made in html.unescape(re.sub("<[^>]*>", "", element.proto.body)), python
            else:
                rows = element.proto.body.count("<tr>") - 1 if element.type == "html" else len(element.value)
                assert rows == len(made.rows), python


@pytest.mark.parametrize(("name", "query"), VIEWS, ids=names(VIEWS))
def test_each_views_python_gives_what_the_page_shows(name, query):
    if name == "hierarchy":
        levels = ("demo/hierarchy/low/car-low_s0", "demo/hierarchy/high/point-maze-high_s0")
        job = start_sweep(*levels, episodes=2, seed=5, k=15, diagnose=True)
        job.wait()
        query = {**query, "job": job.id}
    check_snippets(on_demo(name, **query))


@pytest.mark.slow
@pytest.mark.parametrize("query", [{"metric": "success"}, {"metric": "targets", "view": "Metrics"}])
def test_the_python_of_another_metric(query):
    cars = next(job for job in recent_jobs(limit=-1) if "reward terms" in job.title)
    check_snippets(on_demo("rollouts", job=cars.id, **query))


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(("name", "query"), MORE_VIEWS, ids=names(MORE_VIEWS))
def test_the_python_of_every_other_view(name, query):
    if (name, query) == ("hierarchy", {}):
        # The Ant amplifies rounding, so the demo's scores of it hold only on the CPU that made them.
        job = start_sweep("demo/hierarchy/low", "demo/hierarchy/high", episodes=10, diagnose=True)
        job.wait()
        query = {"job": job.id}
    check_snippets(on_demo(name, **query))


@pytest.mark.slow
@pytest.mark.parametrize("view", ["Race", "Table"])
def test_the_python_of_a_race(view):
    # The snippet plays the episodes again, which agree with the demo's only to rounding.
    job = rollscope.start_race("demo/runs/ppo/Pendulum-v1_1", episodes=40)
    job.wait()
    check_snippets(on_demo("rollouts", job=job.id, view=view))


@pytest.mark.parametrize("name", OTHER_PAGES)
def test_no_other_page_draws_a_chart_table_or_player_without_a_pin(name):
    check_pins(on_demo(name))


def test_a_redraw_builds_no_provenance_and_a_click_pins_the_view():
    with (
        patch.object(rollout_views, "requests_for", wraps=rollout_views.requests_for) as built,
        patch("rollscope.ui.showing.pin", side_effect=lambda view: view) as pin,
    ):
        page = on_demo("rollouts", view="Table").app
        assert not built.called
        page.button(key="pin.scores").click().run()
        (view,) = pin.call_args.args
        assert "roll_out" in view.provenance.python and built.call_count == 1
    assert view.title == "Scores on Pendulum-v1"
    assert "Pinned" in page.toast[0].value


READ_ONLY_VIEWS = [
    ("rollouts", {"view": "Table"}),
    ("rewards", {"view": "Its training"}),
    ("hierarchy", {"episode": "41"}),
    ("seeds", {"view": "Runs", "run": "demo/runs/trpo/CartPole-v1_3"}),
    ("demos", {"set": PENDULUM_SET}),
]


@pytest.mark.parametrize(("name", "query"), READ_ONLY_VIEWS, ids=names(READ_ONLY_VIEWS))
def test_a_read_only_page_offers_nothing_that_writes_and_starts_no_job(name, query, monkeypatch):
    monkeypatch.setenv(READ_ONLY_VARIABLE, "1")
    page = on_demo(name, **query)
    assert not page.app.error
    assert {button.key for button in page.app.button} <= {"best", "median", "worst", "example"}
    assert page.views


def test_without_extras_a_page_opens_on_what_it_can_draw(monkeypatch):
    monkeypatch.setattr("rollscope.hierarchy.scores.find_spec", lambda package: None)
    assert "the car succeeds" in on_demo("hierarchy").lead
