"""The exported file, opened from disk; and the Report page, from pinning to presenting."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from rollscope.files import DEMO_FOLDER
from rollscope.report.api import boards, write_report
from rollscope.views.view import Table, View
from rollscope.wording import size_text
from tests.browser.driving import click_point, fill, headline, serve, settle, wait_until_playing, widget
from tests.report.small_views import board_of, chart, clip, film_file, table, track, verdict

MARKUP = '</script><img src=//example.org/x onerror="window.ran=1"><!-- $x$ {{ 7 * 7 }}'


@pytest.fixture
def offline(browser):
    """Opens a file in a tab. The test fails on any request beyond that file, and on any console error."""
    context = browser.new_context(viewport={"width": 1366, "height": 768}, offline=True)
    context.set_default_timeout(60_000)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))

    def open_file(path):
        own = (path.as_uri(), "blob:", "data:")
        context.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_file
    context.close()
    assert not faults


def click_ring_and_watch(page, section):
    """The last ring is not the one that plays at first."""
    section.scroll_into_view_if_needed()
    ring = section.locator("[class*=tracefilmed] .point").last
    expect(section.locator(".clips button").last).to_have_attribute("aria-pressed", "false")
    click_point(page, ring)
    expect(section.locator(".clips button").last).to_have_attribute("aria-pressed", "true")
    clicked = ring.evaluate(
        """ring => {
            const { x, y } = ring.__data__;
            for (const trace of ring.closest(".chart").data.filter((one) => one.customdata)) {
                const at = trace.x.findIndex((value, place) => value === x && trace.y[place] === y);
                if (at >= 0) return trace.customdata[at];
            }
        }"""
    )
    expect(section.locator(".player figcaption")).to_contain_text(f"seed {clicked[1]} ·")
    expect(section.locator(".player")).to_have_attribute("data-step", re.compile(r"^[1-9]"))
    assert section.locator("video").evaluate("video => !video.paused && video.videoWidth > 0")


def test_a_demo_report_opens_from_disk_and_a_clicked_point_plays(command, offline, tmp_path):
    out = tmp_path / "demo.html"
    code, output, _ = command(
        "report", "demo/runs/ppo/Pendulum-v1_1", "--episodes", 5, "--out", out, "--json"
    )
    assert code == 0 and "Best checkpoints on Pendulum-v1" in output["pins"]
    assert str(DEMO_FOLDER) not in out.read_text()
    page = offline(out)
    section = page.locator(".pin", has_text="Best checkpoints on Pendulum-v1")
    click_ring_and_watch(page, section)

    section.get_by_role("button", name="Pause").click()
    section.locator("summary").click()
    expect(section.locator("dl")).to_contain_text(
        re.compile(r"Pendulum-v1 \(gymnasium .*0 to 4.*greedy", re.S)
    )
    # The command beneath the figure gives the figure's returns.
    drawn = section.locator(".chart").evaluate("chart => chart.data.find((trace) => trace.customdata).x")
    words = section.locator(".command").inner_text().split()
    assert command(*words[1:], "--json")[1]["rollouts"][0]["returns"] == pytest.approx(drawn)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_whole_demos_report_is_small_and_every_pin_shows(home, offline, tmp_path):
    report = write_report("demo", out=tmp_path / "demo.html")
    assert not report.errors and report.size < 20_000_000
    assert str(home) not in report.path.read_text()
    page = offline(report.path)
    click_ring_and_watch(page, page.locator(".pin", has_text="Best checkpoints on Pendulum-v1"))
    page.keyboard.press("s")
    page.keyboard.press("Home")
    for title in report.titles:
        page.keyboard.press("ArrowRight")
        slide = page.locator(".current")
        expect(slide.locator("h2")).to_contain_text(title)
        expect(slide.locator(".main-svg").first).to_have_count(slide.locator(".chart").count())
        if slide.locator(".watch").count():
            expect(slide.locator(".player")).to_have_attribute("data-step", re.compile(r"^[1-9]"))
            expect(slide.locator(".player .message:visible")).to_have_count(0)


@pytest.mark.slow
def test_slides_turn_and_markup_stays_text(home, offline, tmp_path):
    clips = [clip(track(film_file(tmp_path), MARKUP), label=MARKUP), clip(track(None), point=("ppo", 2))]
    view = chart(MARKUP, clips, notes=[MARKUP], command=[MARKUP], python=MARKUP)
    board = board_of(view, table([[MARKUP, 1]]), View(title="Last", headline=MARKUP), title=MARKUP)
    boards().edit_pin(board.id, board.pins[0].id, note=MARKUP)
    page = offline(write_report(out=tmp_path / "r.html").path)
    assert page.title() == page.locator("h1").inner_text() == MARKUP

    page.get_by_role("button", name="Slides").click()
    page.keyboard.press("ArrowRight")
    slide = page.locator("section:visible")
    expect(slide.locator(".note")).to_have_text(MARKUP)
    wait_until_playing(page)
    expect(slide.locator("figcaption")).to_contain_text(MARKUP)
    dots = slide.locator(".trace:not([class*=filmed]) .point")
    click_point(page, dots.first)
    expect(slide.locator(".hint")).to_contain_text("no film here")
    click_point(page, dots.last)
    expect(slide.locator(".player")).to_contain_text("The env cannot draw.")

    page.keyboard.press("d")
    expect(slide.locator(".xtick text").first).to_have_css("fill", "rgb(232, 236, 243)")
    slide.locator(".player .stage").click()
    page.keyboard.press("ArrowRight")
    expect(slide.locator("td").first).to_have_text(MARKUP)
    expect(page.locator(".player")).to_have_count(0)
    page.keyboard.press("End")
    assert page.url.endswith("#slide-3")
    expect(slide.locator(".answer")).to_have_text(MARKUP)
    page.keyboard.press("Escape")
    expect(slide).to_have_count(4)
    assert page.evaluate("window.ran") is None


def test_a_pin_is_presented_with_the_note_that_was_just_typed(app, page):
    page.goto(f"{app}/train")
    page.locator(".st-key-tools-verdict").get_by_role("button", name="Pin").click()
    expect(page.get_by_test_id("stToast")).to_contain_text("Pinned")
    page.get_by_role("link", name="Report").click()
    page.get_by_placeholder("Add a note").fill("Ask about seed 2")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Present").click()
    expect(opened.value.locator(".note").first).to_have_text("Ask about seed 2")
    opened.value.close()

    page.get_by_role("button", name="Edit").click()
    fill(page.get_by_test_id("stPopoverBody").get_by_label("Title"), "")
    expect(headline(page)).to_contain_text("Untitled: ")
    expect(widget(page, "board").locator("input")).to_have_value("Untitled")


@pytest.mark.slow
def test_the_page_previews_presents_and_exports_a_board(home, page, tmp_path):
    board_of(chart(clips=[clip(track(film_file(tmp_path)))]), verdict())
    with serve(home) as server:
        page.goto(f"{server.address}/report")
        preview = page.frame_locator("iframe")
        expect(preview.locator(".player")).to_have_attribute("data-step", re.compile(r"^[1-9]"))
        page.get_by_label("Title", exact=True).fill("For Friday")
        page.keyboard.press("Enter")
        expect(preview.locator("h2")).to_contain_text("For Friday")
        settle(page)

        with page.expect_popup() as opened:
            page.get_by_role("link", name="Present").click()
        opened.value.wait_for_load_state()
        opened.value.keyboard.press("ArrowRight")
        wait_until_playing(opened.value)
        opened.value.keyboard.press("f")
        expect(opened.value.locator(":root:fullscreen")).to_have_count(1)
        opened.value.close()

        page.get_by_role("button", name="Export").click()
        button = page.get_by_role("button", name=re.compile(r"Download HTML \(\d"))
        with page.expect_download() as download:
            button.click()
        assert size_text(download.value.path().stat().st_size) in button.inner_text()


def test_a_slide_fits_a_wide_table_and_says_what_is_still_cut(offline, home, tmp_path):
    wide = Table(columns=[f"Column {n}" for n in range(12)], rows=[["run/best_model", *[-1234.5] * 11]] * 3)
    board = board_of(View(title="Wide", table=wide), table([[f"policy {n}", n] for n in range(40)]))
    boards().edit_pin(board.id, board.pins[1].id, note="Ask about seed 2.\n" * 9)
    page = offline(write_report(out=tmp_path / "r.html").path)
    page.set_viewport_size({"width": 1280, "height": 720})
    page.keyboard.press("s")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".current th").last).to_be_in_viewport(ratio=0.99)
    expect(signs := page.locator(".current .more:visible")).to_have_count(0)
    page.keyboard.press("ArrowRight")
    expect(signs).to_have_text([re.compile("More"), re.compile(r"\d\d more rows")])
    page.locator(".current .table").evaluate("box => box.scrollTo(0, 1e5)")
    expect(page.get_by_text("policy 39")).to_be_in_viewport()
    expect(signs).to_have_count(1)


def test_a_chart_on_a_page_downloads_as_a_figure_with_its_python(app, page):
    page.goto(f"{app}/seeds?runs_from=demo")
    page.locator("[class*=st-key-paper-] button").first.click()
    panel = page.get_by_test_id("stPopoverBody")
    expect(panel.locator("code")).to_contain_text("training seeds")
    panel.get_by_text("Page, 6.75 in").click()
    expect(panel.locator("img")).to_have_css("width", "648px")
    settle(page)
    with page.expect_download() as download:
        panel.get_by_role("button", name="With its CSV and Python").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        files = {name.partition(".")[2]: archive.read(name) for name in archive.namelist()}
    assert set(files) == {"pdf", "points.csv", "redraw.py", "table.csv", "protocol.txt"}
    assert b"/MediaBox [ 0 0 486 " in files["pdf"]
