import re

from playwright.sync_api import expect

from tests.browser.driving import click_point, headline, one_step, settle, wait_until_playing, widget


def test_click_an_episode_change_task_and_click_a_mix(app, page):
    page.goto(f"{app}/teams")
    caption = page.locator(".player figcaption")
    expect(headline(page)).to_contain_text("All 5 algorithms clearly beat random and no-op teams on spread")
    settle(page)
    expect(page.get_by_role("button", name="Worst")).to_be_in_viewport()

    dots = page.locator(".st-key-team_returns .scatterlayer .trace").first.locator(".point")
    with one_step(page):
        click_point(page, dots.nth(150))
    expect(page).to_have_url(re.compile("episode="))
    expect(caption).to_contain_text("CoachMADDPG")
    expect(page.locator(".player .panel .name", has_text="Masks")).to_be_visible()
    settle(page)

    widget(page, "task").get_by_text("chase").click()
    expect(headline(page)).to_contain_text("on chase")
    settle(page)

    page.get_by_text("Cross-play", exact=True).click()
    expect(headline(page)).to_contain_text("with one agent swapped")
    settle(page)
    click_point(page, page.locator(".st-key-crossplay_matrix .scatterlayer .point").nth(1))
    expect(caption.first).to_contain_text("from MADDPG seed 1")
    expect(caption.last).to_contain_text("MADDPG seed 0")
    wait_until_playing(page, 2)
