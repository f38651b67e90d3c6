import json
import shutil
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from rollscope.errors import UsageError, WorkspaceError
from rollscope.report.api import PIN_JOB, boards, current_board, filming, pin, wait_for_films
from rollscope.report.document import UNFINISHED, read_board
from rollscope.views.view import Clip
from rollscope.workspace.films import Film
from tests.report.small_views import STEPS, board_of, chart, clip, film_file, table, track, verdict

pytestmark = pytest.mark.usefixtures("home")


def titles():
    return [one.title for one in current_board().pins]


def test_the_first_pin_makes_a_board_and_the_same_view_is_pinned_once():
    assert pin(chart()).board == "Results"
    boards().edit_pin(current_board().id, current_board().pins[0].id, title="Renamed")
    for view in (chart(), table(), verdict()):
        pin(view)
    assert titles() == ["Renamed", "Scores", "Verdict"]
    assert [one.kind for one in current_board().pins] == ["chart", "table", "verdict"]


def test_pinning_returns_before_the_film_and_the_pin_outlives_its_source(tmp_path):
    source, future = film_file(tmp_path), Future()
    pin(chart(clips=[clip(track(future))]))
    assert filming(current_board().pins)
    assert read_board(current_board()).sections[0].clips[0].errors == [UNFINISHED]

    content = source.read_bytes()
    future.set_result(Film(path=source, fps=10))
    wait_for_films(current_board())
    source.unlink()
    [section] = read_board(current_board()).sections
    [filmed] = section.clips[0].filmed
    assert filmed["film"]["file"].read_bytes() == content
    assert filmed["panels"][0]["curves"][0]["values"] == list(range(STEPS))
    assert section.figure["data"][0]["x"] == [0, 1, 2]


def test_a_failed_film_keeps_its_curves_and_pinning_again_retries_it(tmp_path):
    crashing = Clip(label="worst", tracks=lambda: 1 / 0)
    document = read_board(board_of(chart(clips=[clip(track(None)), crashing])))
    assert document.problems == [
        "Returns: No film of median. The env cannot draw.",
        "Returns: No film of worst. ZeroDivisionError: division by zero",
    ]
    assert document.sections[0].clips[0].tracks[0]["panels"]

    working = track(film_file(tmp_path))
    pin(chart(clips=[clip(working), clip(working, label="worst", point=())]))
    wait_for_films(current_board())
    assert titles() == ["Returns"] and not read_board(current_board()).problems


@pytest.mark.parametrize("whole_board", [False, True])
def test_what_is_removed_while_it_is_filmed_leaves_no_files(tmp_path, whole_board):
    future = Future()
    pin(chart(clips=[clip(track(future))]))
    board = current_board()
    if whole_board:
        boards().delete(board.id)
    else:
        boards().remove_pin(board.id, board.pins[0].id)
    future.set_result(Film(path=film_file(tmp_path), fps=10))
    PIN_JOB.job(board.pins[0].job).ended()
    assert not list(board.folder.rglob("clip-*"))


def test_tabs_that_pin_at_once_lose_nothing():
    with ThreadPoolExecutor(8) as tabs:
        list(tabs.map(pin, [verdict(str(number)) for number in range(24)]))
    assert len(boards().listing()[0]) == 1
    assert sorted(map(int, titles())) == list(range(24))


def test_a_stale_tab_moves_and_edits_the_pin_that_it_meant():
    stale = board_of(*map(verdict, "abcd"))
    a, b, c, _ = (one.id for one in stale.pins)
    boards().remove_pin(stale.id, a)
    boards().move_pin(stale.id, c, -5)
    boards().edit_pin(stale.id, b, note="Mine")
    boards().move_pin(stale.id, b, 9)
    assert [(one.title, one.note) for one in current_board().pins] == [("c", ""), ("d", ""), ("b", "Mine")]
    with pytest.raises(UsageError, match="removed"):
        boards().move_pin(stale.id, a, 1)


def test_titles_of_boards_stay_distinct():
    first, second = boards().create("Talk"), boards().create(" Talk ")
    boards().edit(first.id, title="")
    assert (boards().get(first.id).title, second.title) == ("Untitled", "Talk (2)")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{cut", "damaged"),
        ("[]", "damaged"),
        ('{"format": 1}', "damaged"),
        ('{"format": 2}', "newer Rollscope"),
    ],
)
def test_a_bad_file_costs_only_its_own_pin_or_board(content, message):
    other, board = board_of(verdict(), title="Other"), board_of(verdict("Bad"), verdict("Good"))
    (board.pin_folder(board.pins[0].id) / "pin.json").write_text(content)
    document = read_board(board)
    assert [section.title for section in document.sections] == ["Good"]
    assert message in document.problems[0]

    (board.folder / "board.json").write_text(content)
    known, [problem] = boards().listing()
    assert known == [other] and message in problem
    with pytest.raises(WorkspaceError, match=message):
        boards().edit(board.id, note="Would overwrite it")
    assert (board.folder / "board.json").read_text() == content


def test_a_board_copied_to_another_workspace_opens_there(tmp_path, monkeypatch):
    board = board_of(chart(clips=[clip(track(film_file(tmp_path)))]))
    assert {json.loads(file.read_text())["format"] for file in board.folder.rglob("*.json")} == {1}
    shutil.move(board.folder, tmp_path / "elsewhere" / "boards" / board.id)
    monkeypatch.setenv("ROLLSCOPE_HOME", str(tmp_path / "elsewhere"))
    assert not filming(current_board().pins)
    assert read_board(current_board()).sections[0].first_film is not None


def test_a_read_only_dashboard_cannot_pin(monkeypatch):
    monkeypatch.setenv("ROLLSCOPE_READ_ONLY", "1")
    with pytest.raises(UsageError, match="read-only"):
        pin(verdict())
    assert current_board() is None
