import pytest
from playwright.sync_api import expect

from tests.browser.driving import choose, click_point, fill, one_step, settle, wait_until_playing


def test_a_set_is_searched_watched_and_saved(app, page):
    page.goto(f"{app}/demos?set=BabyAI-PutNextLocal-v0_agent.pkl")
    expect(page.locator("h1")).to_contain_text("500 demonstrations of BabyAI-PutNextLocal-v0")
    with one_step(page):
        fill(page.get_by_label("Mission", exact=True), "red key")
    expect(page.locator("h1")).not_to_contain_text("500")
    with one_step(page):
        click_point(page, page.locator(".js-plotly-plot").first.locator(".barlayer .point").nth(3))
    wait_until_playing(page)
    page.get_by_text("Save these").click()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved to")).to_be_visible()

    with one_step(page):
        choose(page, "set", "BabyAI-PutNextLocal-v0_agent_valid.pkl")
    expect(page.get_by_label("Mission", exact=True)).to_have_value("")


@pytest.mark.slow
def test_a_set_is_generated(app, page):
    page.goto(f"{app}/demos")
    page.get_by_text("Generate a set").click()
    page.get_by_label("Episodes", exact=True).fill("12")
    page.get_by_label("Validation", exact=True).fill("0")
    page.keyboard.press("Tab")
    settle(page)
    page.get_by_role("button", name="Generate").click()
    expect(page.locator("h1")).to_contain_text("12 demonstrations of BabyAI-GoToObj-v0")
