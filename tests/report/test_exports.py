import base64
import io
import os
import re
import shutil
import subprocess
import zipfile
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pptx
import pytest
from PIL import Image

from rollscope.media import browser
from rollscope.media.video import read_frames, write_video
from rollscope.report import renderer
from rollscope.report.api import boards, write_report
from rollscope.views.view import Clip, Table, View
from tests.report.small_views import HASH, STEPS, board_of, chart, clip, film_file, table, track, verdict

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture
def film(tmp_path):
    return film_file(tmp_path)


@pytest.fixture(scope="module")
def warm_renderer():
    with renderer.open_renderer(browser.find_browser()) as opened:
        yield opened


@pytest.fixture
def one_browser(warm_renderer, monkeypatch):
    """Starting a browser is most of what these formats cost."""
    monkeypatch.setattr(renderer, "open_renderer", lambda _path: nullcontext(warm_renderer))


@pytest.fixture
def full_board(film):
    pair = View(title="Side by side", clips=[clip(track(film), track(film, "rival"))])
    board = board_of(
        chart(clips=[clip(track(None), label="broken"), clip(track(film))]), pair, table(), verdict()
    )
    boards().edit_pin(board.id, board.pins[0].id, note="Ask about \x07seed 2 & <b>")
    return board


def test_views_of_one_result_show_their_note_once(tmp_path):
    noted = chart(notes=["Two runs were left out."])
    board_of(*(replace(noted, headline=said) for said in ("A wins.", "A wins.", "Of another result.")))
    page = write_report(out=tmp_path / "r.html").path.read_text()
    assert page.count("<li>Two runs were left out.") == 2


def test_paths_are_left_out_wherever_they_hide_unless_asked_for(command, tmp_path):
    def fail():
        raise FileNotFoundError(2, "No such file", "/lab/SECRET/error.zip")

    view = chart(
        clips=[clip(track(None, "/lab/SECRET/track.zip")), Clip(label="/lab/SECRET/label", tracks=fail)],
        notes=["Borrowed /lab/SECRET/note.pkl."],
        command=["rollscope", "rollout", "/lab/SECRET/my runs"],
        python='rollscope.roll_out("/lab/SECRET/my runs")',
        more={"Statistics": "/lab/SECRET/fact.pkl"},
    )
    view.figure.update_traces(hovertext=["<b>/lab/SECRET/hover.zip</b>"] * 3)
    board = board_of(view, table([["/lab/SECRET/cell", 1]]), title="Of /lab/SECRET/title")
    boards().edit(board.id, remarks=("/lab/SECRET/remark is cut.",))
    boards().edit_pin(board.id, board.pins[0].id, note="See /lab/SECRET/mine.txt")

    command("report", "--out", tmp_path / "sent.html")
    command("report", "--out", tmp_path / "own.html", "--keep-paths")
    sent, own = ((tmp_path / name).read_text() for name in ("sent.html", "own.html"))
    assert "SECRET" not in sent and str(tmp_path) not in sent
    for name in (
        "error.zip",
        "track.zip",
        "note.pkl",
        "my runs",
        "fact.pkl",
        "hover.zip",
        "cell",
        "remark",
        "mine",
    ):
        assert f"/lab/SECRET/{name}" in own and name in sent
    assert "rollscope rollout &#39;my runs&#39;" in sent


def test_a_film_that_failed_exits_1_and_the_rest_is_written(command, full_board, tmp_path):
    code, output, errors = command("report", "--out", tmp_path / "new" / "r.HTML", "--json")
    assert code == 1 and "Returns: No film of broken. The env cannot draw." in errors
    assert output["pins"] == ["Returns", "Side by side", "Scores", "Verdict"]
    page = (tmp_path / "new" / "r.HTML").read_text()
    assert output["path"] == str(tmp_path / "new" / "r.HTML") and output["bytes"] == len(page.encode())
    assert page.count('id="film-') == 1, "The three tracks show one film."
    assert HASH in page and "1,234" in page


def test_a_title_cannot_end_a_script(tmp_path):
    title = "</script><b>x"
    board_of(View(title=title, clips=[clip(track(None, title), label=title)]), title=title)
    page = write_report(out=tmp_path / "r.html").path.read_text()
    assert title not in page
    assert "<h1>&lt;/script&gt;&lt;b&gt;x</h1>" in page and r"\u003c/script>\u003cb>x" in page


