"""What someone at the browser can make the server do, page by page."""

import json
import re
import sys

import pytest
from streamlit.testing.v1 import AppTest

from rollscope import user_code
from rollscope.files import APP_FOLDER
from rollscope.library.api import add_demo
from rollscope.workspace.access import READ_ONLY_VARIABLE
from rollscope.workspace.home import open_workspace

PAGES = sorted(page.stem for page in (APP_FOLDER / "pages").glob("*.py"))
CHANGES = re.compile(
    r"Launch|Roll out|Pin$|Cancel|Stop|Resume|Try:|Add |Watch$|Rescan|Manage|Delete|Remove|Start|Train\b|"
    r"Save|Generate|Compose|Recompute|Evaluate|Run\b|New board|:material/close:"
)
NAMES = ["stranger", "stranger:Env-v0", "lab.script:main", "lab:tidy_up"]


def opened(name, **query):
    page = AppTest.from_file(APP_FOLDER / "pages" / f"{name}.py", default_timeout=120)
    page.query_params.update(query)
    return ran(page)


def ran(page):
    """The app shows Rollscope's own errors as messages; a bare page raises them."""
    page.run()
    assert [fault.message for fault in page.exception if not fault.proto.type.startswith("rollscope.")] == []
    return page


@pytest.mark.slow
def test_read_only_pages_show_results_and_offer_no_change(home, monkeypatch):
    add_demo()
    offered = {name for name in PAGES if any(CHANGES.match(one.label) for one in opened(name).button)}
    assert offered >= set(PAGES) - {"report"}
    jobs = [job.id for job in open_workspace().jobs.newest(limit=-1)]
    monkeypatch.setenv(READ_ONLY_VARIABLE, "1")
    for name in PAGES:
        page = opened(name)
        assert (name, [one.label for one in page.button if CHANGES.match(one.label)]) == (name, [])
        assert {one.label for one in [*page.text_input, *page.text_area]} <= {"Search", "Mission"}
        assert not page.error and not page.exception and page.get("html")
    assert [job.id for job in open_workspace().jobs.newest(limit=-1)] == jobs


@pytest.fixture
def traces(home, tmp_path, monkeypatch):
    """A folder where any of three pieces of code leaves a file if it runs. `lab` was given with --import."""
    (left := tmp_path / "traces").mkdir()
    (lab := tmp_path / "code" / "lab").mkdir(parents=True)
    trace = f"open({str(left)!r} + '/' + __name__, 'w').close()\n"
    (lab.parent / "stranger.py").write_text(trace)
    (lab / "script.py").write_text(trace)
    (lab / "__init__.py").write_text(f"def tidy_up(*arguments, **options):\n    {trace}")
    monkeypatch.syspath_prepend(lab.parent)
    monkeypatch.setattr(user_code, "_source_hashes", {})
    user_code.import_modules(["lab"])
    add_demo()
    yield left
    sys.modules.pop("lab")


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGES)
def test_no_text_and_no_link_runs_code(traces, name):
    first = opened(name)
    widgets = [*first.selectbox, *first.multiselect, *first.text_input]
    keys = {one.key for one in widgets if one.key} | {"job", "watch", "run", "board", "pin", "step", "env"}
    for text in NAMES:
        opened(name, **dict.fromkeys(keys, text))
        page = opened(name)
        for box in [*page.text_input, *page.text_area]:
            if not box.disabled:
                box.set_value(text)
        ran(page)
    assert list(traces.iterdir()) == []


def test_the_launch_form_runs_no_code_by_an_envs_name_or_arguments(traces):
    page = opened("rollouts")
    page.multiselect(key="policies").set_value(["noop"])
    ran(page)
    requests = [(env, "") for env in NAMES]
    requests += [
        (env, json.dumps({argument: text}))
        for env, argument in (
            ("GymV26Environment-v0", "env_id"),
            ("CartPole-v1", "entry_point"),
            ("rollscope/Spread-v0", "task"),
            ("rollscope/Point_Low-v0", "body"),
        )
        for text in NAMES[1:3]
    ]
    for env, arguments in requests:
        page.session_state["env"] = env
        page.selectbox(key="env").options.append(env)
        page.text_area(key="env_kwargs").set_value(arguments)
        page.button(key="launch").click()
        assert len(ran(page).sidebar.error) == 1, env
    assert list(traces.iterdir()) == []
