import pytest
from playwright.sync_api import expect

from tests.browser.driving import click_point, settle, wait_until_playing


@pytest.mark.slow
def test_a_group_plays_its_typical_episode_which_can_be_branched(page, own_app):
    page.goto(f"{own_app}/rollouts?about=How+it+fails")
    wait_until_playing(page)
    click_point(page, page.locator(".st-key-failing-groups .bars .point").nth(1))
    expect(page.locator(".player")).to_contain_text("Never swings up")
    settle(page)
    page.get_by_role("button", name="Branch this episode").click()
    page.get_by_role("spinbutton", name="At step").fill("150")
    page.get_by_role("button", name="Branch", exact=True).click()
    expect(page.locator(".player")).to_contain_text("From step 150")
    wait_until_playing(page, videos=2)