def test_a_board_without_charts_needs_neither_plotly_nor_a_browser(tmp_path, monkeypatch):
    board_of(table([[f"policy {number}", number] for number in range(40)]), verdict())
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "none"))
    assert write_report(out=tmp_path / "r.html").size < 100_000
    slide = pptx.Presentation(write_report(out=tmp_path / "r.pptx").path).slides[1]
    assert any("of 40 rows" in shape.text for shape in slide.shapes if shape.has_text_frame)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "r.docx"], "End it in .html, .pptx, .pdf, .zip"),
        (["--out", "."], "is a folder"),
        (["--out", ""], "is a folder"),
        (["--out", "old.html", "--board", "Full"], "--overwrite"),
        (["--out", "old.html/r.html"], "is not a folder"),
        (["--out", "x" * 300 + ".html", "--board", "Full"], "cannot be written"),
        (["--out", "old.html", "--overwrite"], "'Meeting' is empty"),
        (["--out", "r.html", "--board", "Ful"], "Choose from: 'Meeting', 'Full'"),
        (["--out", "old.html", "nowhere"], "does not exist"),
        (["--out", "r.html", "."], "holds no logs"),
        (["--out", "old.html", "demo", "--episodes", "0"], "episodes"),
        (["--out", "old.html", "demo", "--board", "Full"], "only one"),
        (["--out", "r.pdf", "demo"], "BROWSER_PATH"),
        (["--out", "r.pptx", "--board", "Full"], "BROWSER_PATH"),
        (["--out", "r.html", "--board", "Full", "--max-mb", "0"], "max_mb"),
    ],
)
def test_bad_input_is_explained_and_touches_nothing(command, tmp_path, monkeypatch, arguments, message):
    board_of(chart(), title="Full")
    board_of()
    (folder := tmp_path / "out").mkdir()
    (folder / "old.html").write_text("old")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "none"))
    code, _, errors = command("report", *arguments)
    assert code == 2 and message in errors
    assert [(file.name, file.read_text()) for file in folder.iterdir()] == [("old.html", "old")]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="Root may write anywhere.")
def test_a_read_only_folder_is_refused(command, tmp_path):
    (tmp_path / "closed").mkdir(mode=0o555)
    assert "Permission denied" in command("report", "demo", "--out", tmp_path / "closed" / "r.html")[2]


def test_a_disk_that_fills_leaves_the_old_file(command, tmp_path, monkeypatch):
    def fill(_document, path, *_):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    board_of(verdict())
    (folder := tmp_path / "out").mkdir()
    (folder / "r.zip").write_text("old")
    monkeypatch.setattr("rollscope.report.archive.write_archive", fill)
    code, _, errors = command("report", "--out", folder / "r.zip", "--overwrite")
    assert code == 2 and "r.zip cannot be written (No space left on device)" in errors
    assert [file.read_text() for file in folder.iterdir()] == ["old"]


def test_a_missing_extra_or_browser_is_named(command, tmp_path, monkeypatch):
    board_of(chart())
    monkeypatch.delenv("BROWSER_PATH", raising=False)
    monkeypatch.setattr("choreographer.browsers.Chromium.find_browser", lambda **_: None)
    assert "needs Chrome, Chromium or Edge" in command("report", "--out", tmp_path / "r.pptx")[2]
    monkeypatch.setattr(browser, "find_spec", lambda _name: None)
    assert 'pip install ".[report]"' in command("report", "--out", tmp_path / "r.pdf")[2]


def test_a_program_that_is_no_browser_is_named(command, tmp_path, monkeypatch):
    board_of(chart())
    monkeypatch.setenv("BROWSER_PATH", shutil.which("false"))
    code, _, errors = command("report", "--out", tmp_path / "r.pptx")
    assert code == 2 and "did not start as a browser" in errors and not (tmp_path / "r.pptx").exists()


@pytest.mark.usefixtures("one_browser")
def test_the_deck_holds_charts_films_tables_and_protocols(full_board, film, tmp_path):
    report = write_report(out=tmp_path / "r.pptx")
    assert len(report.errors) == 1
    deck = pptx.Presentation(report.path)
    slides = list(deck.slides)
    assert [slide.shapes.title.text for slide in slides] == ["Meeting", *report.titles]
    assert [shape.name for shape in slides[1].shapes if shape.name in ("Chart", "Film")] == ["Film", "Chart"]
    notes = slides[1].notes_slide.notes_text_frame.text
    assert HASH in notes and "rollscope rollout 'my runs'" in notes and "seed 2 & <b>" in notes
    [grid] = [shape.table for shape in slides[3].shapes if shape.has_table]
    assert [cell.text for cell in grid.iter_cells()] == ["Policy", "Mean", "=ppo", "1,234", "sac", "–"]
    for shape in (shape for slide in slides for shape in slide.shapes):
        assert 0 <= shape.left < shape.left + shape.width <= deck.slide_width
        assert 0 <= shape.top < shape.top + shape.height <= deck.slide_height
    with zipfile.ZipFile(report.path) as archive:
        films = [archive.read(name) for name in archive.namelist() if name.endswith(".mp4")]
    assert len(films) == 2 and film.read_bytes() in films


