"""The dashboard as other people meet it: with odd names in it, and behind a token."""

import csv
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rollscope.files import DEMO_FOLDER
from rollscope.workspace.access import TOKEN_VARIABLE
from tests.browser.driving import serve, settle, wait_until_playing

NAMES = [
    "<img src=x onerror=boom()><i>",
    "**a** [b](c) $x$ :smile: www.d.org",
    "=1+1 \"q\" 'r' `s` :red[t]",
]
TOKEN = "a-token-for-these-tests"


def shown_text(place):
    return place.inner_text().replace("\u2060", "")


def expect_only_text(page):
    """An injected `boom()` would also fail the test, as an error in the page."""
    settle(page)
    markup = "i, .katex, img[src='x'], a[href$='c'], a[href*='d.org'], .stMarkdownColoredText"
    for area in ("stMain", "stSidebarUserContent"):
        expect(page.get_by_test_id(area).locator(markup)).to_have_count(0)
        assert "😄" not in page.get_by_test_id(area).inner_text()


def downloaded_rows(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").first.click()
    return list(csv.reader(Path(download.value.path()).read_text(encoding="utf-8-sig").splitlines()))


def test_names_stay_text_in_pages_charts_and_exports(page, tmp_path):
    folder = tmp_path / NAMES[1]
    for seed, name in enumerate(NAMES, 1):
        (run := folder / name / name).mkdir(parents=True)
        source = DEMO_FOLDER / f"runs/ppo/CartPole-v1_{seed}"
        shutil.copy(source / "rl_model_3000_steps.zip", run / "CartPole-v1.zip")
        shutil.copy(source / "0.monitor.csv", run)
    (run / f"{NAMES[0]}.zip").write_bytes(b"cut short")

    with serve(tmp_path / "home", folder) as server:
        page.goto(server.address)
        page.get_by_role("button", name="Roll out all 4 checkpoints").wait_for()
        assert NAMES[1][-20:] in shown_text(page.get_by_test_id("stSidebarUserContent"))
        expect_only_text(page)

        page.get_by_role("button", name="Roll out all 4 checkpoints").click()
        expect(page.locator(".ytick")).to_have_count(3)
        expect(page.get_by_test_id("stProgress")).to_have_count(0)
        assert any(tick.startswith(NAMES[0][:10]) for tick in page.locator(".ytick").all_text_contents())
        for place in (page.locator(".rollscope-headline"), page.locator(".player figcaption")):
            assert any(name in shown_text(place) for name in NAMES)
        assert f"{NAMES[0]}.zip is not a complete zip" in shown_text(page.get_by_test_id("stAlert"))
        expect_only_text(page)
        page.get_by_role("tab", name="Table").click()
        cells = [cell for row in downloaded_rows(page) for cell in row]
        assert any(NAMES[2] in cell for cell in cells) and not any(cell.startswith("=") for cell in cells)

        page.locator(".st-key-tools-verdict").get_by_role("button", name="Pin").click()
        expect(page.get_by_test_id("stToast")).to_contain_text("Pinned")
        page.goto(f"{server.address}/report")
        slide = page.frame_locator("[data-testid=stMain] iframe").first.locator("body")
        expect(slide).to_contain_text("20 paired episodes")
        assert any(name in shown_text(slide) for name in NAMES)
        expect(slide.locator("i, img[src='x']")).to_have_count(0)
        expect_only_text(page)

        page.goto(f"{server.address}/seeds")
        page.locator(".js-plotly-plot").first.wait_for()
        expect_only_text(page)


@pytest.mark.slow
def test_a_colleague_signs_in_and_watches_but_changes_nothing(page, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    with serve(tmp_path, "--read-only") as server:
        assert page.goto(f"{server.address}/rollouts?view=Table").status == 401
        for attempt in ("a guess", TOKEN):
            page.get_by_label("Access token").fill(attempt)
            page.keyboard.press("Enter")
            page.wait_for_url(lambda address, wrong=attempt != TOKEN: ("token=" in address) == wrong)
        wait_until_playing(page)
        assert len(downloaded_rows(page)) > 2
        for name in ("Launch", "Pin"):
            expect(page.get_by_role("button", name=name)).to_have_count(0)

        # All nine pages fit in the top bar of a laptop, beside the sidebar.
        links = page.get_by_test_id("stTopNavLink").filter(visible=True)
        expect(links).to_have_count(9)
        expect(page.get_by_test_id("stTopNavSection").filter(visible=True)).to_have_count(0)
        links.first.click()
        expect(page.locator(".rollscope-headline")).to_contain_text("checkpoints from")
        expect(page.get_by_test_id("stSidebar").locator("input")).to_have_count(0)

        film = page.evaluate("performance.getEntries().find(entry => entry.name.includes('/films/')).name")
        assert page.request.get(film).status == 200
        page.context.clear_cookies()
        assert page.request.get(film).status == 401
