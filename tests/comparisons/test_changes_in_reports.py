import pytest

from rollscope.comparisons.views import overview_of_folder
from rollscope.files import DEMO_FOLDER
from rollscope.library.api import add_demo
from tests.ui.shown import without_films


@pytest.mark.slow
def test_a_folders_report_has_its_own_race_and_pair(tmp_path):
    add_demo()
    with without_films():
        race, starts, parting = overview_of_folder(DEMO_FOLDER)
        assert [len(view.clips[0].tracks()) for view in (race, starts, parting)] == [1, 2, 2]
    assert [view.provenance.command[1] for view in (race, starts)] == ["best", "diff"]
    assert race.figure.data and starts.figure.data and not list(overview_of_folder(tmp_path))
