import re

import pytest
from playwright.sync_api import expect

from tests.browser.driving import click_point, settle, wait_until_playing


@pytest.mark.slow
def test_click_an_episode_change_task_and_click_a_mix(app, page):
    page.goto(f"{app}/teams")
    headline, caption = page.locator(".rollscope-headline h1"), page.locator(".player figcaption")
    expect(headline).to_contain_text("All 5 algorithms clearly beat random and no-op teams on spread")
    wait_until_playing(page)
    settle(page)

    dots = page.locator(".st-key-team_returns .scatterlayer .trace").first.locator(".point")
    click_point(page, dots.nth(150))
    expect(page).to_have_url(re.compile("episode="))
    expect(caption).to_contain_text("CoachMADDPG")
    expect(page.locator(".player .panel .name", has_text="Masks")).to_be_visible()
    settle(page)

    page.locator(".st-key-choose_task").get_by_text("chase").click()
    expect(headline).to_contain_text("on chase")
    settle(page)

    page.get_by_text("Cross-play", exact=True).click()
    expect(headline).to_contain_text("with one agent swapped")
    settle(page)
    click_point(page, page.locator(".st-key-crossplay_matrix .scatterlayer .point").nth(1))
    expect(caption.first).to_contain_text("from MADDPG seed 1")
    expect(caption.last).to_contain_text("MADDPG seed 0")
    wait_until_playing(page, 2)
