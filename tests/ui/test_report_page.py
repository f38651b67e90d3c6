import pytest
from streamlit.testing.v1 import AppTest

from rollscope.files import APP_FOLDER
from rollscope.report.api import REPORT_JOB, boards, current_board
from rollscope.workspace.home import open_workspace
from rollscope.workspace.jobs import recent_jobs
from tests.logged_runs import monitor
from tests.report.small_views import board_of, chart, table, verdict

pytestmark = pytest.mark.usefixtures("home")


def open_page():
    return run(AppTest.from_file(APP_FOLDER / "pages" / "report.py", default_timeout=60))


def run(target):
    page = target.run()
    assert not page.exception
    return page


def lead(page):
    return next(part.proto.body for part in page.get("html") if "<h1>" in part.proto.body)


def field(widgets, prefix):
    return next(widget for widget in widgets if widget.key.startswith(prefix))


def test_pins_are_ordered_titled_and_removed():
    board_of(chart(), table(), verdict())
    page = open_page()
    assert "Meeting: 1 chart, 1 table and 1 verdict." in lead(page)
    run(page.button("later").click())
    run(field(page.text_input, "title.").set_value("For Friday"))
    run(field(page.text_area, "note.").set_value("Seed 2?"))
    assert [(pin.title, pin.note) for pin in current_board().pins][:2] == [
        ("Scores", ""),
        ("For Friday", "Seed 2?"),
    ]
    run(page.button("remove").click())
    assert [pin.title for pin in current_board().pins] == ["Scores", "Verdict"]
    assert field(page.text_input, "title.").value == "Verdict"


def test_two_tabs_see_each_others_edits_and_undo_none():
    board_of(verdict("a"), verdict("b"))
    first, second = open_page(), open_page()
    run(field(first.text_input, "title.").set_value("From the first"))
    run(field(second.text_area, "note.").set_value("From the second"))
    assert field(second.text_input, "title.").value == "From the first"
    assert field(run(first).text_area, "note.").value == "From the second"
    run(first.button("remove").click())
    run(second.button("later").click())
    assert "removed" in second.toast[0].value and [pin.title for pin in current_board().pins] == ["b"]


def test_opening_a_board_sends_pins_to_it_and_deleting_one_needs_a_tick():
    older, newer = board_of(verdict(), title="Older"), board_of(verdict(), title="Newer")
    page = open_page()
    run(page.selectbox("board").set_value(older.id))
    assert current_board().id == older.id and page.button("delete-board").disabled
    run(field(page.checkbox, "sure.").check())
    run(page.button("delete-board").click())
    assert boards().listing() == ([newer], []) and "Newer" in lead(page)


def test_one_click_reports_on_a_folder(tmp_path):
    for name, mean in (("ppo", 0), ("sac", 100)):
        for seed in range(3):
            monitor(tmp_path / "runs" / name / f"seed{seed}", [0, mean + seed])
    open_workspace().catalog.add_folder(tmp_path / "runs")
    page = open_page()
    assert "Nothing is pinned yet." in lead(page)
    run(page.button("make.first").click())
    REPORT_JOB.job(recent_jobs(REPORT_JOB)[0].id).wait()
    assert "Results in runs: 1 chart and 1 table." in lead(run(page))


def test_a_read_only_dashboard_only_shows_and_exports(monkeypatch):
    board = board_of(verdict())
    monkeypatch.setenv("ROLLSCOPE_READ_ONLY", "1")
    page = open_page()
    assert {button.key for button in page.button} == {"export", f"choose.{board.pins[0].id}"}
    assert not page.text_input and not page.text_area
    run(page.button("export").click())
    assert page.get("download_button")[0].proto.label.endswith(" kB)") and not page.checkbox