@pytest.mark.slow
def test_the_zip_has_a_folder_of_files_for_each_pin_even_if_one_film_is_damaged(full_board, tmp_path):
    (full_board.pin_folder(full_board.pins[1].id) / "clip-0-1.mp4").write_bytes(b"cut")
    report = write_report(out=tmp_path / "r.zip")
    assert "Side by side: " in report.errors[1]
    with zipfile.ZipFile(report.path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert files["01-returns/data.csv"].split() == b"part,x,y 1,0.0,5 1,1.0,7 1,2.0,6".split()
    assert files["03-scores/data.csv"].split() == [b"Policy,Mean", b"'=ppo,1234.5", b"sac,"]
    assert files["01-returns/chart.svg"].startswith(b"<?xml") and "01-returns/chart.redraw.py" in files
    assert Image.open(io.BytesIO(files["01-returns/chart.png"])).width == 2200
    assert Image.open(io.BytesIO(files["01-returns/film-1-median.gif"])).n_frames == STEPS + 1
    assert HASH.encode() in files["01-returns/protocol.txt"]


@pytest.mark.slow
@pytest.mark.usefixtures("one_browser")
def test_the_pdf_has_its_pins_and_frames(full_board, tmp_path):
    content = write_report(out=tmp_path / "r.pdf").path.read_bytes()
    assert content.startswith(b"%PDF") and b"/Title (Meeting)" in content and b"Side by side)" in content
    assert content.count(b"/DCTDecode") == 5, "Five frames, of the one film."


@pytest.mark.skipif(not shutil.which("soffice") and not os.environ.get("CI"), reason="LibreOffice is absent.")
@pytest.mark.usefixtures("one_browser")
def test_libreoffice_shows_every_word_of_the_deck_on_its_slide_and_clear_of_the_others(film, tmp_path):
    wide = Table(
        columns=[f"Column{n}" for n in range(30)],
        rows=[[f"run-{n}/best_model", *[-1234.5] * 29] for n in range(40)],
    )
    noted = chart(clips=[clip(track(film))], notes=["Two runs were left out. " * 12, "Another."])
    board = board_of(noted, View(title="Wide", headline="PPO wins. " * 20, table=wide), verdict())
    boards().edit_pin(board.id, board.pins[1].id, note="Ask about seed 2. " * 20)
    deck = write_report(out=tmp_path / "r.pptx").path
    profile = f"-env:UserInstallation={(tmp_path / 'office').as_uri()}"
    subprocess.run(["soffice", profile, "--headless", "--convert-to", "pdf", deck], cwd=tmp_path, check=True)
    found = subprocess.check_output(["pdftotext", "-bbox", tmp_path / "r.pdf", "-"], text=True)
    word = r'xMin="(.+?)" yMin="(.+?)" xMax="(.+?)" yMax="(.+?)">(.+?)<'
    slides = [re.findall(word, page) for page in found.split("<page ")[1:]]
    said = [" ".join(one[-1] for one in words) for words in slides]
    assert (
        len(slides) == 4
        and "1 more note" in said[1]
        and "of 40 rows" in said[2]
        and "of 30 columns" in said[2]
    )
    for words in slides:
        left, top, right, bottom = np.array([one[:4] for one in words], dtype=float).T
        assert min(left.min(), top.min()) >= 0 and right.max() <= 960 and bottom.max() <= 540
        crossing = (left[:, None] + 2 < right) & (top[:, None] + 4 < bottom)
        assert (crossing & crossing.T).sum() == len(words), "A word meets only itself."


@pytest.mark.parametrize("suffix", ["html", "pptx"])
def test_films_are_compressed_to_fit_the_size_and_keep_every_frame(command, tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 55, (STEPS + 1, 160, 160, 3), dtype=np.uint8)
    write_video(
        (frame + 5 * step for step, frame in enumerate(noise)), film := tmp_path / "noisy.mp4", fps=10
    )
    board_of(View(title="Film", clips=[clip(track(film))]))
    out = tmp_path / f"r.{suffix}"
    whole = write_report(out=out, max_mb=None).size
    limit = whole - 0.6 * film.stat().st_size
    code, output, _ = command("report", "--out", out, "--max-mb", limit / 1e6, "--json")
    assert code == 0 and 0.8 * limit < output["bytes"] <= limit
    if suffix == "html":
        sent = base64.b64decode(re.search(r'id="film-\w+">([^<]+)', out.read_text())[1])
    else:
        assert len(pptx.Presentation(out).slides) == 2
        sent = zipfile.Path(out, "ppt/media/media1.mp4").read_bytes()
    (copy := tmp_path / "sent.mp4").write_bytes(sent)
    shades = [[frame.mean() for frame in read_frames(one)] for one in (film, copy)]
    assert shades[1] == pytest.approx(shades[0], abs=2.4), "Frame t still shows step t."
    assert "over 0.01 MB" in command("report", "--out", out, "--max-mb", 0.01)[2]
