import re

from playwright.sync_api import expect

from tests.browser.driving import choose, click_point, one_step, settle, wait_until_playing


def test_the_verdict_leads_and_a_clicked_seed_plays(app, page):
    page.goto(f"{app}/seeds?runs_from=demo")
    expect(page.locator("h1")).to_contain_text("PPO beats TRPO on Pendulum-v1")
    dots = page.locator(".js-plotly-plot").nth(3).locator(".scatterlayer .trace").last.locator(".point")
    expect(dots).to_have_count(5)
    settle(page)
    with one_step(page):
        click_point(page, dots.first)
    expect(page.get_by_role("dialog")).to_contain_text("TRPO on Pendulum-v1, seed 0")
    wait_until_playing(page)

    page.get_by_role("dialog").get_by_label("Close").click()
    expect(page).not_to_have_url(re.compile("run="))
    settle(page)
    # The same dot again.
    click_point(page, dots.first)
    expect(page.get_by_role("dialog")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    choose(page, "aggregate", "Highest value")
    expect(page.get_by_text("Each seed scores the highest value")).to_be_visible()
    settle(page)
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Markdown table").click()
    assert "highest value of eval" in download.value.path().read_text()

    page.keyboard.press("Escape")
    beside = page.locator(".st-key-tools-verdict")
    beside.get_by_role("button", name="Pin").click()
    expect(page.get_by_test_id("stToast")).to_contain_text("Pinned Which algorithm wins")
    beside.get_by_role("button", name="Show the Python").click()
    expect(page.get_by_test_id("stCode")).to_contain_text('rollscope.compare("demo", aggregate="max"')
