import pytest
from playwright.sync_api import expect

from tests.browser.driving import click_point, settle, wait_until_playing


@pytest.mark.slow
def test_a_set_is_searched_watched_and_saved_and_another_is_generated(app, page):
    page.goto(f"{app}/demos?set=BabyAI-PutNextLocal-v0_agent.pkl")
    expect(page.locator("h1")).to_contain_text("500 demonstrations of BabyAI-PutNextLocal-v0")
    wait_until_playing(page)

    page.get_by_label("Mission", exact=True).fill("red key")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).not_to_contain_text("500")
    settle(page)
    click_point(page, page.locator(".js-plotly-plot").first.locator(".barlayer .point").nth(3))
    page.wait_for_url("**demo=*")
    page.get_by_text("Save these").click()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved to")).to_be_visible()

    page.get_by_label("Mission", exact=True).fill("")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("500")
    page.get_by_text("Generate a set").click()
    page.get_by_label("Episodes", exact=True).fill("12")
    page.get_by_label("Validation", exact=True).fill("0")
    page.keyboard.press("Tab")
    settle(page)
    page.get_by_role("button", name="Generate").click()
    expect(page.locator("h1")).to_contain_text("12 demonstrations of BabyAI-GoToObj-v0")
